"""One instance: its diagram, tracks, variables and timeline, and the repairs."""

from collections import Counter
from itertools import islice

from fastapi import APIRouter, Response
from markupsafe import Markup

from orchestrator import diagrams, records
from orchestrator.client import Client
from orchestrator.web.console.overview import FEW, newest_messages
from orchestrator.web.console.visits import TheVisit, Visit

router = APIRouter()

TRACKS = 25
STEPS = 20  # Transactions on a page of the timeline.
ENTRIES_SHOWN = 300  # One step of a fan-out has thousands.
PATH_ENTRIES = 10_000  # From each end of the history. The middle of a longer one only repeats a loop.
INCIDENTS_COUNTED = 1000


@router.get("/instance")
def page(visit: TheVisit) -> Response:
    backend, client = visit.backend, visit.backend.client
    instance = client.instance(visit.id)
    explanation = client.explain_instance(instance.id, visit.query.get("tracks"), TRACKS)
    model = client.model(instance.process_id, instance.version)
    return visit.show(
        "instance.html",
        instance=instance,
        explanation=explanation,
        names=backend.element_names(instance.process_id, instance.version),
        diagram=Markup(diagrams.draw(model, process_id=instance.process_id, marks=_marks(client, instance.id))),
        near_messages=_near_messages(client, explanation),
        timeline=client.history(instance.id).page(visit.query.get("timeline"), STEPS, newest_first=True),
        most_entries=ENTRIES_SHOWN,
    )


@router.post("/instance")
def repair(visit: TheVisit) -> Response:
    client, target = visit.backend.client, visit.form.get("target", "")
    return visit.act(
        {
            "cancel": lambda _: client.cancel(visit.id),
            "cancel_iteration": lambda _: client.cancel_iteration(target),
            "retry": lambda _: client.retry(target),
            "rekey": lambda _: client.rekey(target),
            "fire": lambda _: client.reschedule(target, visit.backend.now()),
            "reschedule": lambda _: client.reschedule(target, visit.form.get("due_at", "").strip()),
            "set_variables": _set_variables,
        },
        page,
    )


def _set_variables(visit: Visit) -> None:
    visit.backend.client.set_variables(visit.id, visit.document("variables"), track_id=visit.form.get("target"))


def _marks(client: Client, instance_id: str) -> diagrams.Marks:
    path = list(islice(client.history(instance_id), PATH_ENTRIES))
    if len(path) == PATH_ENTRIES:
        path += client.history(instance_id).page(None, STEPS, newest_first=True).items
    waiting: Counter[str] = Counter()
    for each in client.count_waiters(instance_id):
        waiting[each.element_id] += each.count
    return diagrams.Marks(
        # A boundary event's timer can be moved, and its key renewed, without the event ever happening.
        visited={each.element_id for each in path if each.event in ("started", "loop_started", "completed")},
        waiting=waiting,
        incidents=Counter(each.element_id for each in islice(client.incidents(instance_id), INCIDENTS_COUNTED)),
    )


def _near_messages(
    client: Client, explanation: records.InstanceExplanation
) -> list[tuple[records.Message, records.NearMiss]]:
    """Of the latest undelivered messages with a name that these tracks wait for, those that nearly came here."""
    waiters = [each for track in explanation.tracks for each in track.waiters if each.kind == "message"]
    instances = {each.instance_id for each in waiters}
    names = list(dict.fromkeys(each.name for each in waiters))[:FEW]
    recent = [each for name in names for each in newest_messages(client, ("held", "expired", "ambiguous"), name)]
    found = []
    for message in sorted(recent, key=lambda each: each.accepted_at, reverse=True)[:FEW]:
        closest = client.explain(message.id).near_misses
        rivals = closest if message.state == "ambiguous" else closest[:1]
        found += [(message, miss) for miss in rivals if miss.close and miss.instance_id in instances][:1]
    return found
