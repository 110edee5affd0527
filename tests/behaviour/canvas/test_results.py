"""Arguments and results pass as in Celery. tests/integration/workers/test_canvases.py compares with Celery itself."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from celery import chain, chord, group, signature

from orchestrator import InvalidInput, NotFound, StillActive, TaskFailed
from orchestrator.canvas import sleep, wait_for
from tests.behaviour.canvas.tasks import Order, add, arguments, describe, echo, named, next_order, note, unstorable
from tests.support import drawing as d

CANVASES = {
    "chain": (add.s("a", "b") | add.s("c") | add.s(b="d"), "abcd"),
    "immutable": (echo.s(1) | arguments.si(2, x=3), [[2], {"x": 3}]),
    "none is passed on": (echo.s(None) | arguments.s(), [[None], {}]),
    "an object is one argument": (echo.s({"a": 1}) | arguments.s(), [[{"a": 1}], {}]),
    "mixed group": (echo.s(1) | group(add.s(1), echo.s(), add.s(2), add.s(3) | add.s(4), add.s(5)), [2, 1, 3, 8, 6]),
    "lists in a mixed group": (
        group(echo.s([1]), echo.s([]), add.s([2], [[3]]), echo.s(None)),
        [[1], [], [2, [3]], None],
    ),
    "nested groups are flat": (group(group(echo.s(1), echo.s(2)), echo.s(3)) | echo.s(), [1, 2, 3]),
    "a chain of groups is not": (group(echo.s(n) | group(add.s(1), add.s(2)) for n in (0, 10)), [[1, 2], [11, 12]]),
    "a group of one in a chain": (echo.s(1) | group(add.s(1)) | echo.s(), 2),
    "a header of one": (chord([echo.s(1)], echo.s()), [1]),
    "an empty group": (group(), []),
    "an empty group in a chain": (chain([echo.s(1), group(), add.s(1)], priority=1), 2),
    "a group as body": (chord([echo.s(1), echo.s(2)], group(echo.s(), add.s([3]))), [[1, 2], [1, 2, 3]]),
    "partial arguments of a chord": (chord([add.s(1), add.s(2)], echo.s()).clone((10,)), [11, 12]),
    "map": (echo.s(0) | echo.map([[1], 2]) | echo.s(), [[1], 2]),
    "empty starmap": (add.starmap([]), []),
    "chunks": (add.chunks(zip(range(5), range(5), strict=True), 2), [[0, 2], [4, 6], [8]]),
    "chunks as a group": (add.chunks([(1, 1), (2, 2), (3, 3)], 2).group() | echo.s(), [[2, 4], [6]]),
    "by name": (signature("shop.add", (1, 2)), 3),
    "as JSON": ({"task": "shop.add", "args": [1, 2]}, 3),
    "pydantic": (echo.s(2) | next_order.s(Order(number=1)), {"number": 3}),
}


@pytest.mark.parametrize(("canvas", "expected"), CANVASES.values(), ids=CANVASES)
def test_a_canvas_gives_what_it_gives_in_celery(sandbox, canvas, expected):
    run = sandbox.run(canvas)
    assert sandbox.result(run) == expected
    assert sandbox.instance(run).state == "completed"


def test_values_keep_their_types_through_every_kind_of_step(box):
    values = [1.0, -0.0, 1e22, 0.1, 1.2345678901234567e-300, float("inf"), float("nan"), 10**60 + 1, True, "\0\ud800=x"]
    values += [Decimal("1.50"), datetime(2030, 1, 2, 3, tzinfo=UTC), date(2030, 1, 2), time(3), UUID(int=7), b"\xff"]
    members = [echo.si(values) | echo.s(), echo.si(values) | echo.s(), echo.s()]
    run = box.run(echo.s(values) | sleep(0) | group(members) | echo.s())
    assert repr(box.result(run)) == repr([values] * 3)
    assert box.result(box.run(echo.s({1: (2, 3)}))) == {"1": [2, 3]}


def test_map_calls_its_items_in_order(sandbox):
    sandbox.run(add.starmap((n, n) for n in range(20)))
    assert named("add") == [(n, n) for n in range(20)]


def test_a_callback_gets_the_result_and_holds_nothing_up(box):
    slow = wait_for("never") | note.s("late")
    header = [echo.s(n).set(link=[note.s("member"), sleep("P1D") | note.s("slow")]) for n in (1, 2)]
    run = box.run((chord(header, echo.s()) | add.s([3])).set(link=[note.s("whole"), slow]))
    assert box.result(run) == [1, 2, 3]
    assert named("note") == [(1, "member"), (2, "member"), ([1, 2, 3], "whole")]
    box.advance("P1D")
    box.send("never", instance_id=run)
    assert named("note")[3:] == [(1, "slow"), (2, "slow"), ([1, 2, 3], "late")]
    assert box.instance(run).state == "completed"


def test_a_task_sees_its_headers_and_stamps(sandbox):
    stamped = describe.s().set(headers={"tenant": "a"})
    stamped.stamp(team="b")
    run = sandbox.run(stamped)
    assert sandbox.result(run) == [True, run, {"tenant": "a"}, {"team": "b"}]


def test_a_plain_function_or_a_client_can_stand_in_for_a_task(sandbox):
    sandbox.handlers["shop.add"] = lambda a, b: a * b
    run = sandbox.run(add.s(3, 4) | signature("elsewhere") | arguments.s())
    [job] = sandbox.waiters(run)
    assert (job.name, job.variables["add_result"]) == ("elsewhere", 12)
    with pytest.raises(StillActive, match="job waiter at elsewhere"):
        sandbox.result(run)
    sandbox.complete(job.id, {"by": "hand"})
    assert sandbox.result(run) == [[{"by": "hand"}], {}]


def test_a_result_that_cannot_be_stored_stops_the_track(sandbox):
    with pytest.raises(TaskFailed, match="set is not JSON serializable") as failure:
        sandbox.result(sandbox.run(unstorable.s() | note.s()))
    assert failure.value.incident.code == "bad_result"


def test_the_result_of_a_drawn_process_is_its_variables(sandbox):
    sandbox.deploy(d.bpmn(d.process("plain", d.row(d.receive("wait", "go")))))
    done, cancelled = (sandbox.start("plain", {"result": n}) for n in (0.5, 2))
    sandbox.send("go", instance_id=done)
    sandbox.cancel(cancelled)
    assert sandbox.result(done) == {"result": 0.5}
    with pytest.raises(TaskFailed, match="was cancelled"):
        sandbox.result(cancelled)
    with pytest.raises(NotFound):
        sandbox.result("nobody")


def looping():
    step = echo.s(1)
    step.link(step)
    return step


@pytest.mark.parametrize(
    ("canvas", "named_cause"),
    [
        (echo.s(1).set(task_id="mine"), '"task_id" of shop.echo'),
        ((echo.s(1) | echo.s()).set(task_id="mine"), '"task_id" of celery.chain'),
        (echo.s(1) | echo.s().set(serializer="pickle"), '"serializer"'),
        (group(echo.s(1), echo.s(2).set(shadow="other")), '"shadow"'),
        (echo.s(1).on_error(note.s().set(qeue="typo")), '"qeue" of shop.note'),
        (echo.s(1).set(priority="high"), '"priority"'),
        (echo.s(1).set(countdown="soon"), '"countdown"'),
        (echo.s(1).set(eta=5), '"eta"'),
        (echo.s(1).set(expires="never"), '"expires"'),
        (echo.s(1).set(time_limit=-1), '"time_limit"'),
        (echo.s(object()), "argument of shop.echo"),
        (echo.s("x" * 5_000_000), "MAX_PAYLOAD_BYTES"),
        (signature("celery.accumulate"), "celery.accumulate"),
        (signature("a\0b"), "control character"),
        (chord([echo.s(1)]), "needs its body"),
        (chain(), "at least one task"),
        (add.starmap([1]), "argument lists"),
        (add.chunks([(1, 2)], 0), "whole number"),
        (echo, r"task\.s\(\)"),
        ([echo.s(1)], "not of list"),
        (sleep("3 days"), "duration of sleep"),
        (wait_for("paid", timeout=-1), "timeout of wait_for"),
        (wait_for("paid", key=[1]), "key of wait_for"),
        (looping(), "contains itself"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_kept_is_refused_by_name(sandbox, canvas, named_cause):
    with pytest.raises(InvalidInput, match=named_cause):
        sandbox.run(canvas)
    assert not [*sandbox.processes(), *sandbox.instances()]


def test_celery_refuses_to_send_a_wait():
    with pytest.raises(InvalidInput, match=r"client\.run"):
        sleep(1).clone().delay()
