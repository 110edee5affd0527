"""What a running model meets at its limits: an incident that names the setting."""

import pytest

from tests.behaviour.engine.observing import faults, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    call,
    catch,
    chain,
    compensate,
    end,
    for_each,
    gateway,
    job,
    message,
    on,
    process,
    receive,
    row,
    scope,
    script,
    start,
    task,
    throw,
    timer,
    undone_by,
    when,
    xml,
)


def forever(*steps):
    return chain(start("s"), gateway("exclusive", "again"), *steps, "again")


def stopped_by(box, code, setting):
    incident = next(box.incidents())
    return incident.code == code and f"ORCHESTRATOR_{setting}" in incident.message


RUNAWAYS = {
    "cycle": forever(task("t")),
    "standard loop": row(task("t", xml("standardLoopCharacteristics", xml("loopCondition", "=true")))),
    "through a scope": forever(scope("inner", row(task("t")))),
    "through a fan-out": forever(task("t", for_each("i", "=[1, 2]", sequential=True))),
    "through a call": forever(call("c", "child")),
    "through a signal": forever(throw("t", on("signal", "s"))),
    "through a condition": forever(catch("c", when("=true"))),
    "through a boundary condition": [row(task("t")), chain(boundary("b", "t", when("=true")), "t")],
    "through an error": [
        row(scope("x", chain(start("in"), end("e", on("error", "e"))))),
        chain(boundary("b", "x", on("error")), "x"),
    ],
    "through compensation": [forever(task("t"), throw("u", compensate())), undone_by("t", task("undo"))],
    "doubling": forever(task("t", completionQuantity=2)),
}


@pytest.mark.parametrize("shape", RUNAWAYS)
def test_a_track_that_never_waits_is_stopped(sandboxes, shape):
    box = sandboxes(max_steps=40)
    order = run(box, RUNAWAYS[shape], roots=[process("child", row())])
    assert stopped_by(box, "runaway_loop", "MAX_STEPS")
    box.cancel(order)


@pytest.mark.parametrize("sequential", [False, True])
def test_a_long_but_finite_series_is_no_runaway(sandboxes, sequential):
    box = sandboxes(max_steps=20)
    each = task("t", for_each("i", "=for i in 1..50 return i", sequential=sequential))
    assert state(box, run(box, row(each, throw("u", compensate())), undone_by("t", task("undo")))) == "completed"


def test_a_wait_begins_the_count_of_steps_anew(sandboxes):
    box = sandboxes(max_steps=10)
    order = run(box, forever(catch("t", timer("PT1S"))))
    box.advance(30)
    assert (len(passed(box, order, "t")), faults(box)) == (30, [])


def test_recursion_stops_at_the_call_depth_and_can_be_cancelled(box):
    order = run(box, row(call("c", "p")))
    assert stopped_by(box, "runaway_loop", "MAX_DEPTH")
    box.cancel(order)
    assert {each.state for each in box.instances()} == {"cancelled"}


@pytest.mark.parametrize(
    "loop",
    [for_each("i", "=[1, 2, 3, 4]"), xml("multiInstanceLoopCharacteristics", xml("loopCardinality", "=10 ** 30"))],
    ids=["collection", "cardinality"],
)
def test_too_many_iterations_begin_none(sandboxes, loop):
    box = sandboxes(max_iterations=3)
    run(box, row(job("j", loop)))
    assert stopped_by(box, "expression_failed", "MAX_ITERATIONS")
    assert waiting(box) == []


@pytest.mark.parametrize(
    ("step", "setting"),
    [
        (script("t", "v", "=[v]"), "MAX_NESTING"),
        (task("t", outputs={"v.inner": "=v"}), "MAX_NESTING"),
        (
            task(
                "t", for_each("i", "=[1]", output=("v", "=before")), inputs={"before": "=v"}, outputs={"before": "=v"}
            ),
            "MAX_NESTING",
        ),
        (task("t", outputs={"v.a": "=v", "v.b": "=v"}), "MAX_PAYLOAD_BYTES"),
        (task("t", for_each("i", "=[1, 2]", output=("v", "=before")), outputs={"before": "=v"}), "MAX_PAYLOAD_BYTES"),
    ],
)
def test_a_value_cannot_grow_without_end_by_holding_itself(sandboxes, step, setting):
    box = sandboxes(max_payload_bytes=5000, max_steps=2000)
    run(box, forever(step), v={})
    assert stopped_by(box, "expression_failed", setting)


def test_an_output_collection_may_outgrow_a_payload_and_still_be_read_copied_and_looped_over(sandboxes):
    box = sandboxes(max_payload_bytes=1000)
    steps = (
        task("fill", for_each("i", "=for i in 1..30 return i", output=("all", "=upper case(text)"))),
        script("count", "n", "=count(all)", outputs={"n": "=n", "copy": "=all"}),
        task("again", for_each("each", "=copy")),
        script("rebuild", "too_large", "=reverse(all)"),
    )
    order = run(box, row(*steps), text="x" * 100)
    assert (variables(box, order)["n"], len(passed(box, order, "again"))) == (30, 30)
    assert faults(box) == [("rebuild", "expression_failed")]
    assert stopped_by(box, "expression_failed", "MAX_PAYLOAD_BYTES")


@pytest.mark.parametrize("text", ["=10 ** 5000", "=10 ** -5000", "=big * big", "=string(big * big)", "=big / 3"])
def test_a_number_of_any_size_is_stored_or_refused_but_never_crashes_the_step(sandboxes, text):
    box = sandboxes()
    order = run(box, row(script("s", "item", text), receive("r", "m")), roots=[message("m", "=item")], big=10**3999)
    assert faults(box) in ([("s", "expression_failed")], [("r", "bad_key")])
    assert variables(box, order)["big"] == 10**3999


def test_a_result_past_the_limit_stops_its_job(sandboxes):
    box = sandboxes(max_payload_bytes=1000)
    box.handlers["j"] = lambda: {"text": "x" * 2000}
    order = run(box, row(job("j")))
    assert stopped_by(box, "bad_result", "MAX_PAYLOAD_BYTES")
    assert variables(box, order) == {}
