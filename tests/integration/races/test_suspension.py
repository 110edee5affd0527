"""A tree is suspended or resumed in the middle of a delivery."""

import pytest

from orchestrator.models.hooks import Before
from orchestrator.models.scheduling.wakeups import Deliver, RunJob
from tests.integration.races.test_interleavings import DEADLINE, alone, jobs


@pytest.fixture
def payment(stack):
    stack.deploy(DEADLINE)
    return stack.started("payment", {"id": 1})


def test_a_message_is_not_kept_for_a_tree_that_has_just_been_resumed(stack, payment):
    stack.suspend(payment)
    stack.send("paid", key=1)
    with stack.before(Before.TREE_LOCK, lambda: stack.resume(payment)):
        alone(stack, stack.take(Deliver))
    assert jobs(stack) == ["ship"]


def test_a_message_that_was_accepted_before_the_suspension_goes_first(stack, payment):
    stack.handlers["ship"] = lambda: None
    stack.send("paid", key=1)
    stack.suspend(payment)
    stack.run(stack.take(RunJob))
    stack.pass_time(600, step=200)
    assert jobs(stack) == ["ship"]
    stack.resume(payment)
    stack.work()
    assert stack.state(payment) == "completed"


def test_the_sweep_finds_all_that_was_kept_if_the_tasks_of_a_resumption_are_lost(stack, payment):
    stack.handlers["ship"] = lambda: None
    stack.suspend(payment)
    stack.send("paid", key=1, ttl=60)
    stack.pass_time(7200, step=1800)
    stack.advance(1800)
    stack.beat()
    assert stack.queue == []
    stack.resume(payment)
    stack.queue.clear()
    stack.pass_time(600, step=200)
    assert stack.state(payment) == "completed"
