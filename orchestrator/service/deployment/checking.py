"""Reading and checking a BPMN or DMN file, without a database."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

from orchestrator.bpmn.checks import problems_of
from orchestrator.bpmn.definitions import Process, job_types_of
from orchestrator.bpmn.document import Document, load
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reader import read
from orchestrator.dmn.definitions import Decision
from orchestrator.dmn.elements import is_dmn
from orchestrator.dmn.reader import read_decisions
from orchestrator.errors import InvalidInput, Problem
from orchestrator.records import CheckedProcess, Report
from orchestrator.settings import Limits

Source = str | os.PathLike[str] | bytes


@dataclass(frozen=True, slots=True)
class Checked:
    document: Document
    problems: tuple[Problem, ...]
    found: tuple[CheckedProcess, ...] = ()
    processes: tuple[Process, ...] = ()  # The executable ones.
    decisions: tuple[Decision, ...] = ()


def examine(source: Source, limits: Limits) -> Checked:
    if not isinstance(source, str | os.PathLike | bytes):
        raise InvalidInput(f"A model is given as a path or as bytes, not as {type(source).__name__}.")
    document = load(source, limits)
    if is_dmn(document):
        decisions = read_decisions(document, limits)
        if decisions.imported:  # So a change to an imported file makes a new version too.
            digests = "".join((document.digest, *decisions.imported))
            document = replace(document, digest=sha256(digests.encode()).hexdigest())
        problems = (*decisions.problems, *_long_ids(decisions.decisions, document, limits))
        return Checked(document, problems, decisions=decisions.decisions)
    model = read(document, limits)
    found = tuple(
        CheckedProcess(id=each.id, flow_nodes=each.flow_nodes, sequence_flows=each.sequence_flows)
        for each in model.summaries
    )
    return Checked(document, problems_of(model), found, tuple(each for each in model.processes if each.executable))


def _long_ids(decisions: Iterable[Decision], document: Document, limits: Limits) -> Iterator[Problem]:
    for each in decisions:
        if len(each.id) > limits.max_name_length:
            cause = f"its id has more characters than {limits.describe('max_name_length')}. Shorten it."
            yield Problem("error", each.id, each.line, f"decision {quoted(each.id)}: {cause}", document.file)


def check(source: Source) -> Report:
    """Report every problem of a BPMN or DMN file, given as a path or as bytes.

    Raises `ModelError` only for what is neither.
    """
    file = examine(source, Limits.from_environment())
    tasks = tuple(sorted({name for process in file.processes for name in job_types_of(process)}))
    decisions = tuple(each.id for each in file.decisions)
    return Report(processes=file.found, decisions=decisions, tasks=tasks, problems=file.problems)
