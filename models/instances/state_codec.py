"""The stored form of `engine/state/element_state.py`: one flat JSON object per track, waiter or undo record.

The tables here give each field its key, and its conversion where JSON cannot hold it as it is. A field with its default
value is left out. So a new field needs no migration, but a key, its shape and its field's default must never change.

A release writes back the keys that it does not know, and otherwise ignores them. If that would be wrong for a new key,
begin it with `ESSENTIAL`: an earlier release then leaves the work to a later one.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.state.element_state import (
    Cycle,
    JobIdentity,
    RecordPlace,
    Schedule,
    StartTrigger,
    TakenUndo,
    TrackState,
    Undo,
    UndoFilter,
    UndoRequest,
    Unknown,
    WaiterState,
)
from orchestrator.models.newer_data import NewerData, member

ESSENTIAL = "!"

S = TypeVar("S", TrackState, WaiterState)


class Key(NamedTuple):
    name: str
    read: Callable[[Any], Any] | None = None
    write: Callable[[Any], Any] | None = None


def _tuple(name: str, kind: Any = None) -> Key:
    """A tuple, or a named one of this kind, stored as a list."""
    return Key(name, kind._make if kind else tuple, list)


def _time(name: str) -> Key:
    return Key(name, datetime.fromisoformat, datetime.isoformat)


def _unknown(key: str, value: Any) -> Unknown:
    if key.startswith(ESSENTIAL):
        raise NewerData(f'the key "{key}"')
    return ((key, value),)


class StateCodec(Generic[S]):
    def __init__(self, state_type: type[S], parts: Mapping[str, Mapping[str, Key]]) -> None:
        self._state_type: type[S] = state_type
        self._places = {key.name: (part, name, key.read) for part, keys in parts.items() for name, key in keys.items()}
        empty = state_type()
        # By the records' own fields, so that one without a key fails on import and is not lost silently.
        self._fields = {
            part: [(each.name, getattr(record, each.name), keys[each.name]) for each in fields(record)]
            for part, keys in parts.items()
            for record in [getattr(empty, part)]
        }

    def read(self, stored: Mapping[str, Any]) -> S:
        state = self._state_type()
        for key, value in stored.items():
            if key not in self._places:
                state.unknown += _unknown(key, value)
            elif value is not None:
                part, name, read = self._places[key]
                setattr(getattr(state, part), name, read(value) if read else value)
        return state

    def write(self, state: S) -> dict[str, Any]:
        known = {
            key.name: key.write(value) if key.write else value
            for part, record in vars(state).items()
            if part != "unknown"
            for name, default, key in self._fields[part]
            if (value := getattr(record, name)) != default
        }
        return known | dict(state.unknown) if state.unknown else known


_UNDO = {
    "activity_id": Key("via"),
    "handler_id": Key("handler"),
    "start_id": Key("start"),
    "inner": Key("inner"),
    "private": _tuple("private"),
    "interrupted": Key("interrupted"),
    "owed": Key("owed"),
    "job": Key("job"),
    "within": _tuple("within"),
    "repeats": _tuple("repeats", JobIdentity),
}
_UNDO_FIELDS = [(each.name, each.default, _UNDO[each.name]) for each in fields(Undo) if each.name != "unknown"]
_UNDO_KEYS = {key.name for key in _UNDO.values()}


def read_undo(stored: Mapping[str, Any]) -> Undo:
    found = {
        name: key.read(value) if key.read else value
        for name, key in _UNDO.items()
        if (value := stored.get(key.name)) is not None
    }
    unknown = (each for key, value in stored.items() if key not in _UNDO_KEYS for each in _unknown(key, value))
    return Undo(**found, unknown=tuple(unknown))


def write_undo(undo: Undo) -> dict[str, Any]:
    return {
        key.name: key.write(value) if key.write else value
        for name, default, key in _UNDO_FIELDS
        if (value := getattr(undo, name)) != default
    } | dict(undo.unknown)


def _read_taken(stored: Mapping[str, Any]) -> TakenUndo:
    return TakenUndo(stored["owner"], stored["position"], read_undo(stored["notes"]))


def _write_taken(taken: TakenUndo) -> dict[str, Any]:
    return {"owner": taken.owner, "position": taken.position, "notes": write_undo(taken.undo)}


def read_operation(stored: list[Any]) -> Operation:
    verb, track, arguments, steps = stored
    return Operation(member(Verb, verb), track, tuple(arguments), steps)


def _read_operations(stored: list[list[Any]]) -> tuple[Operation, ...]:
    return tuple(map(read_operation, stored))


def _read_cycle(stored: list[str]) -> Cycle:
    return Cycle(stored[0], datetime.fromisoformat(stored[1]))


def _write_cycle(cycle: Cycle) -> list[str]:
    return [cycle.text, cycle.armed_at.isoformat()]


def _read_schedule(stored: list[Any]) -> Schedule:
    due_at, more = stored
    return Schedule(datetime.fromisoformat(due_at), _read_cycle(more["cycle"]) if "cycle" in more else None)


def _write_schedule(schedule: Schedule) -> list[Any]:
    return [schedule.due_at.isoformat(), {"cycle": _write_cycle(schedule.cycle)} if schedule.cycle else {}]


TRACK = StateCodec(
    TrackState,
    {
        "scope": {
            "trigger": _tuple("entry", StartTrigger),
            "interrupted": Key("interrupted"),
            "target": Key("!target"),
        },
        "ad_hoc": {"remaining": Key("remaining"), "done": Key("done")},
        "catch": {"caught_event": Key("caught"), "partly_armed": Key("kept")},
        "throw": {"thrown": Key("thrown"), "cancelling": Key("cancelling")},
        "loop": {name: Key(name) for name in ("visit", "total", "begun", "finished", "cancelled", "spilled")},
        "iteration": {"index": Key("index")},
        "series": {"first_steps": Key("steps")},
        "variables": {name: _tuple(name) for name in ("private", "unchanged", "corrected", "corrected_tracks")},
        "work": {"attempted": Key("worked"), "repeats": _tuple("repeats", JobIdentity)},
        "arrival": {"flow_id": Key("arrived_by")},
        "joins": {
            "waiting": Key("joins"),
            "resetting": Key("resetting"),
            "positions": Key("positions"),
            "check_queued": Key("rejoining"),
            "late": Key("!late"),
        },
        "outliving": {"outlives_parent": Key("outlives"), "children": Key("outliving")},
        "compensation": {
            "has_records": Key("undoable"),
            "inner": Key("inner"),
            "heir": Key("heir"),
            "owed": Key("owed", lambda stored: [*map(UndoFilter._make, stored)], lambda owed: [*map(list, owed)]),
            "throws": Key("throws"),
            "request": _tuple("undoing", UndoRequest),
            "before": Key("before"),
            "queued_in": Key("listed_in"),
            "taken": Key("undoes", _read_taken, _write_taken),
        },
        "cancellation": {"track": Key("!cancelled_by"), "clearing": Key("!clearing")},
        "listeners": {
            "running": Key("!listening"),
            "done": _tuple("!listened"),
            "assignments": _tuple("!assignments"),
            "has_caught": Key("!has_caught"),
            "assignee": Key("!assignee"),
            "users": _tuple("!users"),
            "groups": _tuple("!groups"),
        },
        "deferred": {"operations": Key("!deferred", _read_operations, lambda listed: [*map(Operation.store, listed)])},
    },
)

WAITER = StateCodec(
    WaiterState,
    {
        "job": {
            "attempt": Key("attempt"),
            "attempts": Key("attempts"),
            "uncounted": Key("uncounted"),
            "granted": Key("granted"),
            "excused": Key("excused"),
            "route": Key("route"),
            "running": Key("running"),
            "outdated": Key("outdated"),
            "error": Key("error"),
            "grace_until": _time("grace"),
            "repeats": _tuple("repeats", JobIdentity),
        },
        "cancelled_job": {"undo_record": _tuple("record", RecordPlace), "awaited_by": Key("awaited_by")},
        "timer": {
            "clone_id": Key("timer"),
            "cycle": Key("cycle", _read_cycle, _write_cycle),
            "planned": _time("planned"),
            "if_offered": Key("if_offered", _read_schedule, _write_schedule),
        },
        "subscription": {"suspended_at": _time("suspended_at")},
        "condition": {"holds": Key("holds")},
        "user_task": {
            "assignee": Key("assignee"),
            "form_key": Key("form_key"),
            "candidate_users": _tuple("candidate_users"),
            "candidate_groups": _tuple("candidate_groups"),
            "priority": Key("priority"),
            "form": Key("form"),
        },
    },
)
