"""One instance: its diagram, tracks, variables and timeline, and the repairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from fastapi import APIRouter, Response
from markupsafe import Markup

from orchestrator import records
from orchestrator.client import Client
from orchestrator.commands import no_effect
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.instance_diagram import diagram_of
from orchestrator.web.access.roles import needs
from orchestrator.web.console import notices
from orchestrator.web.console.formatting import link
from orchestrator.web.console.overview import PREVIEW_SIZE, newest_messages
from orchestrator.web.console.pages import View, ViewDep

router = APIRouter()

UNDELIVERED: tuple[records.MessageState, ...] = ("held", "ambiguous", "failed")
TRACKS = 25
STEPS = 20  # Transactions on a page of the timeline.
ENTRIES_SHOWN = 300  # One step of a fan-out has thousands.


@router.get("/instance")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    backend, client = view.backend, view.backend.client
    instance = client.instance(view.id)
    explanation = client.explain_instance(
        instance.id,
        view.query.get("tracks"),
        TRACKS,
        **view.filters("item", "key", "element_id"),
        with_incident="with_incident" in view.query,
        track_id=view.query.get("track"),
    )
    undelivered = [each for state in UNDELIVERED for each in _messages_for(client, instance, state)]
    return view.show(
        "instance.html",
        instance=instance,
        explanation=explanation,
        page_is_live=instance.state == "active",
        undelivered=sorted(undelivered, key=lambda each: each.accepted_at, reverse=True),
        names=backend.element_names(instance.process_id, instance.version),
        elements=backend.element_labels(instance.process_id, instance.version),
        diagram=Markup(diagram_of(client, instance)),
        near_messages=_near_messages(client, explanation),
        timeline=_timeline(view, instance.id),
    )


@router.post("/instance")
@needs(Role.OPERATOR)
def repair(view: ViewDep) -> Response:
    client, target = view.backend.client, view.form.get("target", "")
    return view.run_action(
        {
            "cancel": lambda _: _switch(view, "cancel", client.cancel),
            "compensate": lambda _: _switch(view, "cancel", partial(client.cancel, compensate=True)),
            "skip": lambda _: client.skip(target, view.json_field("variables")),
            "move": lambda _: client.move(target, view.form.get("to", "").strip(), view.json_field("variables")),
            "suspend": lambda _: _switch(view, "suspend", client.suspend),
            "resume": lambda _: _switch(view, "resume", client.resume),
            "cancel_iteration": lambda _: client.cancel_iteration(target),
            "retry": lambda _: client.retry(target),
            "rekey": lambda _: client.rekey(target),
            "fire": lambda _: client.reschedule(target, view.backend.now()),
            "reschedule": lambda _: client.reschedule(target, view.time_field("due_at")),
            "set_variables": _set_variables,
            "erase": _erase,
        },
        page,
    )


@dataclass(frozen=True, slots=True)
class Timeline:
    """A page of an instance's history, with the audit entries of the same time, newest first."""

    items: list[records.HistoryEntry | records.AuditEntry]
    left_out: int  # Entries of these steps.
    next: str | None  # Both cursors.


def _timeline(view: View, instance_id: str) -> Timeline:
    client, (after_step, _, after_change) = view.backend.client, view.query.get("timeline", "").partition("-")
    steps = client.history(instance_id).page(after_step or None, STEPS, newest_first=True)
    audited = client.audit(instance_id).page(after_change or None, ENTRIES_SHOWN, newest_first=True)
    changes = list(takewhile(lambda each: not steps.next or each.at >= steps.items[-1].at, audited.items))
    both: list[records.HistoryEntry | records.AuditEntry] = [*steps.items[:ENTRIES_SHOWN], *changes]
    both.sort(key=lambda each: each.at, reverse=True)  # A change stays below the steps that it has caused.
    last_change = changes[-1].id if changes else after_change
    return Timeline(both, len(steps.items[ENTRIES_SHOWN:]), steps.next and f"{steps.next}-{last_change}")


def _switch(view: View, operation: str, change: Callable[[str], None]) -> str | None:
    """These operations accept an instance that is past them, and the page must not then claim success."""
    client = view.backend.client
    if (before := client.instance(view.id)).state == "active":
        change(view.id)
    reason = no_effect.reason(operation, before, client.instance(view.id))
    return reason and view.url(done=notices.key_of(reason))


def _erase(view: View) -> str:
    view.backend.client.erase(view.id)
    return link("/instances", done="erase")


def _set_variables(view: View) -> None:
    if (variables := view.json_field("variables")) in (None, {}):
        raise InvalidInput(no_effect.NO_VARIABLES)
    view.backend.client.set_variables(view.form.get("instance", view.id), variables, track_id=view.form.get("target"))


def _messages_for(client: Client, instance: records.Instance, state: records.MessageState) -> list[records.Message]:
    return client.messages(state=state, instance_id=instance.id).page(None, PREVIEW_SIZE, newest_first=True).items


def _near_messages(
    client: Client, explanation: records.InstanceExplanation
) -> list[tuple[records.Message, records.NearMiss]]:
    """Recent undelivered messages that nearly matched a subscription of these tracks."""
    waiters = [each for track in explanation.tracks for each in track.waiters if each.kind == "message"]
    instances = {each.instance_id for each in waiters}
    names = list(dict.fromkeys(each.name for each in waiters))[:PREVIEW_SIZE]
    recent = [each for name in names for each in newest_messages(client, ("held", "expired", "ambiguous"), name)]
    found = []
    for message in sorted(recent, key=lambda each: each.accepted_at, reverse=True)[:PREVIEW_SIZE]:
        closest = client.explain(message.id).near_misses
        rivals = closest if message.state == "ambiguous" else closest[:1]
        found += [(message, miss) for miss in rivals if miss.close and miss.instance_id in instances][:1]
    return found
