"""Reading and checking a BPMN, DMN or form file, without a database."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

from orchestrator.bpmn.checks import problems_of
from orchestrator.bpmn.definitions import Process, job_types_of
from orchestrator.bpmn.document import Document, line_of, parse, read_source
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reader import read
from orchestrator.dmn.definitions import Decision
from orchestrator.dmn.elements import is_dmn
from orchestrator.dmn.reader import read_decisions
from orchestrator.errors import InvalidInput, Problem
from orchestrator.forms import files as form_files
from orchestrator.forms.definitions import Form
from orchestrator.forms.files import FormFile
from orchestrator.records import CheckedProcess, Report
from orchestrator.settings import Limits

Source = str | os.PathLike[str] | bytes


@dataclass(frozen=True, slots=True)
class Checked:
    document: Document | FormFile
    problems: tuple[Problem, ...]
    found: tuple[CheckedProcess, ...] = ()
    processes: tuple[Process, ...] = ()  # The executable ones.
    decisions: tuple[Decision, ...] = ()
    forms: tuple[Form, ...] = ()

    @property
    def first_line(self) -> int:
        return line_of(self.document.root) if isinstance(self.document, Document) else 1


def examine(source: Source, limits: Limits) -> Checked:
    if not isinstance(source, str | os.PathLike | bytes):
        raise InvalidInput(f"A model is given as a path or as bytes, not as {type(source).__name__}.")
    content, file = read_source(source, limits)
    if form_files.is_form(content, file):
        form_file = form_files.load(content, file, limits)
        return Checked(form_file, form_file.problems, forms=(form_file.form,))
    document = parse(content, file, limits)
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
    """Report every problem of a BPMN, DMN or form file, given as a path or as bytes.

    Raises `ModelError` only for what is none of these.
    """
    file = examine(source, Limits.from_environment())
    tasks = tuple(sorted({name for process in file.processes for name in job_types_of(process)}))
    decisions = tuple(each.id for each in file.decisions)
    forms = tuple(each.id for each in file.forms)
    return Report(processes=file.found, decisions=decisions, tasks=tasks, forms=forms, problems=file.problems)
