"""Standard loops, multi-instance activities and ad hoc sub-processes."""

import pytest

from orchestrator.engine.state.tree import PAGE
from tests.behaviour.engine.observing import finish, keys, only, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    catch,
    chain,
    end,
    for_each,
    handler,
    job,
    message,
    node,
    on,
    receive,
    row,
    scope,
    script,
    side_by_side,
    start,
    task,
    timer,
    xml,
)

CONFIRM = message("confirm", "=item")
MANY = 2 * PAGE + 50


def repeated(times, *content, sequential=False, **attributes):
    count = xml("loopCardinality", str(times))
    return xml("multiInstanceLoopCharacteristics", count, content, isSequential=sequential, **attributes)


@pytest.mark.parametrize(
    ("condition", "attributes", "runs"),
    [
        ("=n < 3", {}, 3),
        ("=false", {}, 1),
        ("=false", {"testBefore": True}, 0),
        ("=true", {"loopMaximum": 2}, 2),
        ("=true", {"loopMaximum": 0}, 0),
        ("=loopCounter < 4", {"testBefore": True}, 4),
        (None, {"loopMaximum": 3}, 3),
    ],
)
def test_a_standard_loop_repeats_while_its_condition_holds(lite, condition, attributes, runs):
    loop = xml("standardLoopCharacteristics", condition and xml("loopCondition", condition), **attributes)
    order = run(lite, row(script("s", "n", "=n + 1", loop)), n=0)
    events = [each.event for each in lite.history(order) if each.element_id == "s"]
    assert events == ["loop_started", *["started", "completed"] * runs, "loop_completed"]
    assert variables(lite, order) == {"n": runs}


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize("times", [0, 3])
def test_a_cardinality_gives_that_many_iterations(lite, sequential, times):
    order = run(
        lite,
        row(script("s", "seen", "=append(seen, loopCounter)", repeated("=n", sequential=sequential))),
        n=times,
        seen=[],
    )
    assert (variables(lite, order)["seen"], state(lite, order)) == ([1, 2, 3][:times], "completed")


def test_a_loop_keeps_the_collection_that_it_began_with(lite):
    loop = for_each("i", "=items", output=("items", "=i * 2"), sequential=True)
    order = run(lite, row(script("s", "items", "=[]", loop)), items=[1, 2, 3])
    assert variables(lite, order) == {"items": [2, 4, 6]}


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize(("behavior", "thrown"), [("All", 0), ("None", 3), ("One", 1), ("Complex", 2)])
def test_iterations_throw_as_their_behavior_says(lite, sequential, behavior, thrown):
    rule = xml(
        "complexBehaviorDefinition",
        xml("condition", "=numberOfCompletedInstances >= 2"),
        xml("event", on("signal", "done")),
    )
    references = {"noneBehaviorEventRef": "shared", "oneBehaviorEventRef": "shared"}
    loop = repeated(3, rule if behavior == "Complex" else None, sequential=sequential, behavior=behavior, **references)
    shared = xml("signalEventDefinition", id="shared", signalRef="signal.done")
    order = run(lite, row(task("t", loop)), boundary("b", "t", on("signal", "done"), interrupts=False), roots=[shared])
    assert (passed(lite, order, "t"), passed(lite, order, "b"), state(lite, order)) == (
        ["t"] * 3,
        ["b"] * thrown,
        "completed",
    )


def test_the_signal_of_an_iteration_waits_for_other_tracks_like_any_throw(lite):
    loop = repeated(1, behavior="One", oneBehaviorEventRef="shared")
    shared = xml("signalEventDefinition", id="shared", signalRef="signal.done")
    order = run(
        lite, side_by_side(task("t", loop), [*map(task, "abc"), catch("c2", on("signal", "done"))]), roots=[shared]
    )
    assert state(lite, order) == "completed"


def test_an_iteration_whose_event_fails_waits_for_its_retry(lite):
    shared = xml("escalationEventDefinition", id="shared", escalationRef="computed")
    roots = shared, xml("escalation", id="computed", escalationCode="=code")
    loop = repeated(2, behavior="One", oneBehaviorEventRef="shared")
    order = run(lite, row(task("t", loop)), boundary("b", "t", on("escalation"), interrupts=False), roots=roots)
    assert state(lite, order) == "active"
    lite.set_variables(order, {"code": "late"})
    lite.retry(only(lite.incidents()).id)
    assert (passed(lite, order, "b"), state(lite, order)) == (["b"], "completed")


def test_a_fan_out_past_a_page_and_a_chunk_keeps_its_order_and_takes_held_messages(box):
    items = list(range(MANY))
    box.send_many([{"name": "confirm", "key": item, "payload": {"r": -item}} for item in items[:0:-1]])
    order = run(
        box,
        row(receive("wait", "confirm", for_each("item", "=items", output=("all", "=r")))),
        roots=[CONFIRM],
        items=items,
    )
    assert keys(box) == ["0"]
    box.send("confirm", {"r": 0}, key=0)
    assert variables(box, order)["all"] == [-item for item in items]


def test_a_list_that_is_stored_in_batches_gives_each_item_and_leaves_nothing_when_the_loop_ends_early(box):
    rounds = 60
    items = [f"{n}" * (600 if n % 1000 == 1 else 1) for n in range(5200)]
    each = for_each("item", "=items", output=("seen", "=item"), sequential=True, until=f"=loopCounter = {rounds}")
    instance = run(box, row(task("copy", each), script("drop", "items", "=null")), items=items)
    assert state(box, instance) == "completed"
    assert variables(box, instance)["seen"] == items[:rounds] + [None] * (5200 - rounds)


def test_nested_fan_outs_past_a_page_are_woken_by_one_signal(sandboxes):
    box = sandboxes(chunk_size=300)
    inner = scope(
        "inner",
        row(catch("c", on("signal", "go"))),
        for_each("j", "=for j in 1..n return j", output=("row", "=j + base")),
    )
    order = run(
        box, row(scope("outer", row(inner), for_each("n", "=sizes", output=("rows", "=row")))), sizes=[250, 2, 210]
    )
    box.signal("go", {"base": 1000})
    assert variables(box, order)["rows"] == [list(range(1001, 1001 + size)) for size in (250, 2, 210)]


@pytest.mark.parametrize("cause", ["timer", "error", "condition", "terminate", "operator"])
def test_a_large_fan_out_is_interrupted_whole(sandboxes, cause):
    box = sandboxes(chunk_size=300)
    each = scope("each", row(job("j")), for_each("item", "=items", output=("all", "=item"), until="=stop = true"))
    guards = boundary("late", "each", timer("PT1M")), boundary("failed", "each", on("error"))
    ending = [catch("c", on("signal", "end")), end("e", on("terminate"))]
    order = run(box, side_by_side(each, ending), guards, items=["x" * 600 + str(n) for n in range(MANY)])
    finish(box, "j")
    first = next(box.waiters(kind="job")).id
    {
        "timer": lambda: box.advance(60),
        "error": lambda: box.throw(first, "any"),
        "condition": lambda: box.complete(first, {"stop": True}),
        "terminate": lambda: box.signal("end"),
        "operator": lambda: box.cancel(order),
    }[cause]()
    assert waiting(box, kind="job") == []
    assert len(passed(box, order, "j", event="cancelled")) == MANY - 1 - (cause == "condition")
    assert ("all" in variables(box, order)) == (cause == "condition")
    box.cancel(order)


@pytest.mark.parametrize("ending", ["error", "condition"])
def test_a_fan_out_that_ends_while_it_is_still_spawning_begins_nothing_more(sandboxes, ending):
    box = sandboxes(chunk_size=300)
    loop = for_each("item", "=for i in 1..5000 return i", until="=true")
    each = scope("each", chain(start("s"), end("e", on("error", "x") if ending == "error" else None)), loop)
    order = run(box, row(each, job("after")), chain(boundary("b", "each", on("error")), "after"))
    assert len(passed(box, order, "each", event="started")) == PAGE
    assert waiting(box) == ["after"]
    finish(box, "after")


def test_a_boundary_path_can_lead_back_into_its_own_loop(lite):
    order = run(
        lite,
        row(job("j", for_each("i", "=[1, 2]", output=("all", "=r")))),
        chain(boundary("b", "j", timer("PT1M")), "j"),
    )
    finish(lite, "j", r="forgotten")
    lite.advance(60)
    for result in "ab":
        finish(lite, "j", r=result)
    assert variables(lite, order) == {"all": ["a", "b"]}
    assert passed(lite, order, "j", event="loop_cancelled") == ["j"]


def ad_hoc(*content, active=None, until=None, **attributes):
    chosen = active and xml("zeebe:adHoc", activeElementsCollection=active)
    condition = until and xml("completionCondition", until)
    return row(node("adHocSubProcess", "free", content, condition, extensions=[chosen], **attributes), job("after"))


@pytest.mark.parametrize(
    ("options", "at_first", "after_one"),
    [
        ({}, "a b c", "b c"),
        ({"ordering": "Sequential"}, "a", "b"),
        ({"active": '=["a", "c"]'}, "a c", "c"),
        ({"until": "=enough"}, "a b c", "after"),
        ({"until": "=enough", "ordering": "Sequential"}, "a", "after"),
        ({"until": "=enough", "cancelRemainingInstances": False}, "a b c", "b c"),
    ],
)
def test_an_ad_hoc_sub_process_runs_its_activities_until_its_condition_holds(lite, options, at_first, after_one):
    run(lite, ad_hoc(*map(job, "abc"), **options))
    assert waiting(lite) == at_first.split()
    finish(lite, "a", enough=True)
    assert waiting(lite) == after_one.split()


@pytest.mark.parametrize(("interrupts", "expected"), [(False, ["h", "t"]), (True, ["h"])])
def test_an_ad_hoc_sub_process_that_could_not_begin_still_handles_its_events(lite, interrupts, expected):
    handling = handler("h", chain(start("m", on("message", "go"), isInterrupting=interrupts), job("react")))
    order = run(lite, ad_hoc(task("t"), handling, active="=chosen"))
    incident = only(lite.incidents())
    lite.send("go")
    if not interrupts:
        finish(lite, "react")
    lite.set_variables(order, {"chosen": ["t"]})
    lite.retry(incident.id)
    if interrupts:
        finish(lite, "react")
    assert (passed(lite, order, "h", "t"), waiting(lite)) == (expected, ["after"])


def test_the_history_numbers_the_iterations(lite):
    order = run(lite, row(task("t", repeated(2))))
    details = [each.detail for each in lite.history(order) if (each.element_id, each.event) == ("t", "started")]
    assert details == ["iteration 1", "iteration 2"]
