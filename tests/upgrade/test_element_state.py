"""The typed state of tracks, waiters and undo records, and its stored form."""

import json
from dataclasses import fields
from datetime import UTC, datetime

import pytest

from orchestrator.engine.state.element_state import (
    Cycle,
    JobIdentity,
    Part,
    Schedule,
    StartTrigger,
    TrackState,
    WaiterState,
)
from orchestrator.models.instances.state_codec import TRACK, WAITER, read_undo, write_undo
from orchestrator.values import decode, encode

# Every key, in the shape that stores have. Element ids begin with "old".
UNDO = {
    "via": "old_trip",
    "handler": "old_handler",
    "start": "old_start",
    "inner": 4,
    "private": ["item"],
    "interrupted": True,
    "owed": True,
    "job": 5,
    "within": [6],
    "repeats": [7, 8],
}
OF_TRACK = {
    "entry": ["old_start", 0],
    "interrupted": True,
    "remaining": ["old_task"],
    "done": True,
    "caught": 0,
    "kept": True,
    "thrown": 1,
    "cancelling": True,
    "visit": 2,
    "total": 0,
    "begun": 3,
    "finished": 2,
    "cancelled": 1,
    "spilled": True,
    "index": 0,
    "steps": 0,
    "private": ["item"],
    "unchanged": ["order"],
    "worked": True,
    "repeats": [7, 8],
    "arrived_by": "old_flow",
    "joins": {"old_join": {"old_flow": [9]}},
    "resetting": {"old_join": ["old_flow"]},
    "positions": {"old_task": 2},
    "rejoining": True,
    "outlives": True,
    "outliving": 0,
    "corrected": ["amount"],
    "corrected_tracks": [3],
    "undoable": True,
    "!listening": "start",
    "!listened": ["start"],
    "!has_caught": True,
    "!assignments": ["clerk", ""],
    "!assignee": "clerk",
    "!users": ["clerk"],
    "!groups": ["accounting"],
    "inner": 4,
    "heir": 1,
    "owed": [["old_task", False, 12], [None, True, 13]],
    "throws": [10],
    "undoing": [[1, 4], "old_task", False],
    "before": 11,
    "listed_in": 1,
    "undoes": {"owner": 1, "position": 3, "notes": UNDO},
    "!target": "old_task",
    "!late": {"old_join": ["old_flow"]},
    "!cancelled_by": 14,
    "!clearing": True,
    "!deferred": [["enter", 3, ["old_flow"], 0]],
}
NOON = "2030-03-04T12:00:00+00:00"
OF_WAITER = {
    "attempt": 2,
    "attempts": 3,
    "uncounted": 1,
    "granted": 1,
    "excused": 2,
    "route": '{"queue":"slow"}',
    "running": True,
    "outdated": True,
    "error": "",
    "grace": NOON,
    "repeats": [7, 8],
    "record": [1, 3],
    "awaited_by": [10],
    "timer": "timer-1-2",
    "cycle": ["R/PT1H", NOON],
    "planned": NOON,
    "if_offered": [NOON, {"cycle": ["R/PT1H", NOON]}],
    "suspended_at": NOON,
    "holds": True,
    "assignee": "clerk",
    "form_key": "approval",
    "candidate_users": ["clerk"],
    "candidate_groups": ["sales"],
    "priority": 80,
    "form": 3,
}
STATES = pytest.mark.parametrize(("codec", "stored"), [(TRACK, OF_TRACK), (WAITER, OF_WAITER)], ids=["track", "waiter"])


@STATES
def test_stored_state_is_written_back_as_it_was(codec, stored):
    assert decode(encode(codec.write(codec.read(stored)))) == stored


@STATES
def test_every_field_has_a_stored_example_here(codec, stored):
    state = codec.read(stored)
    parts = {name: part.record_type() for name, part in vars(type(state)).items() if isinstance(part, Part)}
    unset = [
        (name, each.name)
        for name, empty in parts.items()
        for each in fields(empty)
        if getattr(getattr(state, name), each.name) == getattr(empty, each.name)
    ]
    assert parts
    assert unset == []


@STATES
def test_unknown_keys_are_written_back(codec, stored):
    assert codec.write(codec.read(stored | {"from_a_later_release": [1]})) == stored | {"from_a_later_release": [1]}


def test_an_undo_record_is_written_back_as_it_was_with_unknown_keys():
    undo = read_undo(UNDO | {"from_a_later_release": [1]})
    assert write_undo(undo) == UNDO | {"from_a_later_release": [1]}
    assert [each.name for each in fields(undo) if getattr(undo, each.name) == each.default] == []


def test_values_are_typed():
    noon = datetime(2030, 3, 4, 12, tzinfo=UTC)
    track, waiter = TRACK.read(OF_TRACK), WAITER.read(OF_WAITER)
    assert track.scope.trigger == StartTrigger(element_id="old_start", event=0)
    assert track.compensation.taken.undo.repeats == JobIdentity(waiter=7, tick=8)
    assert waiter.timer.if_offered == Schedule(noon, Cycle("R/PT1H", noon))


def test_the_nulls_that_older_releases_stored_are_defaults():
    assert TRACK.write(TRACK.read({"entry": ["start", None], "inner": None})) == {"entry": ["start", None]}
    assert WAITER.read({"assignee": None, "candidate_users": []}).user_task == WaiterState().user_task
    undo = {"via": "task", "handler": "undo"}
    assert write_undo(read_undo(undo | {"start": None, "inner": None, "job": None})) == undo


def test_reading_a_field_stores_nothing():
    state = TrackState()
    assert (state.loop.begun, state.joins.waiting, TRACK.write(state)) == (0, {}, {})


def test_renaming_reaches_every_element_id_and_nothing_else():
    state = TRACK.read(json.loads(json.dumps(OF_TRACK)))
    state.rename(lambda element_id: f"new_{element_id}")
    assert TRACK.write(state) == json.loads(json.dumps(OF_TRACK).replace('"old_', '"new_old_'))
