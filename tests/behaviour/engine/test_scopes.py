"""Errors, escalations, termination, conditions and calls: what crosses the borders of scopes."""

import pytest

from orchestrator import BpmnError, InvalidInput
from tests.behaviour.engine.observing import faults, finish, only, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    end,
    for_each,
    handler,
    job,
    node,
    on,
    process,
    receive,
    row,
    scope,
    script,
    side_by_side,
    start,
    task,
    throw,
    timer,
    when,
    xml,
)


def failing(code="boom"):
    return chain(start("in"), end("fail", on("error", code), inputs={"why": '="because"'}))


def test_an_error_goes_to_the_nearest_catch_and_its_own_code_beats_any(box):
    inner = scope("inner", failing())
    near = boundary("other", "inner", on("error", "other"))
    far = boundary("any", "outer", on("error")), boundary("exact", "outer", on("error", "boom"))
    order = run(box, row(scope("outer", row(inner), near)), far)
    assert passed(box, order, "other", "any", "exact") == ["exact"]
    assert variables(box, order) == {"why": "because"}


def test_an_event_sub_process_catches_before_the_border_but_not_its_own_error(lite):
    again = handler("h", chain(start("inside", on("error")), end("again", on("error", "boom"))))
    order = run(lite, row(scope("s", failing(), again)), boundary("outside", "s", on("error")))
    assert passed(lite, order, "inside", "outside") == ["inside", "outside"]


def test_a_scope_whose_event_sub_process_has_handled_an_error_goes_on_normally(lite):
    order = run(lite, row(scope("s", failing(), handler("h", chain(start("c", on("error")), end()))), task("after")))
    assert passed(lite, order, "h", "s", "after") == ["h", "s", "after"]


def test_an_uncaught_error_stops_only_its_track_and_a_retried_job_runs_anew(lite):
    def work(ready=False):
        if not ready:
            raise BpmnError("boom")

    lite.handlers["work"] = work
    order = run(lite, side_by_side(job("work"), job("other")))
    assert (faults(lite), waiting(lite)) == ([("work", "uncaught_error")], ["other"])
    finish(lite, "other", ready=True)
    lite.retry(only(lite.incidents()).id)
    assert state(lite, order) == "completed"


@pytest.mark.parametrize("interrupts", [True, False])
@pytest.mark.parametrize("where", ["boundary", "event sub-process", "caller"])
def test_an_escalation_lets_its_thrower_go_on_unless_the_catch_interrupts(lite, where, interrupts):
    late = on("escalation", "late")
    body = row(throw("t", late), job("rest"))
    inside = handler("h", chain(start("b", late, isInterrupting=interrupts), job("react")))
    border = chain(boundary("b", "s", late, interrupts=interrupts), job("react"))
    models = {
        "boundary": [row(scope("s", body)), border],
        "event sub-process": [row(scope("s", body, inside))],
        "caller": [row(call("s", "child")), border],
    }
    run(lite, models[where], roots=[process("child", body)])
    assert sorted(waiting(lite)) == (["react"] if interrupts else ["react", "rest"])


def test_an_escalation_that_nothing_catches_is_no_fault(lite):
    assert state(lite, run(lite, chain(start("s"), end("e", on("escalation", "late"))))) == "completed"


def test_terminate_ends_its_own_scope_and_no_more(lite):
    inside = side_by_side(job("doomed"), call("c", "child"), [job("trigger"), end("e", on("terminate"))])
    order = run(
        lite,
        side_by_side([scope("s", inside), job("after")], job("outside")),
        roots=[process("child", row(job("far")))],
    )
    finish(lite, "trigger")
    assert waiting(lite) == ["outside", "after"]
    assert [each.state for each in lite.instances()] == ["active", "cancelled"]
    lite.cancel(order)


def test_an_interrupting_event_sub_process_runs_once_and_leaves_the_border_armed(lite):
    handlers = [handler(f"h{name}", chain(start(name, on("message", name)), job(f"on_{name}"))) for name in "ab"]
    run(lite, row(scope("s", row(job("work")), handlers)), boundary("late", "s", timer("PT1M")))
    lite.send("a")
    assert waiting(lite) == ["late", "on_a"]


def test_a_scope_waits_for_its_handlers(lite):
    order = run(
        lite, row(job("work")), handler("h", chain(start("m", on("message", "go"), isInterrupting=False), job("react")))
    )
    lite.send("go")
    finish(lite, "work")
    assert state(lite, order) == "active"
    finish(lite, "react")
    assert state(lite, order) == "completed"


def test_a_boundary_path_that_leads_back_to_its_activity_nests_no_deeper(sandboxes):
    box = sandboxes()
    model = (
        row(job("j")),
        chain(boundary("again", "j", on("message", "go"), interrupts=False), receive("r", "next"), "j"),
    )
    order = run(box, *model)
    for n in range(3):
        box.send("go", {"n": n})
        finish(box, "j")
        box.send("next")
    assert only(box.waiters(kind="job")).variables == {"n": 2}
    finish(box, "j")
    assert state(box, order) == "completed"


# Conditions


@pytest.mark.parametrize(
    "activity",
    [task("a"), script("a", "x", "=1"), scope("a", row(task("t"))), scope("a")],
    ids=["task", "script", "scope", "empty scope"],
)
@pytest.mark.parametrize(("interrupts", "expected"), [(True, ["b"]), (False, ["a", "b"])])
def test_a_boundary_condition_that_holds_on_arming_fires_even_if_the_activity_never_waits(
    lite, activity, interrupts, expected
):
    order = run(lite, row(activity), boundary("b", "a", when("=ready"), interrupts=interrupts), ready=True)
    assert sorted(passed(lite, order, "a", "b")) == expected


@pytest.mark.parametrize(("interrupts", "expected"), [(True, ["h"]), (False, ["h", "t"])])
def test_a_conditional_event_sub_process_starts_at_once_if_it_holds(lite, interrupts, expected):
    order = run(
        lite,
        row(task("t")),
        handler("h", chain(start("c", when("=ready"), isInterrupting=interrupts), end())),
        ready=True,
    )
    assert (sorted(passed(lite, order, "h", "t")), state(lite, order)) == (expected, "completed")


def test_a_condition_fires_each_time_that_it_turns_true(box):
    order = run(box, row(job("j")), boundary("b", "j", when("=n > 1"), interrupts=False))
    for n in (2, 3, 0, 5):
        box.set_variables(order, {"n": n})
    assert passed(box, order, "b") == ["b", "b"]


def test_conditions_that_are_all_needed_must_turn_true_anew(lite):
    order = run(
        lite,
        row(job("j")),
        boundary("b", "j", when("=x"), when("=y"), interrupts=False, parallelMultiple=True),
        x=True,
        y=True,
    )
    assert passed(lite, order, "b") == ["b"]
    for value in (False, True):
        lite.set_variables(order, {"x": value, "y": value})
    assert passed(lite, order, "b") == ["b", "b"]


def test_a_condition_in_an_iteration_sees_its_own_and_outer_changes(lite):
    each = scope("each", side_by_side(job("j"), catch("c", when("=ready or everyone"))), for_each("i", "=[1, 2, 3]"))
    order = run(lite, row(each), ready=False, everyone=False)
    finish(lite, "j", ready=True)
    assert waiting(lite, kind="condition") == ["c"] * 2
    lite.set_variables(order, {"everyone": True})
    assert waiting(lite, kind="condition") == []


def test_a_condition_that_is_no_boolean_is_one_incident_and_still_listens(lite):
    order = run(lite, row(catch("c", when("=flag"))), flag=1)
    lite.set_variables(order, {"flag": 2})
    assert faults(lite) == [("c", "expression_failed")]
    lite.set_variables(order, {"flag": True})
    assert (faults(lite), state(lite, order)) == ([], "completed")


# Calls

CHILD = process("child", row(job("work")))


def test_a_called_process_gets_the_variables_of_its_iteration_and_returns_its_own(box):
    order = run(
        box, row(call("c", "child", for_each("item", "=[1, 2]", output=("all", "=r")))), roots=[CHILD], shared=0
    )
    first, second = box.waiters()
    assert second.variables == {"shared": 0, "item": 2, "loopCounter": 2, "r": None}
    box.complete(second.id, {"r": "two"})
    box.complete(first.id, {"r": "one", "extra": 1})
    assert variables(box, order) == {"shared": 0, "extra": 1, "all": ["one", "two"]}


def test_propagation_can_be_switched_off_both_ways(lite):
    called = xml(
        "zeebe:calledElement", processId="child", propagateAllParentVariables=False, propagateAllChildVariables=False
    )
    order = run(
        lite, row(node("callActivity", "c", extensions=[called], inputs={"given": "=own"})), roots=[CHILD], own=1
    )
    assert only(lite.waiters()).variables == {"given": 1}
    finish(lite, "work", result=2)
    assert variables(lite, order) == {"own": 1}


@pytest.mark.parametrize(("binding", "version"), [("latest", 2), ("deployment", 1)])
def test_a_call_takes_the_version_that_it_is_bound_to(lite, binding, version):
    called = xml("zeebe:calledElement", processId="child", bindingType=binding)
    run(lite, row(job("first"), node("callActivity", "c", extensions=[called])), roots=[CHILD])
    lite.deploy(bpmn(process("child", row(job("newer")))))
    finish(lite, "first")
    assert only(lite.instances(process_id="child")).version == version


def test_a_call_to_an_unknown_process_is_retried_after_its_deployment(lite):
    run(lite, row(call("c", "child")))
    assert faults(lite) == [("c", "unknown_process")]
    lite.deploy(bpmn(CHILD))
    lite.retry(only(lite.incidents()).id)
    assert waiting(lite) == ["work"]


def test_an_error_climbs_through_callers_and_cancels_them(box):
    middle = process("middle", row(call("down", "child", for_each("i", "=[1, 2]"))))
    order = run(box, row(call("c", "middle")), boundary("b", "c", on("error", "boom")), roots=[middle, CHILD])
    box.throw(next(box.waiters()).id, "boom")
    assert passed(box, order, "b") == ["b"]
    assert [each.state for each in box.instances()] == ["completed"] + ["cancelled"] * 3


def test_a_called_instance_is_cancelled_only_with_its_tree(lite):
    order = run(lite, row(call("c", "child")), roots=[CHILD])
    with pytest.raises(InvalidInput, match=order):
        lite.cancel(only(lite.instances(process_id="child")).id)
    lite.cancel(order)
    assert [each.state for each in lite.instances()] == ["cancelled"] * 2
