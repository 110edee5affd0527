"""Signals."""

import pytest

from tests.behaviour.engine.observing import only, passed, run, variables, waiting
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
    script,
    side_by_side,
    start,
    task,
    throw,
    timer,
)

ALARM = on("signal", "alarm")


def test_a_signal_wakes_every_waiter_with_its_own_copy_and_every_start_event(box):
    each = scope(
        "each", row(catch("c", ALARM), script("s", "n", "=n + item")), for_each("item", "=[1, 2]", output=("all", "=n"))
    )
    listener = process("listener", chain(start("heard", ALARM), end()))
    orders = [run(box, row(each), roots=[listener]), box.start("p")]
    box.signal("alarm", {"n": 10})
    assert [variables(box, order)["all"] for order in orders] == [[11, 12]] * 2
    assert only(box.instances(process_id="listener")).variables == {"n": 10}


def test_a_signal_is_never_held_and_wakes_a_track_once(lite):
    lite.signal("alarm")
    run(lite, row(catch("one", ALARM), catch("two", ALARM), catch("three", ALARM)))
    lite.signal("alarm", signal_id="s")
    lite.signal("alarm", signal_id="s")
    assert waiting(lite) == ["two"]


def test_a_waiter_that_stays_open_gets_each_signal_once(box):
    run(box, row(job("work")), chain(boundary("b", "work", ALARM, interrupts=False), job("react")))
    with box.outage():
        for n in range(3):
            box.signal("alarm", {"n": n})
    assert [each.variables["n"] for each in box.waiters(name="react")] == [0, 1, 2]


def test_a_throw_waits_until_the_other_tracks_have_reached_their_waits(lite):
    slow = [task("a"), task("b"), task("c"), catch("caught", ALARM)]
    order = run(lite, side_by_side([throw("thrown", ALARM), task("onward")], slow))
    assert passed(lite, order, "caught", "onward") == ["caught", "onward"]


def test_a_throw_reaches_other_instances_and_those_that_its_own_has_called(lite):
    child = process("child", row(catch("c", ALARM)))
    lite.deploy(bpmn(child))
    lite.start("child")
    run(lite, side_by_side(throw("t", ALARM, inputs={"n": "=1"}), call("call", "child")), secret=True)
    assert [(each.state, each.variables["n"]) for each in lite.instances()] == [("completed", 1)] * 3


@pytest.mark.parametrize(("interrupts", "expected"), [(True, ["caught"]), (False, ["caught", "rest", "after"])])
def test_a_scope_catches_its_own_signal_before_the_thrower_moves_on(lite, interrupts, expected):
    inner = scope("s", row(throw("t", ALARM), task("rest")))
    order = run(lite, row(inner, task("after")), boundary("caught", "s", ALARM, interrupts=interrupts))
    assert passed(lite, order, "caught", "rest", "after") == expected


def test_a_signal_end_event_is_caught_on_the_border_of_its_scope(lite):
    inner = scope("s", chain(start("in"), end("out", ALARM)))
    order = run(lite, row(inner, task("after")), chain(boundary("b", "s", ALARM), task("caught")))
    assert passed(lite, order, "caught", "after") == ["caught"]


def test_the_outermost_of_nested_interruptions_by_one_signal_prevails(lite):
    inner = scope("s", row(job("work")), chain(boundary("near", "work", ALARM), job("inside")))
    run(lite, row(inner), chain(boundary("far", "s", ALARM), job("outside")))
    lite.signal("alarm")
    assert waiting(lite) == ["outside"]


def test_one_event_throws_several_signals_and_another_needs_them_all(lite):
    one, two, three = (on("signal", name) for name in "123")
    catches = (
        catch("any", three, two),
        catch("both", two, one, parallelMultiple=True),
        catch("unmet", one, three, parallelMultiple=True),
    )
    order = run(lite, side_by_side(throw("t", one, two), *catches))
    assert passed(lite, order, "any", "both", "unmet") == ["any", "both"]
    assert [waiter.name for waiter in lite.waiters()] == ["3"]


def test_a_parallel_multiple_catch_binds_all_its_payloads(lite):
    order = run(lite, row(catch("c", ALARM, on("message", "go"), timer("PT1M"), parallelMultiple=True)))
    lite.send("go", {"a": 1})
    lite.signal("alarm", {"b": 2})
    assert variables(lite, order) == {}
    lite.advance(60)
    assert variables(lite, order) == {"a": 1, "b": 2}


@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize("interrupts", [True, False])
def test_a_signal_from_a_called_process_reaches_the_boundary_of_its_call_once(lite, interrupts, returns):
    child = process("child", row(throw("raise", ALARM)) if returns else row(throw("raise", ALARM), job("stay")))
    heard = chain(boundary("heard", "call", ALARM, interrupts=interrupts), job("caught"))
    run(lite, row(call("call", "child"), job("after")), heard, roots=[child])
    others = [] if interrupts else ["after" if returns else "stay"]
    assert sorted(waiting(lite, kind="job")) == sorted(["caught", *others])


def test_a_called_process_gets_its_own_signal_before_its_caller_interrupts_it(lite):
    child = process("child", side_by_side([catch("own", ALARM), task("woken")], throw("raise", ALARM)))
    run(lite, row(call("call", "child")), chain(boundary("heard", "call", ALARM), job("caught")), roots=[child])
    assert (passed(lite, only(lite.instances(process_id="child")).id, "woken"), waiting(lite)) == (
        ["woken"],
        ["caught"],
    )


@pytest.mark.parametrize("pause", [0, 60])
@pytest.mark.parametrize("signal_first", [True, False])
def test_of_a_signal_and_messages_the_earlier_wins_after_an_outage(box, signal_first, pause):
    abort = chain(boundary("heard", "wait", ALARM), job("abort"))
    orders = [run(box, row(receive("wait", "paid"), job("ship")), abort), box.start("p")]
    envelopes = [{"name": "paid", "instance_id": each} for each in orders]
    first, second = [lambda: box.send_many(envelopes), lambda: box.signal("alarm")][:: -1 if signal_first else 1]
    with box.outage():
        first()
        box.advance(pause)
        second()
    assert waiting(box) == ["abort" if signal_first else "ship"] * 2


def test_a_caller_gets_the_signal_with_which_a_called_process_ends_itself(lite):
    child = process(
        "child", row(throw("raise", ALARM), job("never")), handler("own", chain(start("stop", ALARM), end()))
    )
    heard = chain(boundary("heard", "call", ALARM), job("caught"))
    run(lite, row(call("call", "child"), job("after")), heard, roots=[child])
    assert waiting(lite) == ["caught"]


def test_a_held_message_does_not_overtake_an_earlier_signal(box):
    work = scope("work", row(catch("ready", on("signal", "go")), receive("wait", "paid")))
    run(box, row(work, job("ship")), chain(boundary("heard", "work", ALARM), job("abort")))
    with box.outage():
        box.signal("go")
        box.signal("alarm")
        box.send("paid")
    assert waiting(box) == ["abort"]


def test_a_signal_that_opens_a_subscription_lets_its_held_message_go_before_a_later_one(box):
    work = scope("work", row(catch("ready", on("signal", "go")), receive("wait", "paid")))
    run(box, row(work, job("ship")), chain(boundary("heard", "work", on("message", "stop")), job("abort")))
    with box.outage():
        box.signal("go")
        box.send("paid")
        box.send("stop")
    assert waiting(box) == ["ship"]


def test_a_subscription_that_an_earlier_signal_closes_makes_no_message_ambiguous(box):
    other = process("other", row(receive("wait", "paid")))
    run(box, row(receive("wait", "paid")), chain(boundary("heard", "wait", ALARM), end()), roots=[other])
    receiver = box.start("other")
    with box.outage():
        box.signal("alarm")
        sent = box.send("paid")
    assert box.message(sent).receivers == (receiver,)
