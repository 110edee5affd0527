"""The deployed processes, and one process's versions with where their instances stand."""

from collections import defaultdict
from collections.abc import Mapping

from fastapi import APIRouter, Response
from markupsafe import Markup

from orchestrator import diagrams, records
from orchestrator.commands.argument_types import Version
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.identity import Role
from orchestrator.models.queries import versions
from orchestrator.service.operations.migrate import target_of
from orchestrator.web.access.roles import needs
from orchestrator.web.console.formatting import brief
from orchestrator.web.console.pages import View, ViewDep

router = APIRouter()

RECENT_VERSIONS = 10  # An earlier one is listed only while it has active instances.
TIMED_INSTANCES = 1000  # The newest, so that the page costs the same however many there are.


@router.get("/processes")
@needs(Role.VIEWER)
def processes(view: ViewDep) -> Response:
    page = view.page_of(view.backend.client.processes, newest_first=True)
    by_process = defaultdict(list)
    for each in view.backend.read(lambda tx: versions.of_processes(tx, [each.id for each in page.items])):
        by_process[each.process_id].append(each)
    return view.show("processes.html", page=page, versions=by_process)


@router.get("/process")
@needs(Role.VIEWER)
def process(view: ViewDep) -> Response:
    shown = version_named(view, "version")
    known = view.backend.read(lambda tx: versions.of_processes(tx, [view.id]))
    positions = view.backend.read(lambda tx: versions.positions(tx, view.id, shown.version))
    timed = view.backend.client.durations(view.id, version=shown.version, newest=TIMED_INSTANCES)
    counts = view.backend.client.count_instances(view.id, version=shown.version)
    recent = known[0].number - RECENT_VERSIONS
    return view.show(
        "process.html",
        shown=shown,
        versions=[each for each in known if each.active or each.number > recent or each.number == shown.version],
        positions=positions,
        names=view.backend.element_names(view.id, shown.version),
        diagram=diagram_of(view, shown, positions.waiting, positions.incidents, _notes(shown, timed)),
        durations=[each for each in timed if each.p95],
        timed_instances=TIMED_INSTANCES,
        outcomes=[each for each in counts if each.state != "active"],
    )


def _notes(shown: DeployedProcess, timed: list[records.ElementDuration]) -> dict[str, str]:
    """An element that takes no time, such as a gateway, gets none."""
    return {
        each.element_id: f"{each.count:,} \N{MULTIPLICATION SIGN} {brief(each.median)}, p95 {brief(each.p95)}"
        for each in timed
        if each.p95 and each.element_id in shown.process.nodes
    }


def version_named(view: View, parameter: str) -> DeployedProcess:
    """Of the page's process, by default the latest."""
    given = view.query.get(parameter)
    number = None if given is None else Version().check(given, parameter, view.backend.settings)
    return view.backend.read(lambda tx: target_of(tx, view.id, number))


def diagram_of(
    view: View,
    deployed: DeployedProcess,
    waiting: Mapping[str, int],
    stopped: Mapping[str, int],
    notes: Mapping[str, str] | None = None,
) -> Markup:
    marks = diagrams.Marks(waiting=waiting, incidents=stopped, of_instances=True, notes=notes or {})
    model = view.backend.client.model(deployed.process.id, deployed.version)
    return Markup(diagrams.draw(model, process_id=deployed.process.id, marks=marks))
