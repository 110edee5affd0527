"""The stored form of the engine's objects. Stores outlive releases, so a change here needs a migration.

A key or a name that a later release adds here makes this one leave the tree alone; see `newer_data.py`.
"""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any

from sqlalchemy import Row

from orchestrator.engine.agenda import Agenda, Lane
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import (
    Code,
    Frame,
    Incident,
    Instance,
    InstanceState,
    Kind,
    Pin,
    Record,
    Role,
    Shelf,
    Track,
    Waiter,
)
from orchestrator.models.columns import digest, short_hash
from orchestrator.models.db.changes import Values
from orchestrator.models.deployments.catalog import Catalog
from orchestrator.models.instances import state_codec
from orchestrator.models.messages import addresses
from orchestrator.models.newer_data import decode_known, member
from orchestrator.values import decode, encode

Pack = Callable[[Frame], dict[str, Any]]
Unpack = Callable[[dict[str, Any]], Frame]

_TRACK_KEYS = frozenset(
    [
        "instance",
        "role",
        "element",
        "depth",
        "active",
        "children",
        "waiters",
        "incidents",
        "own",
        "local",
        "result",
        "notes",
    ]
)
_WAITER_KEYS = frozenset(["event", "pin", "frame", "notes"])
_RECORD_KEYS = frozenset(["frame", "notes"])
_STEP_KEYS = frozenset(["began", "lanes", "unoffered", "offering", "unreleased", "halted", "suspended_at"])


def _compact(**fields: Any) -> str:
    return encode({name: value for name, value in fields.items() if value})


def track_state(track: Track, pack: Pack) -> str:
    return _compact(
        instance=track.instance,
        role=track.role.value,
        element=track.element_id,
        depth=track.depth,
        active=track.active,
        children=track.children,
        waiters=track.waiters,
        incidents=track.incidents,
        own=pack(track.own),
        local=pack(track.local),
        result=pack(track.result),
        notes=state_codec.TRACK.write(track.state),
    )


def track_from(row: Row[Any], unpack: Unpack) -> Track:
    state = decode_known(row.state, _TRACK_KEYS)
    return Track(
        id=row.id,
        instance=state["instance"],
        parent=row.parent,
        role=member(Role, state["role"]),
        element_id=state["element"],
        depth=state.get("depth", 0),
        active=state.get("active", False),
        children=state.get("children", 0),
        waiters=state.get("waiters", []),
        incidents=state.get("incidents", []),
        own=unpack(state.get("own", {})),
        local=unpack(state.get("local", {})),
        result=unpack(state.get("result", {})),
        state=state_codec.TRACK.read(state.get("notes", {})),
    )


def variables_from(state: str, unpack: Unpack) -> Frame:
    """The variables in a process track's state."""
    return unpack(decode(state).get("local", {}))


def waiter_state(waiter: Waiter, pack: Pack) -> str:
    pin = waiter.pin and list(waiter.pin)
    return _compact(event=waiter.event, pin=pin, frame=pack(waiter.frame), notes=state_codec.WAITER.write(waiter.state))


def waiter_row(tree: int, waiter: Waiter, state: str) -> Values:
    return {
        "tree": tree,
        "id": waiter.id,
        "instance": waiter.instance,
        "track": waiter.track,
        "element_id": waiter.element_id,
        "kind": waiter.kind.value,
        "name": waiter.name,
        "key": waiter.key,
        "name_hash": addresses.name_hash(waiter.kind, waiter.name),
        "key_hash": addresses.key_hash(waiter.key),
        "pin": addresses.pin_hash(waiter.pin),
        "rank": waiter.rank,
        "since": waiter.since,
        "tick": waiter.tick,
        "due_at": waiter.due_at,
        "lease": waiter.state.job.attempt if waiter.state.job.running else None,
        "route": waiter.state.job.route,
        "state": state,
    }


def waiter_from(row: Row[Any], unpack: Unpack) -> Waiter:
    state = decode_known(row.state, _WAITER_KEYS)
    return Waiter(
        id=row.id,
        instance=row.instance,
        track=row.track,
        element_id=row.element_id,
        kind=member(Kind, row.kind),
        since=row.since,
        tick=row.tick,
        rank=row.rank,
        event=state.get("event", 0),
        name=row.name,
        key=row.key,
        pin=Pin(*state["pin"]) if "pin" in state else None,
        due_at=row.due_at or row.suspended_due_at,
        frame=unpack(state.get("frame", {})),
        state=state_codec.WAITER.read(state.get("notes", {})),
    )


def record_state(record: Record, pack: Pack) -> str:
    return _compact(frame=pack(record.frame), notes=record.undo and state_codec.write_undo(record.undo))


def record_from(row: Row[Any], unpack: Unpack) -> Record:
    state = decode_known(row.state, _RECORD_KEYS)
    undo = state_codec.read_undo(state["notes"]) if "notes" in state else None
    return Record(row.owner, member(Shelf, row.shelf), row.position, unpack(state.get("frame", {})), undo)


def instance_changes(tree: int | None, instance: Instance) -> Values:
    """The columns that can change."""
    occupies = instance.start_key if instance.state is InstanceState.ACTIVE else None
    return {
        "tree": tree,
        "number": instance.number,
        "definition": instance.deployed.key,
        "state": instance.state.value,
        "start_slot": occupies and addresses.start_slot(instance.deployed.process.id, occupies),
        "conversation": encode(instance.conversation),
        "ended_at": instance.ended_at,
        "trace_context": instance.trace_context,
        "outcome": instance.outcome,
    }


def instance_row(tree: int | None, instance: Instance) -> Values:
    return instance_changes(tree, instance) | {
        "id": instance.id,
        "id_digest": digest(instance.id),
        "business_key": instance.business_key,
        "business_hash": instance.business_key and short_hash(instance.business_key),
        "start_key": instance.start_key,
        "caller_id": instance.caller_id,
        "call_depth": instance.call_depth,
        "started_at": instance.started_at,
    }


def instance_from(row: Row[Any], catalog: Catalog) -> Instance:
    return Instance(
        number=row.number,
        id=row.id,
        deployed=catalog.process(row.definition),
        started_at=row.started_at,
        business_key=row.business_key,
        start_key=row.start_key,
        caller_id=row.caller_id,
        call_depth=row.call_depth,
        state=member(InstanceState, row.state),
        ended_at=row.ended_at,
        conversation=decode(row.conversation),
        trace_context=row.trace_context,
        outcome=row.outcome,
    )


def incident_row(tree: int, incident: Incident) -> Values:
    return {
        "tree": tree,
        "id": incident.id,
        "instance": incident.instance,
        "track": incident.operation.track,
        "element_id": incident.element_id,
        "code": incident.code.value,
        "message": incident.message,
        "since": incident.since,
        "operation": encode(incident.operation.store()),
    }


def incident_from(row: Row[Any]) -> Incident:
    operation = state_codec.read_operation(decode(row.operation))
    return Incident(row.id, row.instance, row.element_id, member(Code, row.code), row.message, row.since, operation)


def step_text(step: Agenda) -> str:
    return _compact(
        began=step.began and [step.began.at.isoformat(), step.began.tick],
        lanes={lane.value: [each.store() for each in listed] for lane, listed in step.lanes.items() if listed},
        unoffered=step.unoffered,
        offering=step.offering,
        unreleased=step.withholds_jobs,
        halted=step.halted,
        suspended_at=step.suspended_at and step.suspended_at.isoformat(),
    )


def step_from(text: str) -> Agenda:
    state = decode_known(text, _STEP_KEYS)
    began, lanes = state.get("began"), {member(Lane, name): each for name, each in state.get("lanes", {}).items()}
    return Agenda(
        began=began and Moment(datetime.fromisoformat(began[0]), began[1]),
        lanes={lane: deque(map(state_codec.read_operation, lanes.get(lane, ()))) for lane in Lane},
        unoffered=state.get("unoffered", []),
        offering=state.get("offering"),
        withholds_jobs="unreleased" in state,
        halted=state.get("halted", False),
        suspended_at=datetime.fromisoformat(state["suspended_at"]) if "suspended_at" in state else None,
    )
