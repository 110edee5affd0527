"""The end event at which an instance has ended, and how long its elements took."""

import pytest

from orchestrator import InvalidInput, NotFound
from orchestrator.builder import Process
from tests.behaviour.engine.observing import only, run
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
    on,
    process,
    receive,
    row,
    scope,
    side_by_side,
    start,
    timer,
)


def shop(box):
    order = Process("order")
    order.conversation_key("order_id")
    with order.receive("paid").timeout("P7D"):
        order.end("Unpaid")
    order.end("Shipped")
    with order.on_message("withdrawn"):
        order.end("Withdrawn", id="taken_back")
    box.deploy(order.to_bpmn())
    for number in "ABCDE":
        box.start("order", {"order_id": number}, instance_id=number)


def test_lists_filter_and_count_by_the_end_event_that_was_reached(box):
    shop(box)
    began = box.now
    box.send_many([{"name": "paid", "payload": {"order_id": each}} for each in "AB"])
    box.send("withdrawn", {"order_id": "C"})
    box.cancel("D")
    assert box.instance("E").outcome is None
    box.advance("P7D")

    assert [each.outcome for each in box.instances()] == ["shipped", "shipped", "taken_back", None, "unpaid"]
    assert [each.id for each in box.instances("order", outcome="shipped")] == ["A", "B"]
    assert [(each.state, each.outcome, each.count, each.oldest) for each in box.count_instances("order")] == [
        ("cancelled", None, 1, began),
        ("completed", "shipped", 2, began),
        ("completed", "taken_back", 1, began),
        ("completed", "unpaid", 1, began),
    ]
    assert only(box.count_instances(outcome="unpaid")).count == 1


@pytest.mark.parametrize(("ending", "outcome"), [("send", "late"), ("cancel", None)])
def test_an_end_event_that_one_branch_has_reached_is_no_outcome_yet(lite, ending, outcome):
    instance = run(lite, side_by_side(end("early"), [receive("wait", "go"), end("late")]))
    assert lite.instance(instance).outcome is None
    assert (list(lite.instances(outcome="early")), only(lite.count_instances()).outcome) == ([], None)
    lite.send("go") if ending == "send" else lite.cancel(instance)
    assert lite.instance(instance).outcome == outcome


def test_side_paths_that_end_last_do_not_replace_the_outcome(lite):
    instance = run(
        lite,
        chain(start("s"), receive("wait", "paid"), scope("inner", row()), end("shipped")),
        chain(boundary("due", "wait", timer("P1D"), interrupts=False), catch("slow", timer("P5D")), end("reminded")),
        handler("aside", chain(start("h", timer("P1D"), isInterrupting=False), catch("c", timer("P6D")), end("noted"))),
    )
    lite.advance("P2D")
    lite.send("paid")
    lite.advance("P9D")
    assert lite.instance(instance).outcome == "shipped"


def test_a_side_path_that_terminates_the_instance_is_its_outcome(lite):
    late = chain(boundary("due", "wait", timer("P1D"), interrupts=False), end("given_up", on("terminate")))
    instance = run(lite, row(receive("wait", "paid")), late)
    lite.advance("P1D")
    assert lite.instance(instance).outcome == "given_up"


def test_a_called_instance_has_the_error_end_event_that_its_caller_caught(lite):
    child = process("child", row(scope("deep", chain(start("s"), end("declined", on("error", "no"))))))
    caught = chain(boundary("failed", "pay", on("error", "no")), end("unpaid"))
    run(lite, row(call("pay", "child")), caught, roots=[child])
    assert [(each.state, each.outcome) for each in lite.instances()] == [
        ("completed", "unpaid"),
        ("cancelled", "declined"),
    ]


def test_a_migration_renames_the_end_event_that_was_reached_already(lite):
    def model(name):
        return chain(start("s"), receive("wait", "go"), end(name)), chain(
            boundary("b", "wait", timer("PT1S"), interrupts=False), receive("last", "finish"), end("aside")
        )

    instance = run(lite, model("done"))
    lite.advance(1)
    lite.send("go")
    lite.deploy(bpmn(process("p", model("shipped"))))
    lite.migrate(instance, mapping={"done": "shipped"})
    lite.send("finish")
    assert lite.instance(instance).outcome == "shipped"


def test_durations_give_the_count_median_and_95th_percentile_of_what_completed(box):
    box.deploy(bpmn(process("p", chain(start("s"), receive("wait", "go"), end("e")))))
    for number in range(1, 23):
        box.start("p", business_key=number, instance_id=number)
    for number in range(1, 21):
        box.advance(60)
        box.send("go", business_key=number)
    box.cancel(21)

    found = {each.element_id: (each.count, each.median, each.p95) for each in box.durations("p")}
    assert found == {"s": (22, 0, 0), "wait": (20, 630, 1140), "e": (20, 0, 0), "p": (20, 630, 1140)}
    newest = box.durations("p", newest=5, version=1)[-1]
    assert (newest.element_id, newest.count, newest.median, newest.p95) == ("wait", 3, 1140, 1200)
    with pytest.raises(NotFound):
        box.durations("p", version=2)
    with pytest.raises(InvalidInput, match="newest must be a whole number"):
        box.durations("p", newest=0)


def test_each_iteration_has_a_duration_whatever_text_the_history_holds(box):
    run(box, row(job("prüfen", for_each("n", "=[1, 2]"))))
    first, second = box.waiters(kind="job")
    box.fail(first.id, 'NUL \x00, half a pair \ud800, \\u0000 and a quote \\"')
    for waiter in (first, second):
        box.advance(0.25)
        box.complete(waiter.id)
    [found] = [each for each in box.durations("p") if each.element_id == "prüfen"]
    assert (found.count, found.median, found.p95) == (2, 0.375, 0.5)
