"""Which subscription gets a message."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import InvalidInput
from orchestrator.service.runtime.dispatcher import Dispatcher
from tests.behaviour.engine.observing import fate, faults, keys, only, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    for_each,
    gateway,
    handler,
    job,
    learns,
    message,
    node,
    on,
    process,
    receive,
    row,
    scope,
    side_by_side,
    start,
    throw,
)

CONFIRM = message("confirm", "=item")
BY_ORDER = correlation_key("order", {"open": "=order", "confirm": "=order", "note": "=order"})
BY_ITEM = correlation_key("itemKey", {"confirm": "=sku"})


def confirmations(**options):
    return row(receive("wait", "confirm", for_each("item", "=items", output=("answers", "=answer")), **options))


def test_concurrent_deliveries_each_bind_their_own_payload(box):
    items = [f"item{number}" for number in range(12)]
    order = run(box, confirmations(), roots=[CONFIRM], items=items)

    def deliver(wakeup):
        with Dispatcher(box._store, lambda wakeups: None) as dispatcher:
            dispatcher.perform(wakeup)

    with box.outage():
        for item in items:
            box.send("confirm", {"answer": item.upper()}, key=item)
        deliveries = [wakeup for wakeup, _ in box._queue]
        with ThreadPoolExecutor(4) as workers:
            list(workers.map(deliver, deliveries[::-1] * 2))
        assert variables(box, order) == {"items": items, "answers": [item.upper() for item in items]}


def test_confirmations_out_of_order_reach_their_own_iterations(box):
    order = run(box, confirmations(), roots=[CONFIRM], items=["a", "b"])
    box.send("confirm", {"answer": 2}, key="b")
    assert keys(box) == ["a"]
    assert variables(box, order) == {"items": ["a", "b"]}
    box.send("confirm", {"answer": 1}, key="a")
    assert variables(box, order)["answers"] == [1, 2]


def test_an_iteration_key_comes_from_the_payload_unless_the_sender_gives_one(box):
    order = run(box, confirmations(per_item=("itemKey", "=item")), roots=BY_ITEM, items=["a", "b"])
    box.send("confirm", {"sku": "b", "answer": "derived"})
    box.send("confirm", {"sku": "b", "answer": "explicit"}, key="a")
    assert variables(box, order)["answers"] == ["explicit", "derived"]
    assert box.instance(order).conversation == {}


def test_a_second_keyless_subscription_is_refused_and_the_first_stays(box):
    order = run(box, side_by_side(receive("first", "go"), receive("second", "go")))
    incident = only(box.incidents())
    assert (incident.element_id, incident.code) == ("second", "ambiguous_subscription")
    assert all(f'"{name}"' in incident.message for name in ("go", "first", "second"))
    box.send("go")
    box.retry(incident.id)
    box.send("go")
    assert passed(box, order, "first", "second") == ["first", "second"]


def test_a_keyless_fan_out_keeps_one_subscription(box):
    run(box, confirmations(), items=["a", "b", "c"])
    assert waiting(box) == ["wait"]
    assert faults(box) == [("wait", "ambiguous_subscription")] * 2


@pytest.mark.parametrize("keyed_first", [True, False])
def test_one_key_between_two_subscriptions_is_not_enough(lite, keyed_first):
    waits = [receive("keyed", "confirm", per_item=("itemKey", "=1")), receive("keyless", "confirm")]
    run(lite, side_by_side(*waits[:: 1 if keyed_first else -1]), roots=BY_ITEM)
    assert faults(lite) == [("keyless" if keyed_first else "keyed", "ambiguous_subscription")]


def test_a_single_keyless_catch_takes_a_message_by_name(box):
    order = run(box, row(receive("wait", "go")))
    keyed, plain = box.send("go", key="x"), box.send("go", {"n": 1})
    assert (fate(box, keyed), box.message(plain).receivers) == ("held", (order,))
    assert variables(box, order) == {"n": 1}


@pytest.mark.parametrize(
    "guard",
    [
        chain(boundary("guard", "s", on("message", "go")), end()),
        None,
    ],
    ids=["boundary", "event sub-process"],
)
def test_the_wait_inside_a_guarded_scope_beats_its_guard(lite, guard):
    inner = None if guard else handler("h", chain(start("guard", on("message", "go")), end()))
    order = run(lite, row(scope("s", row(receive("inner", "go"), job("work")), inner)), guard)
    lite.send("go")
    assert passed(lite, order, "inner", "guard") == ["inner"]
    lite.send("go")
    assert passed(lite, order, "inner", "guard") == ["inner", "guard"]


def test_equal_keys_in_one_tree_are_served_oldest_first(lite):
    order = run(lite, confirmations(), roots=[CONFIRM], items=["a", "a"])
    for answer in (1, 2):
        lite.send("confirm", {"answer": answer}, key="a")
    assert variables(lite, order)["answers"] == [1, 2]


@pytest.mark.parametrize(("item", "sent"), [(17, "17"), ("17", 17), (17.0, 17), (0.50, "0.5"), (10**30, str(10**30))])
def test_keys_compare_as_text(sandboxes, item, sent):
    box = sandboxes()
    run(box, confirmations(), roots=[CONFIRM], items=[item])
    assert fate(box, box.send("confirm", key=sent)) == "delivered"


def test_case_and_spaces_count_in_a_key(lite):
    run(lite, confirmations(), roots=[CONFIRM], items=["a"])
    assert [fate(lite, lite.send("confirm", key=key)) for key in ("A", "a ", "a")] == ["held", "held", "delivered"]


def test_a_value_that_is_no_key_stops_only_its_own_iteration(lite):
    run(lite, confirmations(), roots=[CONFIRM], items=[None, "", True, [1], {"a": 1}, "x" * 1025, "fine"])
    assert faults(lite) == [("wait", "bad_key")] * 6
    assert keys(lite) == ["fine"]


def test_a_key_is_evaluated_once_after_the_input_mappings(lite):
    order = run(lite, row(receive("wait", "confirm", inputs={"item": '=id + "!"'})), roots=[CONFIRM], id="a")
    lite.set_variables(order, {"id": "b", "item": "c"})
    assert keys(lite) == ["a!"]


def test_each_arm_of_a_gateway_has_its_own_input_mappings(lite):
    arms = [
        catch(name, on("message", "confirm"), inputs={"item": f'="{name}"'}, outputs={"won": "=[item, n]"})
        for name in "ab"
    ]
    order = run(lite, chain(start("s"), gateway("eventBased", "g")), [chain("g", arm) for arm in arms], roots=[CONFIRM])
    assert keys(lite) == ["a", "b"]
    lite.send("confirm", {"n": 1}, key="b")
    assert variables(lite, order) == {"won": ["b", 1]}


def test_winners_in_several_trees_make_a_message_ambiguous_until_it_is_replayed(box):
    first = run(box, row(receive("wait", "go")))
    second = box.start("p")
    sent = box.send("go")
    box.cancel(first)
    assert (fate(box, sent), state(box, second)) == ("ambiguous", "active")
    copy = box.replay(sent)
    assert (fate(box, sent), box.message(copy).receivers) == ("replayed", (second,))
    for spent in (sent, copy):
        with pytest.raises(InvalidInput):
            box.replay(spent)


@pytest.mark.parametrize(("on_many", "served"), [("oldest", 1), ("each", 3)])
def test_on_many_serves_the_oldest_or_each_tree_once(lite, on_many, served):
    orders = [run(lite, row(receive("one", "go"), receive("two", "go"))) for _ in range(3)]
    assert lite.message(lite.send("go", on_many=on_many)).receivers == tuple(orders[:served])
    assert [waiting(lite, each) for each in orders] == [["two"]] * served + [["one"]] * (3 - served)


def test_keyless_sibling_instances_are_ambiguous_unless_one_is_addressed(lite):
    child = process("child", row(receive("wait", "go")))
    order = run(lite, row(call("c", "child", for_each("item", "=[1, 2]"))), roots=[child])
    _, second = lite.instances(process_id="child")
    assert fate(lite, lite.send("go", instance_id=order)) == "ambiguous"
    assert lite.message(lite.send("go", instance_id=second.id)).receivers == (second.id,)
    assert fate(lite, lite.send("go", instance_id=order)) == "delivered"
    assert state(lite, order) == "completed"


def test_a_business_key_addresses_the_called_instances_of_its_tree(lite):
    lite.deploy(bpmn(process("p", row(call("c", "child"))), process("child", row(receive("wait", "go")))))
    one, two = (lite.start("p", business_key=key) for key in ("one", "two"))
    lite.send("go", key="ignored", business_key="two")
    assert (state(lite, one), state(lite, two)) == ("active", "completed")


# Conversations


def test_a_learned_key_reaches_a_nested_subscription_that_is_already_open(box):
    nested = scope("outer", row(scope("inner", row(receive("deep", "note")))))
    one, two = (run(box, side_by_side(nested, receive("opening", "open")), roots=BY_ORDER) for _ in range(2))
    box.send("open", {"order": 1}, instance_id=one)
    box.send("open", {"order": 2}, instance_id=two)
    assert fate(box, box.send("note", {"order": 3})) == "held"
    assert fate(box, box.send("note", {})) == "held"
    assert box.message(box.send("note", {"order": "2"})).receivers == (two,)
    assert waiting(box) == ["deep"]


def test_a_key_is_learned_from_data_once_and_for_good(lite):
    order = run(lite, learns("order", "=number"), row(receive("wait", "note")), roots=BY_ORDER)
    lite.set_variables(order, {"number": 1})
    lite.set_variables(order, {"number": 2})
    assert lite.instance(order).conversation == {"order": "1"}
    assert fate(lite, lite.send("note", {"order": 2}, instance_id=order)) == "held"
    assert fate(lite, lite.send("note", {}, instance_id=order)) == "delivered"


def test_sharing_a_key_beats_matching_by_name(lite):
    stranger = run(lite, learns("order", "=number"), row(receive("wait", "note")), roots=BY_ORDER)
    owner = lite.start("p", {"number": 7})
    assert lite.message(lite.send("note", {"order": 7})).receivers == (owner,)
    assert state(lite, stranger) == "active"


def test_a_newly_learned_key_applies_to_held_messages(lite):
    known = correlation_key("customer", {"open": "=customer", "note": "=customer"})
    order = run(
        lite,
        learns("customer", "=who"),
        side_by_side(receive("wait", "note"), receive("opening", "open")),
        roots=[BY_ORDER, known],
        who="c",
    )
    early = lite.send("note", {"order": 5})
    assert fate(lite, early) == "held"
    lite.send("open", {"customer": "c", "order": 5})
    assert (fate(lite, early), state(lite, order)) == ("delivered", "completed")


def test_the_parts_of_a_composite_key_count_together_and_cannot_run_into_each_other(lite):
    pair = correlation_key("pair", {"note": "=x"}, {"note": "=y"})
    run(lite, learns("pair", "=a", "=b"), row(receive("wait", "note")), roots=pair, a="1", b="23")
    sent = [lite.send("note", each) for each in ({"x": "12", "y": "3"}, {"x": "1"}, {"x": 1, "y": 23})]
    assert [fate(lite, each) for each in sent] == ["held", "held", "delivered"]


def test_a_popular_item_is_told_apart_by_its_order(lite):
    content = learns("order", "=number"), confirmations(per_item=("itemKey", "=item"))
    orders = [run(lite, *content, roots=[BY_ORDER, BY_ITEM], number=n, items=["a"]) for n in range(3)]
    assert fate(lite, lite.send("confirm", {"sku": "a"})) == "ambiguous"
    assert lite.message(lite.send("confirm", {"sku": "a", "order": 1})).receivers == (orders[1],)


def test_a_message_that_the_engine_sends_carries_its_mappings_and_the_receivers_key(lite):
    run(lite, confirmations(), roots=[CONFIRM], items=["a", "b"])
    mapped = throw("t", on("message", "confirm"), inputs={"answer": "=1"})
    lite.deploy(bpmn(process("sender", row(mapped, node("sendTask", "s", messageRef="message.all"))), CONFIRM))
    lite.start("sender", {"item": "b"})
    assert [(each.key, each.payload) for each in lite.messages()] == [("b", {"answer": 1}), (None, {"item": "b"})]
    assert keys(lite) == ["a"]


def test_within_one_scope_a_boundary_event_and_a_catch_are_served_oldest_first(lite):
    guard = boundary("older", "work", on("message", "confirm"))
    order = run(lite, side_by_side(job("work"), receive("newer", "confirm")), guard, roots=[CONFIRM], item="a")
    lite.send("confirm", key="a")
    assert passed(lite, order, "older", "newer") == ["older"]


def test_guards_of_one_message_are_served_from_the_inside_out(lite):
    go = on("message", "go")
    inside = (
        row(receive("task", "go"), job("work")),
        boundary("unused", "task", go),
        handler("h", chain(start("inner", go), job("react"))),
    )
    order = run(lite, row(scope("s", inside)), boundary("outer", "s", go))
    for _ in range(3):
        lite.send("go")
    assert passed(lite, order, "task", "unused", "inner", "outer") == ["task", "inner", "outer"]


def test_the_first_of_two_ambiguous_arms_stays_also_after_a_retry(lite):
    arms = [chain("race", catch(name, on("message", "go")), job(f"after_{name}")) for name in ("first", "second")]
    run(lite, chain(start("begin"), gateway("eventBased", "race")), arms)
    lite.retry(only(lite.incidents()).id)
    assert (waiting(lite), faults(lite)) == (["first"], [("second", "ambiguous_subscription")])
    lite.send("go")
    assert (waiting(lite), faults(lite)) == (["after_first"], [])


def test_the_first_of_two_ambiguous_boundary_events_stays(lite):
    guards = [chain(boundary(name, "work", on("message", "go")), job(f"after_{name}")) for name in ("first", "second")]
    run(lite, row(job("work")), guards)
    assert (waiting(lite), faults(lite)) == (["first"], [("second", "ambiguous_subscription")])
    lite.send("go")
    assert (waiting(lite), faults(lite)) == (["after_first"], [])
