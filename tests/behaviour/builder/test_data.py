"""What goes into a step and what comes out: constants, `outputs`, `into`, `undo` and failures."""

from datetime import date
from decimal import Decimal

import pytest

from orchestrator import BpmnError
from orchestrator.builder import Process, constant
from tests.behaviour.builder.running import down, record, start
from tests.behaviour.engine.observing import faults, finish, only, state, variables, waiting

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GIVEN = {"total": 20, "by": "card"}


def handled(handler, p):
    with handler:
        p.assign("total", "total")


STEPS = {
    "job": lambda p, **kept: p.job("work", **kept),
    "receive": lambda p, **kept: p.receive("go", **kept),
    "user task": lambda p, **kept: p.user_task("Review", **kept),
    "call": lambda p, **kept: p.call("other", **kept),
    "message for a step": lambda p, **kept: handled(p.receive("never").on_message("go", **kept), p),
    "message beside a step": lambda p, **kept: handled(p.receive("never").on_message("go", interrupt=False, **kept), p),
    "message for the process": lambda p, **kept: (p.receive("never"), handled(p.on_message("go", **kept), p)),
    "error": lambda p, **kept: handled(p.job("refuse").on_error(**kept), p),
}


def answer(box, p):
    """Run the process, give its one step the payload or result, and return the instance."""

    def refuse():
        raise BpmnError("no", variables=GIVEN)

    other = Process("other")
    other.job("work")
    box.deploy(other.to_bpmn())
    box.handlers |= {"work": lambda: GIVEN, "refuse": refuse}
    id = start(box, p, total=2000, number="A")
    box.send("go", GIVEN)
    for task in box.waiters(kind="user_task"):
        box.complete(task.id, GIVEN)
    return id


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("kept", "new"), [({"outputs": {}}, {}), ({"into": "got"}, {"got": GIVEN})])
def test_a_result_is_dropped_or_kept_under_one_name(p, sandbox, step, kept, new):
    STEPS[step](p, **kept)
    assert variables(sandbox, answer(sandbox, p)) == {"total": 2000, "number": "A"} | new


@pytest.mark.parametrize("step", ["job", "receive", "user task", "call"])
def test_any_step_can_be_undone_with_what_it_got(p, sandbox, step):
    STEPS[step](p, into="got", undo="refund")
    p.compensate()
    answer(sandbox, p)
    assert only(sandbox.waiters(name="refund")).variables["got"] == GIVEN


def test_a_message_that_never_came_is_not_undone(p, sandbox):
    with p.receive("paid", undo="refund").timeout("P1D"):
        p.compensate()
    id = start(sandbox, p)
    sandbox.advance("P1D")
    assert state(sandbox, id) == "completed"


@pytest.mark.parametrize("result", [[1, 2], "text", None, {}])
def test_into_takes_whatever_a_task_returns(p, sandbox, result):
    p.job("work", into="got")
    sandbox.handlers["work"] = lambda: result
    assert variables(sandbox, start(sandbox, p)) == {"got": result}


def test_into_stays_in_its_parallel_iteration(p, lite):
    with p.for_each("item", "[1, 2]", collect="got.n", into="all"):
        p.receive("go", key="item", into="got")
        p.receive("on", key="item")
    id = start(lite, p, got=None)
    for name in ("go", "on"):
        lite.send(name, {"n": 1}, key=1)
        lite.send(name, {"n": 2}, key=2)
    assert variables(lite, id)["all"] == [1, 2]


def test_assign_sets_one_field_of_an_object(p, sandbox):
    p.assign("order.status", "value")
    id = start(sandbox, p, order={"status": "new", "total": 5}, value="paid")
    assert variables(sandbox, id) == {"order": {"status": "paid", "total": 5}, "value": "paid"}


def test_a_constant_arrives_as_it_was_written(p, sandbox):
    value = ["shipped", "", " =a\n\t", 'a "b" \\n \\', "${x}", "注文", -1.5, 10**30, True, None, {"a b": {"if": []}}]
    p.assign("due", constant([date(2031, 1, 2), Decimal("1e-9")]))
    p.job("work", inputs={f"v{n}": constant(each) for n, each in enumerate(value)})
    start(sandbox, p)
    expected = {f"v{n}": each for n, each in enumerate(value)} | {"due": ["2031-01-02", 1e-9]}
    assert only(sandbox.waiters()).variables == expected


@pytest.mark.parametrize("words", ["shipped", "on hold", "en-GB", "shop.example"])
@pytest.mark.parametrize("how", ["job", "call", "assign"])
def test_text_that_names_no_variable_is_an_incident_that_says_what_to_write(p, sandbox, how, words):
    if how == "assign":
        p.assign("status", words)
    else:
        getattr(p, how)("work", inputs={"status": words})
    start(sandbox, p)
    assert waiting(sandbox) == []
    assert f'write constant("{words}")' in only(sandbox.incidents()).message


def test_a_missing_input_can_be_set_and_retried(p, sandbox):
    p.job("work", inputs={"to": "address"})
    sandbox.set_variables(start(sandbox, p), {"address": None})
    sandbox.retry(only(sandbox.incidents()).id)
    assert only(sandbox.waiters()).variables == {"address": None, "to": None}


def test_an_input_that_cannot_be_text_may_be_missing(p, sandbox):
    inputs = {"a": "=coupon", "coupon": "coupon", "b": "order.note", "c": "if x = null then null else x"}
    p.job("work", inputs=inputs)
    start(sandbox, p, order={})
    assert only(sandbox.waiters()).variables == {"order": {}} | dict.fromkeys(inputs)


def test_on_failure_takes_a_job_once_its_attempts_are_used_up(p, box):
    charge = p.job("charge", attempts=2)
    with charge.on_error():
        p.job("b")
    with charge.on_failure(into="failure"):
        p.job("a")
    p.job("c")
    box.handlers["charge"] = down
    ran, id = record(box, "abc"), start(box, p)
    assert ran == []
    box.advance("PT1M")
    assert (ran, faults(box)) == (["a", "c"], [])
    assert variables(box, id) == {
        "failure": {"job": "charge", "element_id": "charge", "message": "ConnectionError: down"}
    }


def test_on_error_takes_no_failure_and_on_failure_no_error(p, sandbox):
    with p.parallel():
        with p.job("charge", attempts=1).on_error():
            p.job("a")
        with p.job("label").on_failure():
            p.job("a")
    sandbox.handlers["charge"] = down
    start(sandbox, p)
    sandbox.throw(only(sandbox.waiters()).id, "no")
    assert faults(sandbox) == [("charge", "job_failed"), ("label", "uncaught_error")]


def test_a_failure_climbs_out_of_blocks_and_calls(p, lite):
    other = Process("other")
    other.job("charge", attempts=1)
    lite.deploy(other.to_bpmn())
    p.job("a", undo="b")
    with p.block("Pay"):
        p.call("other")
    with p.on_failure():
        p.compensate()
    lite.handlers["charge"] = down
    ran, id = record(lite, "ab"), start(lite, p)
    assert (ran, state(lite, id), variables(lite, id)) == (["a", "b"], "completed", {})


def test_an_undo_that_fails_stays_an_incident(p, lite):
    p.job("a", undo="release")
    p.compensate()
    with p.on_failure():
        p.job("b")
    ran, id = record(lite, "ab"), start(lite, p)
    for _ in range(3):
        lite.fail(only(lite.waiters()).id, "down")
    assert (ran, faults(lite)) == (["a"], [("release", "job_failed")])
    lite.retry(only(lite.incidents()).id)
    finish(lite, "release")
    assert state(lite, id) == "completed"
