"""From a BPMN document to frozen definitions.

Reading never stops at a fault: it notes the problem and goes on, so that all of them are reported at once. An
executable process for which no error is reported can run, and every id in its definitions resolves.
"""

from dataclasses import dataclass, replace

from orchestrator.bpmn.definitions import Process
from orchestrator.bpmn.document import Document, refuse
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.connections import associations_in
from orchestrator.bpmn.reading.correlation import Correlation
from orchestrator.bpmn.reading.layout import FLOW_NODES
from orchestrator.bpmn.reading.processes import read_process
from orchestrator.bpmn.reading.tags import BPMN, Source, Tag
from orchestrator.bpmn.schema_0001 import as_it_ran
from orchestrator.errors import Problem
from orchestrator.settings import Limits


@dataclass(frozen=True, slots=True)
class ProcessSummary:
    """How much a process holds, at every depth."""

    id: str
    flow_nodes: int
    sequence_flows: int


@dataclass(frozen=True, slots=True)
class Model:
    """What one file holds: all its processes, executable or not, and what is wrong with them."""

    processes: tuple[Process, ...]
    problems: tuple[Problem, ...]
    summaries: tuple[ProcessSummary, ...]
    file: str | None = None


def read(document: Document, limits: Limits, *, of_schema_0001: bool = False) -> Model:
    """Read a document. Raises `ModelError` only if it is not BPMN."""
    source = Source(document, limits, of_schema_0001)
    root = source.root
    if document.root.tag != f"{{{BPMN}}}definitions":
        found = f"its root element is {quoted(root.kind)}" if root.kind != "definitions" else "its namespace is another"
        refuse(document.file, root.line, f"The file is not BPMN 2.0: {found}. A model is <definitions> in {BPMN}.")

    correlation = Correlation(root)
    associations = associations_in(root)
    tags = [tag.as_owner() for tag in root.children("process")]
    processes = []
    deployed_ids: set[str] = set()
    drawings: list[Problem] = []
    for tag in tags:
        with source.set_aside() as problems:
            process = read_process(tag, correlation, associations)
            if not process.executable:
                tag.warn('it is not deployed, because it is marked isExecutable="false". Mark it executable to run it.')
            elif process.id in deployed_ids:
                tag.error("another process of the file has the same id. Give each its own.")
            else:
                deployed_ids.add(process.id)
        processes.append(as_it_ran(process) if of_schema_0001 else process)
        (source.problems if process.executable else drawings).extend(problems)
    # Beside a process that runs, the others are its partners' pools, and what they lack is of no interest.
    if not deployed_ids:
        source.problems += (replace(problem, severity="warning") for problem in drawings)

    found_once = sorted(dict.fromkeys(source.problems), key=lambda problem: problem.line)
    return Model(tuple(processes), tuple(found_once), tuple(map(_summary, tags)), document.file)


def _summary(process: Tag) -> ProcessSummary:
    return ProcessSummary(process.id, len(process.descendants(*FLOW_NODES)), len(process.descendants("sequenceFlow")))
