"""Hooks: when they run, what they get, and what becomes of one that fails."""

from contextlib import suppress
from datetime import datetime

import pytest

from orchestrator import InvalidInput, NotFound
from orchestrator.models import hooks
from orchestrator.models.scheduling.wakeups import RunHook
from tests.behaviour.engine.observing import only
from tests.support.drawing import bpmn, call, chain, end, job, process, receive, row, start
from tests.support.manual_sandbox import Death, ManualSandbox, die

MODEL = bpmn(
    process("order", chain(start("s"), job("charge", retries=1), call("send", "parcel"), end("shipped"))),
    process("parcel", row()),
    process("waiting", row(receive("wait", "go"))),
)


def test_each_event_calls_its_hook_with_what_has_happened(box):
    calls = []
    box.deploy(MODEL)
    box.handlers["note"] = lambda **given: calls.append({name: each for name, each in given.items() if each})
    for event in ("incident_opened", "incident_opened", "message_expired"):
        box.add_hook(event, "note")
    box.add_hook("instance_ended", "note", process_id="order")

    box.start("order", instance_id="A", business_key="o-1")
    box.fail(only(box.waiters()).id, "declined")
    incident = only(box.incidents())
    box.skip(incident.id)
    box.send("late", key="k", ttl=60, message_id="m")
    box.advance(60)

    assert len({each.pop("call_id") for each in calls}) == 3
    assert datetime.fromisoformat([each.pop("at") for each in calls][-1]) == box.now
    order = {"attempt": 1, "instance_id": "A", "business_key": "o-1", "process_id": "order", "version": 1}
    stopped = {"incident_id": incident.id, "element_id": "charge", "code": "job_failed", "message": incident.message}
    assert calls == [
        {"event": "incident_opened", **order, **stopped},
        {"event": "instance_ended", **order, "state": "completed", "outcome": "shipped"},
        {"event": "message_expired", "attempt": 1, "message_id": "m", "name": "late", "key": "k"},
    ]
    assert [each.pending for each in box.hooks()] == [0, 0, 0]


def test_a_failing_hook_stops_nothing_else_and_is_tried_until_it_succeeds(lite):
    attempts, ended = [], []

    async def flaky(attempt, call_id):
        attempts.append((attempt, call_id))
        assert attempt == 3, "a secret"

    lite.deploy(MODEL)
    lite.handlers |= {"flaky": flaky, "steady": lambda state: ended.append(state)}
    for task in ("flaky", "steady"):
        lite.add_hook("instance_ended", task)
    lite.cancel(lite.start("waiting"))
    hook = lite.hooks()[0]
    assert (ended, hook.pending, hook.failing) == (["cancelled"], 1, 1)
    assert hook.error == "It raised AssertionError; see the worker's log."

    lite.prune(0)
    for seconds in (1, 1, 1, 3600):
        lite.advance(seconds)
    assert (attempts, lite.hooks()[0].pending) == ([(1, "1"), (2, "1"), (3, "1")], 0)


def test_a_call_waits_for_its_handler_and_goes_with_its_hook(lite):
    ran = []
    lite.deploy(MODEL)
    for task in ("kept", "removed"):
        lite.add_hook("instance_ended", task)
    lite.start("parcel")
    lite.remove_hook("instance_ended", "removed")
    lite.handlers |= {task: lambda task=task: ran.append(task) for task in ("kept", "removed")}
    lite.start("parcel")
    assert ran == ["kept", "kept"]


def test_a_call_is_stored_with_its_change_and_outlives_a_lost_task_and_a_dead_worker(database_url):
    with ManualSandbox(database_url) as stack:
        stack.deploy(MODEL)
        stack.add_hook("instance_ended", "note")
        instance = stack.started("waiting")
        with stack.before(hooks.Before.COMMIT, die), suppress(Death):
            stack.cancel(instance)
        assert only(stack.hooks()).pending == 0
        stack.cancel(instance)
        stack.beat()
        stack.take(RunHook)

        stack.handlers["note"] = die
        with pytest.raises(Death):
            stack.pass_time(10)
        ran = []
        stack.handlers["note"] = lambda attempt: ran.append(attempt)
        stack.pass_time(60)
        assert (ran, only(stack.hooks()).pending) == ([2], 0)


@pytest.mark.parametrize(
    ("ask", "error", "text"),
    [
        (lambda box: box.add_hook("ended", "note"), InvalidInput, "event must be one of incident_opened"),
        (lambda box: box.add_hook("instance_ended", "orchestrator.sweep"), InvalidInput, "one of your own"),
        (lambda box: box.add_hook("instance_ended", "note", process_id="none"), NotFound, "none"),
        (lambda box: box.add_hook("message_expired", "note", process_id="p"), InvalidInput, "Leave out process_id"),
        (lambda box: box.remove_hook("instance_ended", "note"), NotFound, "There is no hook"),
    ],
)
def test_a_hook_that_could_never_run_is_refused(sandboxes, ask, error, text):
    with pytest.raises(error, match=text):
        ask(sandboxes())
