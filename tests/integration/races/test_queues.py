"""Messages that wait their turn: in a line, behind a start key, or for one tree after another."""

import pytest
from sqlalchemy import create_engine, event

from orchestrator import InvalidInput
from orchestrator.models.db.urls import parse_url
from orchestrator.models.hooks import Before
from orchestrator.models.scheduling.wakeups import Advance, Deliver
from orchestrator.service.messages.deliver import deliver
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    correlation_key,
    end,
    gateway,
    job,
    message,
    on,
    process,
    receive,
    row,
    start,
    timer,
)

PAID = message("paid", "=id")
TWICE = bpmn(PAID, process("payment", row(receive("first", "paid"), receive("second", "paid"))))


def scanning(name="scan", *after_sorting):
    nodes = chain(start("scanned", on("message", name)), job("sort"), *after_sorting, end())
    return bpmn(message(name, "=parcel"), process("parcel", nodes))


def scan(stack, *numbers, **options):
    sent = [stack.send("scan", {"parcel": "P1", "n": n}, key="P1", **options) for n in numbers]
    stack.work()
    return sent


def active(stack):
    return [each.variables["n"] for each in stack.instances(state="active")]


def finish_sorting(stack):
    stack.complete(next(stack.waiters(kind="job")).id)


def settle(stack):
    """Tasks that only defer to each other would go on for ever."""
    for _ in range(20):
        if stack.queue:
            stack.run(stack.queue.pop(0))
    assert stack.queue == []


def test_a_line_goes_by_acceptance_where_a_users_transaction_commits_late(stack, postgres_url):
    late = chain(boundary("late", "wait", timer("PT5S")), end())
    stack.deploy(bpmn(PAID, process("payment", row(receive("wait", "paid")), late)))
    stack.started("payment", {"id": 1})
    theirs = create_engine(parse_url(postgres_url))
    with theirs.begin() as connection:
        slow = stack.send("paid", key=1, connection=connection)
        quick = stack.send("paid", key=1)
        stack.advance(10)
    theirs.dispose()
    stack.beat()
    settle(stack)
    assert [stack.message(each).state for each in (slow, quick)] == ["held", "delivered"]


def test_messages_with_the_same_values_under_other_keys_are_different_lines(either_stack):
    stack = either_stack
    keys = [correlation_key(name, {"move": name}) for name in ("source", "target")]
    waits = row(
        receive("out", "move", per_item=("source", "=place")), receive("in", "move", per_item=("target", "=place"))
    )
    stack.deploy(bpmn(keys, process("place", waits)))
    stack.started("place", {"place": "A"})
    stack.send("move", {"source": "B", "target": "A"})
    stack.work()
    stack.send("move", {"source": "A", "target": "B"})
    settle(stack)
    assert [each.state for each in stack.messages()] == ["delivered", "delivered"]


def test_a_gateway_takes_the_oldest_held_message_also_when_they_come_as_tasks(either_stack):
    stack = either_stack
    arms = [chain("race", catch(name, on("message", name)), job(f"after_{name}"), end()) for name in ("yes", "no")]
    stack.deploy(bpmn(process("vote", chain(start("begin"), gateway("eventBased", "race")), arms)))
    stack.send("no")
    stack.send("yes")
    stack.work()
    stack.start("vote")
    stack.run(Advance(stack.take(Advance).tree, again=True))
    assert len(stack.queue) == 2
    stack.queue.reverse()
    stack.work()
    assert [each.name for each in stack.waiters()] == ["after_no"]


class TestBehindAStartKey:
    def test_the_next_starts_when_the_ending_instance_has_taken_the_first(self, either_stack):
        stack = either_stack
        stack.deploy(scanning("scan", receive("again", "scan")))
        scan(stack, 1, 2, 3)
        finish_sorting(stack)
        stack.work()
        assert active(stack) == [3]

    def test_the_next_starts_when_the_first_was_replayed_before_its_turn(self, either_stack):
        stack = either_stack
        stack.deploy(scanning())
        _, second, _ = scan(stack, 1, 2, 3)
        stack.replay(second, name="other")
        finish_sorting(stack)
        stack.work()
        assert active(stack) == [3]

    def test_a_replay_does_not_overtake_a_turn(self, either_stack):
        stack = either_stack
        stack.deploy(scanning())
        _, second, _ = scan(stack, 1, 2, 3)
        finish_sorting(stack)
        with pytest.raises(InvalidInput, match="count it twice"):
            stack.replay(second, name="other")
        assert active(stack) == [2]

    def test_a_turn_that_came_in_time_outlasts_an_outage(self, either_stack):
        stack = either_stack
        stack.deploy(scanning())
        scan(stack, 1, 2, ttl=60)
        finish_sorting(stack)
        stack.advance(120)
        stack.work()
        assert active(stack) == [2]

    def test_a_message_that_the_new_version_no_longer_starts_with_steps_aside(self, either_stack):
        stack = either_stack
        stack.deploy(scanning())
        scan(stack, 1, 2)
        stack.deploy(scanning("label"))
        stack.send("label", {"n": 3}, key="P1")
        stack.work()
        finish_sorting(stack)
        settle(stack)
        assert active(stack) == [3]

    def test_messages_held_before_the_deployment_start_in_order(self, either_stack):
        stack = either_stack
        scan(stack, 1, 2)
        stack.deploy(scanning())
        stack.queue.reverse()
        settle(stack)
        assert active(stack) == [1]


class TestForEachTree:
    def test_a_tree_that_another_worker_has_just_served_is_not_served_again(self, stack):
        stack.deploy(
            bpmn(PAID, process("payment", row(receive("first", "paid"), job("between"), receive("second", "paid"))))
        )
        payment = stack.started("payment", {"id": 1})
        sent = stack.send("paid", key=1, on_many="each")
        delivery = stack.take(Deliver)

        def serve_the_one_tree():
            with stack._dispatcher() as dispatcher:
                dispatcher.transact(lambda work: deliver(work, delivery))

        with stack.before(Before.MATCH, serve_the_one_tree):
            stack.run(delivery)
        finish_sorting(stack)
        assert (stack.message(sent).state, stack.message(sent).receivers) == ("delivered", (payment,))
        assert [each.element_id for each in stack.waiters()] == ["second"]

    def test_a_message_that_is_half_way_through_cannot_be_replayed(self, either_stack):
        stack = either_stack
        stack.deploy(TWICE)
        stack.started("payment", {"id": 1})
        sent = stack.send("paid", key=1, on_many="each")
        with stack._dispatcher() as dispatcher:
            dispatcher.transact(lambda work: deliver(work, stack.queue[0]))
        with pytest.raises(InvalidInput, match="count it twice"):
            stack.replay(sent)
        stack.work()
        assert stack.message(sent).state == "delivered"

    def test_statements_grow_with_the_trees_of_a_business_key_and_no_faster(self, either_stack):
        stack, statements, counts = either_stack, [], []
        stack.deploy(TWICE)
        event.listen(stack._store.engine, "before_cursor_execute", lambda *arguments: statements.append(1))
        for trees in (8, 32):
            for _ in range(trees):
                stack.started("payment", {"id": 1}, business_key=trees)
            statements.clear()
            sent = stack.send("paid", key=1, business_key=trees, on_many="each")
            stack.work()
            counts.append(len(statements))
            assert len(stack.message(sent).receivers) == trees
        assert counts[1] <= 4 * counts[0]


def test_a_tree_whose_lock_is_never_given_up_does_not_hold_the_worker(stack, postgres_url):
    stack.deploy(TWICE)
    stack.started("payment", {"id": 1})
    frozen = create_engine(parse_url(postgres_url))
    with frozen.begin() as connection:
        connection.exec_driver_sql("SELECT FROM orchestrator_instances FOR UPDATE")
        sent = stack.send("paid", key=1)
        stack.work()
        assert stack.message(sent).state == "pending"
    frozen.dispose()
    stack.pass_time(1, step=1)
    assert stack.message(sent).state == "delivered"
