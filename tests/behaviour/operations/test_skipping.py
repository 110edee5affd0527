"""Any wait, and any incident, can be ended as if it had completed."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput, NotFound
from tests.behaviour.engine.observing import faults, finish, only, passed, run, state, variables, waiting
from tests.conftest import NOW
from tests.support.drawing import (
    boundary,
    call,
    catch,
    chain,
    end,
    for_each,
    gateway,
    handler,
    job,
    link,
    message,
    node,
    on,
    receive,
    row,
    scope,
    script,
    start,
    throw,
    timer,
    when,
)

BROKEN = "=assert(null, false)"


def skip(box, element_id, **values):
    box.skip(next(box.waiters(element_id=element_id)).id, values)


def skip_incident(box, **values):
    box.skip(only(box.incidents()).id, values)


@pytest.mark.parametrize(
    ("kind", "wait"),
    [
        ("message", receive("wait", "paid")),
        ("signal", catch("wait", on("signal", "go"))),
        ("timer", catch("wait", timer("P1D"))),
        ("condition", catch("wait", when("=ready"))),
        ("job", job("wait")),
        ("user_task", node("userTask", "wait")),
    ],
)
def test_every_kind_of_wait_completes_with_the_variables(lite, kind, wait):
    instance = run(lite, row(wait))
    waiter = only(lite.waiters())
    lite.skip(waiter.id, {"by": "hand"})
    assert (state(lite, instance), variables(lite, instance)) == ("completed", {"by": "hand"})
    events = [(each.event, each.detail) for each in lite.history(instance) if each.element_id == "wait"]
    assert events == [("started", None), ("skipped", kind), ("completed", None)]
    with pytest.raises(NotFound, match="no open waiter or incident"):
        lite.skip(waiter.id)


def test_a_boundary_event_fires_and_a_cycle_uses_up_one_occurrence(box):
    remind = chain(boundary("remind", "wait", timer("R2/P1D", "Cycle"), interrupts=False), job("mail"), end())
    run(box, row(receive("wait", "paid")), remind)
    skip(box, "remind")
    assert only(box.waiters(kind="timer")).due_at == NOW + timedelta(days=2)
    skip(box, "remind")
    assert waiting(box) == ["wait", "mail", "mail"]


@pytest.mark.parametrize("kind", ["parallel", "inclusive"])
def test_a_join_goes_on_and_absorbs_the_late_token(lite, kind):
    fork = chain(start("begin"), gateway(kind, "fork"), job("a"), gateway(kind, "join"), job("after"), end())
    instance = run(lite, fork, chain("fork", job("b"), "join"))
    finish(lite, "a")
    skip(lite, "join")
    assert waiting(lite) == ["b", "after"]
    finish(lite, "b")
    finish(lite, "after")
    assert (state(lite, instance), passed(lite, instance, "after")) == ("completed", ["after"])


@pytest.mark.parametrize(
    "step",
    [
        script("step", "x", BROKEN),
        job("step", inputs={"x": BROKEN}),
        job("step", for_each("item", "=1")),
        receive("step", "keyed"),
        call("step", "missing"),
        scope("step", row(job("inner")), inputs={"x": BROKEN}),
        throw("step", on("message", "out"), inputs={"x": BROKEN}),
        node("task", "step", outputs={"x": BROKEN}),
    ],
    ids=["script", "input", "collection", "key", "call", "scope", "throw", "output"],
)
def test_an_element_that_has_failed_completes_with_the_variables(lite, step):
    instance = run(lite, row(step), roots=message("keyed", "=missing"))
    skip_incident(lite, x=1)
    assert (state(lite, instance), variables(lite, instance)) == ("completed", {"x": 1})


def test_a_failed_job_gets_its_result_through_its_mappings(box):
    instance = run(box, row(job("work", retries=1, outputs={"total": "=net * 2"})))
    box.fail(only(box.waiters()).id, "down")
    skip_incident(box, net=2)
    assert (state(box, instance), variables(box, instance)) == ("completed", {"total": 4})


def test_an_activity_goes_on_without_each_event_that_cannot_be_armed(lite):
    guards = [chain(boundary(id, "work", timer(text)), end()) for id, text in (("a", "=x"), ("b", "P1D"), ("c", "=x"))]
    run(lite, row(job("work")), guards)
    skip_incident(lite)
    assert (waiting(lite), faults(lite)) == (["b", "work"], [("c", "expression_failed")])
    skip_incident(lite)
    assert (waiting(lite), faults(lite)) == (["b", "work"], [])


def test_a_process_goes_on_without_an_event_sub_process_that_cannot_be_armed(lite):
    run(lite, row(job("work")), handler("late", chain(start("due", timer("=x")), end())))
    skip_incident(lite)
    assert waiting(lite) == ["work"]


def test_a_gateway_needs_variables_that_decide_it(box):
    choice = [chain(start("begin"), gateway("exclusive", "which")), job("a"), job("b")]
    instance = run(box, choice, link("which", "a", "=n = 1"), link("which", "b", "=n = 2"), n=0)
    with pytest.raises(InvalidInput, match='move it to one of "a", "b"'):
        skip_incident(box, n=3)
    assert variables(box, instance) == {"n": 0}
    skip_incident(box, n=2)
    assert waiting(box) == ["b"]


def test_an_iteration_whose_output_fails_counts_without_one(lite):
    each = for_each("item", "=items", output=("results", "=assert(item, item != 2)"))
    instance = run(lite, row(node("task", "each", each)), items=[1, 2, 3])
    skip_incident(lite)
    assert variables(lite, instance)["results"] == [1, None, 3]


def test_in_a_suspended_instance_the_track_goes_no_further(lite):
    instance = run(lite, row(receive("wait", "paid"), job("ship")))
    lite.suspend(instance)
    skip(lite, "wait")
    assert waiting(lite) == []
    lite.resume(instance)
    assert waiting(lite) == ["ship"]


def test_a_wait_that_has_failed_at_its_timeout_completes(lite):
    instance = run(lite, row(receive("wait", "paid")), boundary("late", "wait", timer("P1D"), orch__failsActivity=True))
    lite.advance("P1D")
    skip_incident(lite, x=1)
    assert (state(lite, instance), variables(lite, instance)) == ("completed", {"x": 1})
