"""The line of the user's Python that made each part of a process, so that mistakes are reported there."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from orchestrator.bpmn.checks import problems_of
from orchestrator.bpmn.document import load, refuse
from orchestrator.bpmn.reader import read
from orchestrator.errors import ModelError
from orchestrator.settings import Limits


@dataclass(frozen=True, slots=True)
class Origin:
    file: str
    line: int

    def refuse(self, message: str) -> NoReturn:
        refuse(self.file, self.line, message)


def caller() -> Origin:
    """The innermost line outside this package that is running now."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno) if frame else Origin("<unknown>", 1)


def check_at_origins(model: bytes, origins: Mapping[str, Origin], otherwise: Origin) -> None:
    """Run `check`. Raise its errors and issue its warnings, each at the line that created the element."""
    limits = Limits.from_environment()
    try:
        found = problems_of(read(load(model, limits), limits))
    except ModelError as error:
        found = error.problems
    problems = []
    for problem in found:
        origin = origins.get(problem.element_id or "", otherwise)
        message = problem.message.replace("zeebe:subscription or orch:iterationCorrelation", "the argument `key`")
        problems.append(replace(problem, message=message, file=origin.file, line=origin.line))
    problems.sort(key=lambda problem: problem.line)
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise ModelError("\n".join(map(str, errors)), problems) from None
    for problem in problems:
        warnings.warn_explicit(problem.message, UserWarning, problem.file or otherwise.file, problem.line)
