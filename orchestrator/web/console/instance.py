"""One instance: its diagram, tracks, variables and timeline, and the repairs."""

from fastapi import APIRouter, Response
from markupsafe import Markup

from orchestrator import records
from orchestrator.client import Client
from orchestrator.marking import diagram_of
from orchestrator.web.console.overview import FEW, newest_messages
from orchestrator.web.console.visits import TheVisit, Visit

router = APIRouter()

TRACKS = 25
STEPS = 20  # Transactions on a page of the timeline.
ENTRIES_SHOWN = 300  # One step of a fan-out has thousands.


@router.get("/instance")
def page(visit: TheVisit) -> Response:
    backend, client = visit.backend, visit.backend.client
    instance = client.instance(visit.id)
    explanation = client.explain_instance(instance.id, visit.query.get("tracks"), TRACKS)
    return visit.show(
        "instance.html",
        instance=instance,
        explanation=explanation,
        names=backend.element_names(instance.process_id, instance.version),
        diagram=Markup(diagram_of(client, instance)),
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
