"""Two transactions that meet at the worst moment. A hook runs the second inside the first."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from sqlalchemy import create_engine

from orchestrator.models.db.urls import parse_url
from orchestrator.models.hooks import Before
from orchestrator.models.scheduling.wakeups import Advance, Broadcast, Deliver, Fire, RunJob
from orchestrator.service.runtime import dispatcher, ordering
from orchestrator.service.runtime.outcomes import Waits
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    correlation_key,
    end,
    for_each,
    gateway,
    job,
    learns,
    message,
    on,
    process,
    receive,
    row,
    scope,
    start,
    timer,
)
from tests.support.manual_sandbox import Death, ManualSandbox, die

PAID = message("paid", "=id")
PAYMENT = bpmn(PAID, process("payment", row(receive("wait", "paid"))))
DEADLINE = bpmn(
    PAID,
    process(
        "payment",
        row(receive("wait", "paid"), job("ship")),
        chain(boundary("late", "wait", timer("PT1H")), job("give_up"), end()),
    ),
)
SCAN = bpmn(process("parcel", chain(start("scanned", on("message", "scan")), job("sort"), end())))
GO = bpmn(process("runner", row(catch("ready", on("signal", "go")))))


def jobs(stack):
    return [each.name for each in stack.waiters(kind="job")]


def alone(stack, wakeup):
    """Run a delivery as it runs when it does not qualify for a batch."""
    with stack._store.engine.connect() as connection:
        connection.exec_driver_sql(f"UPDATE orchestrator_messages SET attempts = 1 WHERE seq = {wakeup.message}")
    stack.run(wakeup)


class TestTheLostWakeup:
    """A job's completion opens the subscription, and until its commit nobody can know that it is under way."""

    @pytest.fixture
    def racers(self, stack):
        waiting = row(job("prepare"), receive("wait", "paid"), job("ship"))
        late = chain(boundary("late", "wait", timer("PT1H")), job("give_up"), end())
        stack.deploy(bpmn(PAID, process("payment", waiting, late)))
        stack.started("payment", {"id": 1})
        [preparing] = stack.waiters()

        def hold():
            stack.send("paid", key=1, message_id="sent")
            stack.run(stack.take(Deliver))

        return lambda: stack.complete(preparing.id), hold

    def test_the_opener_finds_a_message_that_was_held_before_its_commit(self, stack, racers):
        opening, holding = racers
        with stack.before(Before.COMMIT, holding):
            opening()
        assert stack.message("sent").state == "held"
        stack.work()
        assert jobs(stack) == ["ship"]

    def test_the_holder_finds_a_subscription_that_opened_before_its_commit(self, stack, racers, monkeypatch):
        opening, holding = racers
        monkeypatch.setattr(ordering, "before_result", lambda *arguments, **options: None)  # It has looked already.
        with stack.before(Before.HOLD, opening):
            holding()
        assert stack.message("sent").state == "held"
        stack.work()
        assert jobs(stack) == ["ship"]

    def test_beat_finds_them_when_the_later_one_dies_before_it_looks(self, stack, racers):
        opening, holding = racers

        def hold_then_doom_the_opener():
            holding()
            doomed.enter_context(stack.before(Before.RECHECK, die))

        with ExitStack() as doomed, stack.before(Before.COMMIT, hold_then_doom_the_opener), pytest.raises(Death):
            opening()
        assert (stack.queue, stack.message("sent").state) == ([], "held")
        stack.pass_time(5)
        assert jobs(stack) == ["ship"]

    def test_a_message_whose_waiter_came_in_time_does_not_expire_while_workers_are_down(self, stack, racers):
        opening, holding = racers
        with stack.before(Before.COMMIT, holding):
            opening()
        stack.queue.clear()
        stack.advance("P9D")
        stack.pass_time(5)
        assert jobs(stack) == ["ship"]

    def test_a_message_that_was_held_unseen_still_beats_the_deadline(self, stack, racers):
        opening, holding = racers
        with stack.before(Before.COMMIT, holding):
            opening()
        stack.queue.clear()
        stack.advance("PT2H")
        stack.beat()
        stack.run(stack.take(Fire))
        assert jobs(stack) == ["ship"]

    @pytest.mark.parametrize("opener_survives", [True, False])
    def test_a_signal_reaches_a_step_that_began_before_it_and_commits_after(self, stack, opener_survives):
        stack.deploy(GO)
        instance = stack.start("runner")
        with stack.before(Before.COMMIT, lambda: (stack.signal("go"), stack.run(stack.take(Broadcast)))):
            stack.run(stack.take(Advance))
        if opener_survives:
            stack.work()
        else:
            stack.queue.clear()
            stack.pass_time(5)
        assert stack.state(instance) == "completed"

    def test_the_end_of_an_instance_finds_a_start_message_that_was_held_meanwhile(self, stack):
        stack.deploy(SCAN)
        stack.send("scan", key="P1")
        stack.work()
        second = stack.send("scan", key="P1")
        holding = stack.take(Deliver)
        [sorting] = stack.waiters()
        with stack.before(Before.COMMIT, lambda: stack.run(holding)):
            stack.complete(sorting.id)
        assert stack.message(second).state == "held"
        stack.work()
        assert [each.state for each in stack.instances()] == ["completed", "active"]


@pytest.fixture
def repairs_came_first(monkeypatch):
    """As if each repair had begun before the message was accepted, and so had not let it go first."""
    monkeypatch.setattr(ordering.Earlier, "in_tree", lambda *arguments, **options: None)
    monkeypatch.setattr(ordering.Earlier, "in_group", lambda *arguments, **options: None)
    monkeypatch.setattr(UnitOfWork, "_refuse_overtaking", lambda *arguments: None)


@pytest.mark.usefixtures("repairs_came_first")
@pytest.mark.parametrize("in_batch", [True, False])
def test_a_message_stays_available_when_its_waiter_closes_between_match_and_lock(stack, in_batch):
    stack.deploy(PAYMENT)
    first = stack.started("payment", {"id": 1})
    sent = stack.send("paid", key=1)
    with stack.before(Before.BATCH_LOCK if in_batch else Before.TREE_LOCK, lambda: stack.cancel(first)):
        stack.run(stack.take(Deliver)) if in_batch else alone(stack, stack.take(Deliver))
    assert stack.message(sent).state == "held"
    second = stack.started("payment", {"id": 1})
    assert stack.message(sent).receivers == (second,)


@pytest.mark.usefixtures("repairs_came_first")
def test_a_key_learned_between_match_and_lock_turns_the_message_away(stack):
    keys = correlation_key("order", {"paid": "order"})
    stack.deploy(bpmn(keys, process("payment", row(receive("wait", "paid")), learns("order", "id"))))
    instance = stack.started("payment")
    sent = stack.send("paid", {"order": 2})
    with stack.before(Before.TREE_LOCK, lambda: stack.set_variables(instance, {"id": 1})):
        alone(stack, stack.take(Deliver))
    assert (stack.message(sent).state, stack.state(instance)) == ("held", "active")


@pytest.fixture
def overtaking(monkeypatch):
    """As a worker does once it has met a frozen one's lock."""
    monkeypatch.setattr(dispatcher.Dispatcher, "_eased", lambda self, permit: replace(permit, waits=Waits.NECESSARY))


@pytest.mark.usefixtures("like_workers", "overtaking")
def test_two_trees_cannot_take_one_held_message(stack):
    stack.deploy(PAYMENT)
    sent = stack.send("paid", key=1)
    stack.work()
    slow, quick = stack.start("payment", {"id": 1}), stack.start("payment", {"id": 1})
    first, second = stack.take(Advance), stack.take(Advance)
    with stack.before(Before.CLAIM, lambda: stack.run(second)):
        stack.run(first)
    stack.work()
    assert (stack.message(sent).receivers, stack.state(slow)) == ((quick,), "active")


def test_one_message_cannot_be_delivered_by_two_workers(stack):
    stack.deploy(bpmn(PAID, process("payment", row(receive("first", "paid"), receive("second", "paid")))))
    stack.started("payment", {"id": 1})
    stack.send("paid", key=1)
    delivery = stack.take(Deliver)
    with stack.before(Before.TREE_LOCK, lambda: stack.run(delivery)):
        alone(stack, delivery)
    assert [each.element_id for each in stack.waiters()] == ["second"]


@pytest.mark.usefixtures("like_workers", "overtaking")
def test_two_messages_with_one_key_cannot_both_start_an_instance(stack):
    either = [chain(start(name, on("message", name)), "sort") for name in ("scan", "label")]
    stack.deploy(bpmn(process("parcel", either, chain(job("sort"), end()))))
    slow, quick = stack.send("scan", key="P1"), stack.send("label", key="P1")
    first, second = stack.take(Deliver), stack.take(Deliver)
    with stack.before(Before.NEW_TREE, lambda: stack.run(second)):
        stack.run(first)
    assert [stack.message(each).state for each in (slow, quick)] == ["held", "delivered"]
    assert len(list(stack.instances())) == 1


def test_equal_keys_are_served_in_order_whichever_task_runs_first(either_stack):
    stack = either_stack
    each_step = for_each("step", "=[1, 2, 3]", output=("seen", "=n"), sequential=True)
    stack.deploy(bpmn(PAID, process("payment", row(receive("wait", "paid", each_step)))))
    instance = stack.started("payment", {"id": 1})
    for n in "abc":
        stack.send("paid", {"n": n}, key=1)
    stack.queue.reverse()
    stack.work()
    assert stack.instance(instance).variables["seen"] == ["a", "b", "c"]


def test_a_message_whose_id_becomes_visible_late_is_still_served(stack, postgres_url):
    stack.deploy(PAYMENT)
    instances = [stack.started("payment", {"id": id}) for id in (1, 2)]
    theirs = create_engine(parse_url(postgres_url))
    with theirs.begin() as connection:
        stack.send("paid", key=1, connection=connection)
        stack.send("paid", key=2)
        stack.pass_time(10)
        assert [stack.state(each) for each in instances] == ["active", "completed"]
    theirs.dispose()
    stack.pass_time(5)
    assert stack.state(instances[0]) == "completed"


@pytest.mark.parametrize("first", [Deliver, Fire])
@pytest.mark.parametrize(("sent_after", "outcome"), [("PT59M", "ship"), ("PT61M", "give_up")])
def test_time_decides_between_message_and_timer_whichever_task_runs_first(either_stack, first, sent_after, outcome):
    stack = either_stack
    stack.deploy(DEADLINE)
    stack.started("payment", {"id": 1})
    stack.advance(sent_after)
    stack.send("paid", key=1)
    stack.advance("PT5H")
    stack.beat()
    stack.run(stack.take(first))
    stack.work()
    assert jobs(stack) == [outcome]


def test_a_deadline_waits_for_every_earlier_message_of_a_chain(either_stack):
    stack = either_stack
    steps = scope("steps", row(receive("pay", "paid"), receive("sign", "signed")))
    late = chain(boundary("late", "steps", timer("PT1H")), job("give_up"), end())
    stack.deploy(bpmn(PAID, message("signed", "=id"), process("deal", row(steps, job("ship")), late)))
    stack.started("deal", {"id": 1})
    stack.send("paid", key=1)
    stack.send("signed", key=1)
    stack.queue.clear()
    stack.advance("PT2H")
    stack.beat()
    stack.run(stack.take(Fire))
    assert jobs(stack) == ["ship"]


def test_a_pending_message_gets_its_keys_from_a_version_deployed_after_it(either_stack):
    stack = either_stack
    sent = stack.send("paid", {"order": 7})
    keys = correlation_key("order", {"paid": "order"})
    stack.deploy(bpmn(keys, process("payment", row(receive("wait", "paid")), learns("order", "id"))))
    stack.work()
    other, right = stack.started("payment", {"id": 6}), stack.started("payment", {"id": 7})
    assert (stack.message(sent).receivers, stack.state(other)) == ((right,), "active")


def test_an_earlier_signal_wins_a_gateway_whichever_task_runs_first(either_stack):
    stack = either_stack
    arms = [chain("race", catch(name, on("signal", name)), job(f"after_{name}"), end()) for name in ("yes", "no")]
    stack.deploy(bpmn(process("vote", chain(start("begin"), gateway("eventBased", "race")), arms)))
    stack.started("vote")
    stack.signal("no")
    stack.signal("yes")
    stack.queue.reverse()
    stack.work()
    assert jobs(stack) == ["after_no"]


def test_the_result_of_an_attempt_that_lost_its_lease_changes_nothing(either_stack):
    stack = either_stack
    stack.deploy(bpmn(process("order", row(job("charge"), job("ship")))))
    attempts = []

    def charge():
        attempts.append(attempt := len(attempts) + 1)
        if attempt == 1:
            stack.pass_time(35)
        return {"charged_by": attempt}

    stack.handlers["charge"] = charge
    instance = stack.started("order")
    assert (attempts, stack.instance(instance).variables, jobs(stack)) == ([1, 2], {"charged_by": 2}, ["ship"])


class TestAChunkedStepActsAsOne:
    @pytest.fixture
    def half_open(self, database_url, monkeypatch):
        monkeypatch.setenv("ORCHESTRATOR_CHUNK_SIZE", "300")

        with ManualSandbox(database_url) as stack:
            lines = for_each("item", "=for i in 1..300 return i")
            both = chain(start("begin"), gateway("parallel", "fork"), receive("wait", "confirm", lines), end())
            stack.deploy(bpmn(message("confirm", "=item"), process("order", both, chain("fork", job("note"), end()))))
            instance = stack.start("order")
            while not list(stack.waiters(kind="message")):
                stack.run(stack.take(Advance))
            assert len(list(stack.waiters(kind="message"))) < 300
            yield stack, instance

    def test_messages_wait_for_its_end(self, half_open):
        stack, _ = half_open
        sent = [stack.send("confirm", key=key) for key in (1, 300)]
        stack.run(stack.take(Deliver))
        stack.run(stack.take(Deliver))
        assert [stack.message(each).state for each in sent] == ["pending", "pending"]
        stack.pass_time(5)
        stack.pass_time(5)
        assert [stack.message(each).state for each in sent] == ["delivered", "delivered"]
        assert len(list(stack.waiters(kind="message"))) == 298

    def test_its_jobs_are_announced_when_it_ends(self, half_open):
        stack, _ = half_open
        stack.beat()
        assert (jobs(stack), [each for each in stack.queue if isinstance(each, RunJob)]) == (["note"], [])
        stack.handlers["note"] = lambda: None
        stack.work()
        stack.pass_time(5)
        assert jobs(stack) == []

    def test_cancellation_overtakes_it(self, half_open):
        stack, instance = half_open
        stack.cancel(instance)
        assert (stack.state(instance), list(stack.waiters())) == ("cancelled", [])
        assert sum(each.element_id == "wait" and each.event == "started" for each in stack.history(instance)) < 300
