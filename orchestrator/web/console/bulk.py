"""Repairing all that a list's filters match: which repairs a list offers, and the page that confirms one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response

from orchestrator.commands.batches import BatchOperations
from orchestrator.commands.declaration import Operation, operation_of
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.service.batches import starting
from orchestrator.service.batches.kinds import KINDS, operation_named
from orchestrator.web.access.roles import needs
from orchestrator.web.console import typed_values
from orchestrator.web.console.formatting import link
from orchestrator.web.console.pages import View, ViewDep

router = APIRouter()


@dataclass(frozen=True, slots=True)
class Repair:
    name: str  # The single operation's.
    label: str
    effect: str
    list_path: str
    implied: Mapping[str, str]  # The list's filters that it always has.

    @property
    def operation(self) -> Operation:
        return operation_of(getattr(BatchOperations, f"{self.name}_all"))

    def takes(self, filter_name: str) -> bool:
        others = (*list(operation_named(self.name).parameters)[1:], "everything", "batch_id")
        return filter_name in self.operation.parameters and filter_name not in others


_ACTIVE = {"state": "active"}
REPAIRS = {
    each.name: each
    for each in (
        Repair(
            "suspend",
            "Suspend",
            "Each stands still with its whole tree, and its messages are kept.",
            "/instances",
            _ACTIVE | {"suspended": "no"},
        ),
        Repair(
            "resume",
            "Resume",
            "What was kept for each is served in order.",
            "/instances",
            _ACTIVE | {"suspended": "yes"},
        ),
        Repair("set_variables", "Set variables of", "Other variables stay as they are.", "/instances", _ACTIVE),
        Repair(
            "cancel", "Cancel", "Each ends with all that it has called. That cannot be undone.", "/instances", _ACTIVE
        ),
        Repair(
            "rekey", "Rekey", "Each evaluates its key again, and takes a held message.", "/waiters", {"kind": "message"}
        ),
        Repair(
            "erase",
            "Erase",
            "Each is removed with all its data, ended or not. That cannot be undone.",
            "/instances",
            {},
        ),
        Repair("reschedule", "Reschedule", "Each fires at the new time.", "/waiters", {"kind": "timer"}),
        Repair("replay", "Replay", "A copy of each undelivered one is sent, oldest first.", "/messages", {}),
        Repair("retry", "Retry", "Each stopped track tries its step again.", "/incidents", {}),
    )
}


def offered(view: View, filters: Mapping[str, str | None]) -> list[tuple[str, str]]:
    """The labels and addresses of the repairs that can honour every filter of this list."""
    found = []
    for repair in (each for each in REPAIRS.values() if each.list_path == view.request.scope["path"]):
        if not view.may(repair.operation.role):
            continue
        own = {name: value for name, value in filters.items() if value not in (None, repair.implied.get(name))}
        try:
            _checked(view, repair, own)
        except InvalidInput:
            continue
        found.append((f"{repair.label} {KINDS[repair.name].noun}s", link("/bulk", repair=repair.name, **own)))
    return found


@router.get("/bulk")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    repair, filters = _request(view)
    checked = _checked(view, repair, filters)
    return view.show(
        "bulk.html",
        repair=repair,
        noun=KINDS[repair.name].noun,
        filters=filters,
        count=view.backend.read(lambda tx: starting.count(tx, repair.name, checked, {})),
        back=link(repair.list_path, **filters, **repair.implied),
    )


@router.post("/bulk")
@needs(Role.OPERATOR)
def start(view: ViewDep) -> Response:
    return view.run_action({"start": _start}, page)


def _start(view: View) -> str:
    repair, filters = _request(view)
    _checked(view, repair, filters)
    given = _values(filters) | _arguments(view, repair) | {"everything": not filters, "batch_id": view.form_id()}
    return link("/batch", id=repair.operation.call(view.backend.client, given))


def _arguments(view: View, repair: Repair) -> dict[str, Any]:
    if repair.name == "set_variables":
        if not (variables := view.json_field("variables")):
            raise InvalidInput("Give the variables to set.")
        return {"variables": variables}
    if repair.name == "cancel":
        return {"compensate": bool(view.form.get("compensate"))}
    if repair.name == "reschedule":
        return {"due_at": view.time_field("due_at")}
    if repair.name == "replay":
        changes = view.fields("name", "key") | {"ttl": typed_values.duration(view.form.get("ttl"))}
        return {"changes": {name: value for name, value in changes.items() if value not in (None, "")}}
    return {}


def _request(view: View) -> tuple[Repair, dict[str, str]]:
    if (repair := REPAIRS.get(view.query.get("repair", ""))) is None:
        raise InvalidInput("The address names no repair.")
    return repair, {name: value for name, value in view.query.items() if name != "repair"}


def _checked(view: View, repair: Repair, filters: Mapping[str, Any]) -> dict[str, Any]:
    """A filter that was ignored would widen the repair, so one that it lacks is refused."""
    if unknown := [name for name in filters if not repair.takes(name)]:
        raise InvalidInput(f'{repair.name} has no filter "{unknown[0][:40]}".')
    starting.require_process_of_version(filters)
    given = _values(filters)
    return {name: repair.operation.parameters[name].check(given, view.backend.settings) for name in given}


def _values(filters: Mapping[str, str]) -> dict[str, Any]:
    return {name: typed_values.duration(value) if name == "older_than" else value for name, value in filters.items()}
