"""Messages, sleeps, countdowns and expiry."""

from datetime import timedelta

import pytest
from celery import group

from orchestrator import StillActive, TaskFailed
from orchestrator.canvas import sleep, wait_for
from tests.behaviour.canvas.tasks import add, alert, arguments, become, echo, named, perishable
from tests.conftest import NOW


def test_a_wait_passes_on_the_previous_result_whatever_the_payload_holds(box):
    hiding = {"echo_result": 0, "result": 0, "add_call": {}}
    middle = box.run(echo.s(1) | wait_for("paid", key=1) | add.s(1))
    last = box.run(echo.s(1) | wait_for("paid", key=2))
    with pytest.raises(StillActive):
        box.result(last)
    box.send_many([{"name": "paid", "key": key, "payload": hiding} for key in (1, 2)])
    assert [box.result(middle), box.result(last)] == [2, 1]


def test_a_wait_at_the_start_passes_nothing_on(sandbox):
    sandbox.send("go", business_key="early")
    assert sandbox.result(sandbox.run(wait_for("go") | sleep(0) | arguments.s(), business_key="early")) == [[], {}]


def test_each_member_of_a_group_waits_for_its_own_message(box):
    run = box.run(group(wait_for("packed", key=key, payload=True) for key in "abc") | echo.s())
    for key in "cab":
        box.send("packed", {"item": key, "weight": 0.5}, key=key)
    assert box.result(run) == [{"item": key, "weight": 0.5} for key in "abc"]


def test_a_timeout_fails_like_a_task_and_a_retry_waits_again(box):
    run = box.run((echo.s(1) | wait_for("paid", key=1, timeout="P3D") | add.s(1)).on_error(alert.s()))
    for failures in (1, 2):
        box.advance(timedelta(days=3, seconds=-1))
        assert not list(box.incidents())
        box.advance(1)
        with pytest.raises(TaskFailed, match=r"paid.*timeout") as failure:
            box.result(run)
        assert [type(error) for _, error, _ in named("alert")] == [TimeoutError] * failures
        assert not list(box.waiters())
        if failures == 2:
            box.send("paid", key=1)
        box.retry(failure.value.incident.id)
    assert box.result(run) == 2


@pytest.mark.parametrize(
    ("canvas", "seconds"),
    [
        (sleep(timedelta(days=40, microseconds=500_000)) | add.si(1, 1), 40 * 86400 + 0.5),
        (add.s(1, 1).set(countdown=90), 90),
        (add.s(1, 1).set(eta=NOW + timedelta(days=31)), 31 * 86400),
        (add.s(1, 1).set(eta=NOW.replace(tzinfo=None) + timedelta(hours=1)), 3600),
        ((echo.s(1) | add.s(1)).set(countdown=5), 5),
        ((group(add.s(1, 1)) | echo.s()).set(countdown=5), 5),
    ],
)
def test_a_delay_is_a_timer(sandbox, canvas, seconds):
    run = sandbox.run(canvas)
    sandbox.advance(seconds - 0.25)
    assert not named("add")
    sandbox.advance(0.25)
    assert sandbox.instance(run).state == "completed"


def test_the_members_of_a_skewed_group_begin_one_by_one(sandbox):
    sandbox.run(group([add.s(n, 0) for n in range(3)]).skew(start=10, stop=30, step=10))
    for count in (1, 2, 3):
        sandbox.advance(10)
        assert len(named("add")) == count


@pytest.mark.parametrize(
    "canvas",
    [
        perishable.s(),
        echo.s("fresh").set(expires=60),
        echo.s("fresh").set(expires=NOW + timedelta(seconds=60)),
        echo.s("fresh").set(countdown=30, expires=60),
    ],
)
@pytest.mark.parametrize("outage", [59, 61])
def test_a_task_that_begins_too_late_expires_until_an_operator_retries_it(sandbox, canvas, outage):
    with sandbox.outage():
        run = sandbox.run(canvas)
        sandbox.advance(outage)
    if outage > 60:
        with pytest.raises(TaskFailed, match="expired") as failure:
            sandbox.result(run)
        sandbox.retry(failure.value.incident.id)
    assert sandbox.result(run) == "fresh"


@pytest.mark.parametrize("wrap", [lambda wait: wait, become.s], ids=["plain", "replacement"])
def test_a_message_that_came_in_time_wins_however_late_the_workers_are(box, like_workers, wrap):
    run = box.run(wrap(wait_for("paid", key=1, timeout=60, payload=True)))
    with box.outage():
        box.advance(59)
        box.send("paid", {"in": "time"}, key=1)
        box.advance(60)
    assert box.result(run) == {"in": "time"}
