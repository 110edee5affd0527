"""What an operator can change, and that the history says so."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput, NotFound
from tests.support.drawing import bpmn, call, catch, for_each, job, message, process, receive, row, scope, timer

PAYMENT = bpmn(message("paid", "=id"), process("payment", row(receive("wait", "paid"))))


def lines(sequential=False):
    each = for_each("item", "=items", output=("statuses", "=status"), sequential=sequential)
    return bpmn(
        message("confirm", "=item"), process("order", row(scope("lines", row(receive("wait", "confirm")), each)))
    )


def events(box, instance, event):
    return [(each.element_id, each.detail) for each in box.history(instance) if each.event == event]


def test_a_replay_is_a_corrected_copy_that_counts_once(box):
    box.deploy(PAYMENT)
    payment = box.start("payment", {"id": 1})
    original = box.send("paid", {"amount": 5}, key=2, business_key="wrong")
    copy = box.replay(original, key=1, business_key=None)
    assert [box.message(each).state for each in (original, copy)] == ["replayed", "delivered"]
    assert box.instance(payment).variables["amount"] == 5
    assert events(box, payment, "replayed") == [("payment", original)]
    assert copy in box.explain(original).reason
    for each in (original, copy):
        with pytest.raises(InvalidInput, match="count it twice"):
            box.replay(each)
    assert box.instance(box.start("payment", {"id": 2}, business_key="wrong")).state == "active"


@pytest.mark.parametrize(("given", "changes"), [({"ttl": "PT24H"}, {}), ({}, {"key": 9})], ids=["given", "default"])
def test_a_replay_keeps_a_given_ttl_and_a_default_follows_the_new_keys(box, given, changes):
    box.deploy(PAYMENT)
    copy = box.replay(box.send("paid", **given), **changes)
    box.advance("PT23H")
    assert box.message(copy).state == "held"


def test_a_replay_under_a_taken_id_changes_nothing(box):
    held = box.send("paid", key=1)
    with pytest.raises(InvalidInput, match="needs an id of its own"):
        box.replay(held, message_id=held)
    assert [each.state for each in box.messages()] == ["held"]


def test_a_new_key_takes_the_message_that_was_held_for_it(box):
    box.deploy(PAYMENT)
    payment = box.start("payment", {"id": "old"})
    box.send("paid", key="new")
    [waiter] = box.waiters()
    box.set_variables(payment, {"id": None})
    with pytest.raises(InvalidInput, match=r"stays as it is: the key .* is null"):
        box.rekey(waiter.id)
    box.set_variables(payment, {"id": "new"})
    box.rekey(waiter.id)
    assert box.instance(payment).state == "completed"
    assert events(box, payment, "rekeyed") == [("wait", "new")]
    assert events(box, payment, "variables_set") == [("payment", "id")] * 2


def test_one_timer_can_be_moved_or_fired(box):
    box.deploy(bpmn(process("pause", row(catch("rest", timer("PT1H")), job("after")))))
    moved, fired, left = (box.start("pause") for _ in range(3))
    timers = {each.instance_id: each.id for each in box.waiters()}
    box.reschedule(timers[moved], box.now + timedelta(hours=3))
    box.reschedule(timers[fired], box.now)
    assert [each.instance_id for each in box.waiters(kind="job")] == [fired]
    box.advance("PT2H")
    assert [each.instance_id for each in box.waiters(kind="job")] == [fired, left]
    assert events(box, moved, "rescheduled") == [("rest", "2030-03-04T15:00:00+00:00")]
    with pytest.raises(InvalidInput, match="waits for a job, not for a timer"):
        box.reschedule(next(box.waiters(kind="job")).id, box.now)
    with pytest.raises(InvalidInput, match="time zone"):
        box.reschedule(timers[moved], box.now.replace(tzinfo=None))


def test_a_variable_can_be_set_in_one_iteration(box):
    box.deploy(lines())
    order = box.start("order", {"items": ["a", None]})
    [incident] = box.incidents()
    box.set_variables(order, {"item": "b"}, track_id=incident.track_id)
    box.retry(incident.id)
    assert ([each.key for each in box.waiters()], box.instance(order).variables) == (["a", "b"], {"items": ["a", None]})
    assert events(box, order, "retried") == [("wait", "bad_key")]
    with pytest.raises(NotFound, match="in instance"):
        box.set_variables(box.start("order", {"items": ["c"]}), {"x": 1}, track_id=incident.track_id)


def test_a_payload_that_broke_its_mapping_can_be_corrected(box):
    box.deploy(bpmn(process("sum", row(receive("wait", "total", outputs={"half": "${amount / 2}"})))))
    instance = box.start("sum")
    box.send("total", {"amount": "ten"})
    [incident] = box.incidents()
    box.set_variables(instance, {"amount": 10}, track_id=incident.track_id)
    box.retry(incident.id)
    assert box.instance(instance).variables == {"half": 5}


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize(("dropped", "statuses"), [("a", [None, "b"]), ("b", ["a", None])])
def test_a_cancelled_iteration_leaves_the_others_to_finish(box, sequential, dropped, statuses):
    box.deploy(lines(sequential))
    order = box.start("order", {"items": ["a", "b"]})
    for item in "ab":
        if item == dropped:
            box.cancel_iteration(next(box.waiters(key=item)).track_id)
        else:
            box.send("confirm", {"status": item}, key=item)
    assert box.wait(order).variables["statuses"] == statuses
    assert events(box, order, "cancelled") == [("wait", "an operator"), ("lines", "an operator")]


def test_only_iterations_and_whole_trees_can_be_cancelled(box):
    box.deploy(PAYMENT)
    box.deploy(bpmn(process("outer", row(call("pay", "payment")))))
    outer = box.start("outer", {"id": 1})
    [waiter] = box.waiters()
    with pytest.raises(InvalidInput, match="not in an iteration"):
        box.cancel_iteration(waiter.track_id)
    with pytest.raises(InvalidInput, match=outer):
        box.cancel(waiter.instance_id)
    box.cancel(outer)
    box.cancel(outer)
    assert ([each.state for each in box.instances()], list(box.waiters())) == (["cancelled", "cancelled"], [])
    with pytest.raises(InvalidInput, match="is cancelled"):
        box.set_variables(outer, {"id": 2})


def test_waiters_are_filtered_counted_and_paged(box):
    box.deploy(lines())
    box.deploy(PAYMENT)
    first, began = box.start("order", {"items": list(range(250))}), box.now
    box.advance("PT2H")
    box.start("payment", {"id": 7})
    assert [each.key for each in box.waiters(older_than="PT1H")] == [str(n) for n in range(250)]
    assert [each.process_id for each in box.waiters(key=7)] == ["order", "payment"]
    assert [each.instance_id for each in box.waiters(key=7, name="confirm", process_id="order")] == [first]
    counts = [(each.process_id, each.count, each.oldest) for each in box.count_waiters(kind="message")]
    assert counts == [("order", 250, began), ("payment", 1, box.now)]
    page = box.waiters().page(limit=2, newest_first=True)
    following = box.waiters().page(page.next, 1, newest_first=True)
    assert [each.key for each in page.items + following.items] == ["7", "249", "248"]
    with pytest.raises(InvalidInput, match="kind must be one of"):
        box.waiters(kind="messages")
