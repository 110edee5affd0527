"""A backlog is taken in batches and in order, whichever of its tasks runs first."""

from contextlib import contextmanager
from itertools import permutations

import pytest
from sqlalchemy import event

from orchestrator.models.hooks import Before
from orchestrator.models.scheduling.wakeups import Advance, Deliver, RecheckHeld, RunJob
from orchestrator.service.runtime import catching_up
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    end,
    for_each,
    job,
    message,
    on,
    process,
    receive,
    row,
    start,
    timer,
    xml,
)
from tests.support.manual_sandbox import Death, die

pytestmark = pytest.mark.usefixtures("like_workers")

PAID = message("paid", "=id")
PAYMENT = bpmn(PAID, process("payment", row(receive("wait", "paid"))))
TWO_WAITS = bpmn(PAID, message("ready", "=name"), process("p", row(receive("first", "ready"), receive("wait", "paid"))))
GUARDED = bpmn(
    PAID,
    xml("signal", id="signal.stop", name='="stop " + id'),
    process(
        "guarded",
        row(receive("wait", "paid")),
        chain(boundary("late", "wait", timer("=limit")), end()),
        chain(boundary("stopped", "wait", on("signal", "stop")), end()),
    ),
)


@contextmanager
def commits(stack):
    seen = []

    def count(connection, cursor, statement, *rest):
        seen.extend([statement] * (statement == "COMMIT"))

    event.listen(stack._store.engine, "before_cursor_execute", count)
    yield seen
    event.remove(stack._store.engine, "before_cursor_execute", count)


@pytest.fixture
def unhurried(monkeypatch):
    """A drain ends when its time is up, which would make the counts depend on the machine."""
    monkeypatch.setattr("orchestrator.service.runtime.drain.LONGEST", 600)


def ended_by(stack, instance):
    done = {each.element_id for each in stack.history(instance) if each.event == "completed"}
    return sorted(done & {"wait", "late", "stopped"})


@pytest.mark.usefixtures("unhurried")
def test_a_mixed_backlog_is_drained_in_order_and_in_few_transactions(stack):
    stack.deploy(GUARDED)
    first_of = {}
    for number, order in enumerate(permutations(["wait", "late", "stopped"])):
        limit = f"PT{number * 10 + order.index('late') + 0.5}S"
        first_of[stack.started("guarded", {"id": str(number), "limit": limit})] = order
    for number, order in enumerate(first_of.values()):
        for way in order:
            stack.advance(0.25)
            if way == "wait":
                stack.send("paid", key=str(number))
            elif way == "stopped":
                stack.signal(f"stop {number}")
            stack.advance(0.75)
        stack.start("guarded", {"id": f"new {number}", "limit": "P1D"})
        stack.advance(7)
    stack.send("paid", key="new 0")
    stack.advance(1)
    with commits(stack) as seen:
        stack.run(stack.queue.pop())
    assert [ended_by(stack, each) for each in first_of] == [[order[0]] for order in first_of.values()]
    states = [each.state for each in stack.messages()]
    assert states == [*("delivered" if order[0] == "wait" else "held" for order in first_of.values()), "delivered"]
    assert len(seen) <= 12  # For 25 triggers.


def test_a_drain_gives_a_message_that_it_has_held_to_the_start_behind_it(stack):
    stack.deploy(PAYMENT)
    stack.start("payment", {"id": "first"})
    early = stack.send("paid", key=1)
    instance = stack.start("payment", {"id": 1})
    late = stack.send("paid", key=1)
    stack.advance(1)
    stack.run(stack.take(Advance))
    assert (stack.message(early).receivers, stack.message(late).state) == ((instance,), "held")


def test_a_drain_stops_for_a_timer_that_one_of_its_starts_has_armed(stack):
    stack.deploy(GUARDED)
    stack.start("guarded", {"id": "first", "limit": "P1D"})
    instance = stack.start("guarded", {"id": "1", "limit": "PT1S"})
    stack.advance(2)
    stack.send("paid", key="1")
    stack.advance(1)
    stack.work()
    assert ended_by(stack, instance) == ["late"]


@pytest.mark.usefixtures("unhurried")
def test_a_drain_starts_one_instance_for_each_key_and_gives_it_the_messages_behind(stack):
    stack.deploy(bpmn(PAID, process("p", chain(start("begin", on("message", "new")), receive("wait", "paid"), end()))))
    for key in range(10):
        stack.send("new", {"id": key}, key=key)
        stack.send("paid" if key < 9 else "new", {"id": key}, key=key)
        stack.advance(0.1)
    stack.run(stack.queue.pop())
    stack.work()
    assert [each.state for each in stack.instances()] == ["completed"] * 9 + ["active"]
    assert [each.state for each in stack.messages()] == ["delivered"] * 19 + ["held"]


def test_a_death_in_a_drain_loses_nothing(stack):
    stack.deploy(PAYMENT)
    instances = [stack.start("payment", {"id": id}) for id in range(5)]
    stack.send_many([{"name": "paid", "key": id} for id in range(6)])
    stack.advance(1)
    with pytest.raises(Death), stack.before(Before.HOLD, die):
        stack.work()
    stack.queue.clear()
    stack.pass_time(20)
    assert [each.receivers for each in stack.messages()] == [*((each,) for each in instances), ()]


@pytest.mark.parametrize("name", ["paid", "unknown"])
def test_early_messages_are_held_rechecked_and_expired_a_hundred_at_a_time(stack, name):
    stack.deploy(PAYMENT)
    stack.send_many([{"name": name, "key": number, "ttl": 20} for number in range(200)])
    for seconds, state in ((0, "held"), (6, "held"), (15, "expired")):
        stack.advance(seconds)
        stack.beat()
        assert len(stack.queue) == 2
        with commits(stack) as seen:
            stack.work()
        assert (len(seen) <= 6, [each.state for each in stack.messages()]) == (True, [state] * 200)


def test_a_recheck_of_many_finds_the_one_whose_receiver_missed_it(either_stack):
    stack = either_stack
    stack.deploy(PAYMENT)
    stack.start("payment", {"id": 1})
    opening = stack.take(Advance)
    stack.advance(1)
    sent = stack.send_many([{"name": "paid", "key": key} for key in range(3)])
    with pytest.MonkeyPatch.context() as blind:
        blind.setattr("orchestrator.models.scheduling.earlier.oldest", lambda *arguments, **options: [])
        stack.work()
        stack.run(opening)
    stack.queue.clear()
    stack.advance(6)
    stack.beat()
    assert [type(each) for each in stack.queue] == [RecheckHeld]
    stack.work()
    assert [stack.message(each).state for each in sent] == ["held", "delivered", "held"]


def test_held_messages_do_not_expire_ahead_of_a_start_that_came_in_time(either_stack):
    stack = either_stack
    stack.deploy(PAYMENT)
    sent = stack.send_many([{"name": "paid", "key": key, "ttl": 3} for key in range(2)])
    stack.work()
    stack.start("payment", {"id": 1})
    stack.advance(4)
    stack.beat()
    stack.run(stack.take(RecheckHeld))
    stack.work()
    assert [stack.message(each).state for each in sent] == ["expired", "delivered"]


def test_a_result_that_opens_a_fan_out_lets_all_its_early_messages_go_first_together(stack):
    stack.deploy(
        bpmn(message("paid", "=id"), process("p", row(job("work"), receive("wait", "paid", for_each("id", "=ids")))))
    )
    instance = stack.start("p", {"ids": list(range(40))})
    stack.run(stack.take(Advance))

    def meanwhile():
        stack.send_many([{"name": "paid", "key": key} for key in range(40)])

    stack.handlers["work"] = meanwhile
    with commits(stack) as seen:
        stack.run(stack.take(RunJob))
    assert (stack.state(instance), len(seen) <= 20) == ("completed", True)


def test_a_backlog_of_signals_does_not_enqueue_every_listener_for_each(either_stack):
    stack, size = either_stack, 30
    stack.deploy(bpmn(process("listener", row(catch("wait", on("signal", "go"))))))
    listeners = [stack.started("listener") for _ in range(size)]
    for number in range(size):
        stack.signal("go", {"number": number})
    tasks = 0
    while stack.queue:
        stack.run(stack.queue.pop(0))
        tasks += 1
    assert {stack.instance(each).variables["number"] for each in listeners} == {0}
    assert tasks <= 2 * size


@pytest.mark.parametrize(("on_many", "winner"), [("refuse", None), ("oldest", 0)])
@pytest.mark.parametrize("order", [(1, 2, 0), (0, 2, 1)])
def test_a_message_sees_both_rivals_that_were_started_just_before_it(stack, on_many, winner, order):
    stack.deploy(PAYMENT)
    rivals = [stack.start("payment", {"id": 1}) for _ in range(2)]
    sent = stack.send("paid", key=1, on_many=on_many)
    stack.queue[:] = [stack.queue[place] for place in order]
    stack.work()
    expected = ("ambiguous", ()) if winner is None else ("delivered", (rivals[winner],))
    assert (stack.message(sent).state, stack.message(sent).receivers) == expected


def test_a_message_sees_the_rival_that_an_earlier_message_opens(stack):
    stack.deploy(TWO_WAITS)
    for name in "ab":
        stack.started("p", {"id": 1, "name": name})
    stack.send("ready", key="a")
    stack.work()
    stack.send("ready", key="b")
    sent = stack.send("paid", key=1)
    stack.queue.reverse()
    stack.work()
    assert stack.message(sent).state == "ambiguous"


def test_a_held_message_goes_to_the_rival_that_was_started_first(stack):
    stack.deploy(PAYMENT)
    sent = stack.send("paid", key=1)
    stack.work()
    rivals = [stack.start("payment", {"id": 1}) for _ in range(2)]
    stack.queue.reverse()
    stack.work()
    assert stack.message(sent).receivers == (rivals[0],)


def test_messages_that_can_lead_to_no_further_wait_do_not_wait_for_each_other(stack):
    stack.deploy(PAYMENT)
    instances = [stack.started("payment", {"id": id}) for id in (1, 2)]
    for key in (1, 2):
        stack.send("paid", key=key)
    stack.take(Deliver)
    stack.work()
    assert [stack.state(each) for each in instances] == ["active", "completed"]


def test_a_worker_that_froze_while_catching_up_does_not_stop_the_others(stack, monkeypatch):
    monkeypatch.setattr(catching_up, "YIELD_FOR", 0)
    stack.deploy(PAYMENT)
    instances = [stack.start("payment", {"id": id}) for id in range(5)]
    last = stack.queue.pop()
    stack.queue[:] = []
    with stack._store.exclusively(1) as frozen:
        stack.run(last)
        assert (frozen, stack.queue) == (True, [last])
        for _ in range(2):
            stack.run(last)
    assert len(list(stack.waiters())) == len(instances)
