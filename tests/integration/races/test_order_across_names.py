"""Messages of different names, with their tasks in the worst order, on workers that may run ahead of each other."""

import pytest
from sqlalchemy import create_engine

from orchestrator.engine import moments
from orchestrator.models.db.urls import parse_url
from orchestrator.models.scheduling.wakeups import Advance, Deliver
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    end,
    for_each,
    gateway,
    message,
    on,
    process,
    receive,
    row,
    side_by_side,
    start,
    task,
    timer,
)

pytestmark = pytest.mark.usefixtures("like_workers")

NAMES = ("withdrawn", "paid")
OFFER = bpmn(
    [message(name, "=id") for name in (*NAMES, "ready")],
    process(
        "offer",
        chain(start("begin"), receive("first", "ready"), gateway("eventBased", "either")),
        [chain("either", catch(name, on("message", name)), end()) for name in NAMES],
    ),
)


def offers(stack, count, *, ready=True):
    stack.deploy(OFFER)
    for number in range(count):
        stack.start("offer", {"id": number})
    stack.send_many([{"name": "ready", "key": number} for number in range(count * ready)])
    stack.work()


def winners(stack):
    return [each.name for each in stack.messages(state="delivered") if each.name in NAMES]


@pytest.mark.parametrize("obstacle", ["none", "a large payload", "a deployment"])
@pytest.mark.parametrize("backwards", [False, True])
def test_the_message_that_was_sent_first_wins_a_gateway(stack, obstacle, backwards):
    offers(stack, 5)
    payload = {"notes": "x" * 70_000} if obstacle == "a large payload" else {}
    stack.send_many([{"name": "withdrawn", "key": number, "payload": payload} for number in range(5)])
    if obstacle == "a deployment":
        stack.deploy(bpmn(process("unrelated", row(task("nothing")))))
    stack.send_many([{"name": "paid", "key": number} for number in range(5)])
    stack.queue[:] = stack.queue[:: -1 if backwards else 1]
    stack.work()
    assert winners(stack) == ["withdrawn"] * 5


def test_a_step_does_not_run_past_an_early_message_that_nobody_has_routed(stack):
    offers(stack, 1, ready=False)
    stack.send("withdrawn", key=0, ttl=0)
    stack.send("paid", key=0)
    stack.send("ready", key=0)
    stack.queue.reverse()
    stack.work()
    assert [each.state for each in stack.messages()] == ["expired", "delivered", "delivered"]


def test_a_long_step_holds_up_no_other_instance_of_its_process(stack):
    stack.deploy(bpmn(message("paid", "=item"), process("p", row(receive("wait", "paid", for_each("item", "=items"))))))
    bystander = stack.started("p", {"items": ["mine"]})
    stack.start("p", {"items": list(range(3000))})
    stack.run(stack.take(Advance))
    stack.send("paid", key=0)
    stack.advance(30)
    stack.send("paid", key="mine")
    stack.take(Deliver)
    stack.run(stack.take(Deliver))
    assert stack.state(bystander) == "completed"
    assert [each.state for each in stack.messages()] == ["pending", "delivered"]


def test_a_backlog_of_one_group_is_no_work_for_another(stack):
    offers(stack, 3, ready=False)
    stack.deploy(bpmn(process("other", row(receive("wait", "poke")))))
    other = stack.started("other")
    stack.send_many([{"name": "ready", "key": number} for number in range(3)])
    stack.advance("PT1H")
    stack.send("poke")
    stack.run(stack.take(Deliver))
    assert (stack.state(other), len(list(stack.messages(state="pending")))) == ("completed", 3)


def test_a_loop_in_which_no_time_passes_lets_other_triggers_have_their_turn(either_stack, monkeypatch):
    stack = either_stack
    monkeypatch.setattr(moments, "LONGEST_CHAIN", 5)
    again = chain(boundary("late", "wait", timer("=pause")), "wait")
    stack.deploy(bpmn(message("paid", "=id"), process("p", row(receive("wait", "paid")), again)))
    calm = stack.started("p", {"id": 1, "pause": "P1D"})
    spinning = stack.start("p", {"id": 2, "pause": "PT0S"})
    stack.advance(10)
    stack.send_many([{"name": "paid", "key": key} for key in (1, 2)])
    for _ in range(20):
        stack.run(stack.queue.pop(0)) if stack.queue else stack.beat()
    assert [stack.state(each) for each in (calm, spinning)] == ["completed", "completed"]


def test_a_start_in_the_callers_transaction_is_accepted_at_its_commit(stack):
    late = chain(boundary("late", "wait", timer("PT30S")), end())
    stack.deploy(bpmn(message("paid", "=id"), process("p", row(receive("wait", "paid")), late)))
    engine = create_engine(parse_url(stack._store.settings.database_url))
    with engine.begin() as connection:
        stack.start("p", {"id": 1}, connection=connection)
        sent = stack.send("paid", key=1, connection=connection)
        stack.advance(40)
    engine.dispose()
    stack.pass_time(5)
    assert stack.message(sent).state == "delivered"


def test_the_older_of_two_held_messages_gets_a_wait_whichever_task_runs_first(either_stack):
    stack, past = either_stack, catch("past", timer("2020-01-01T00:00:00Z", "Date"))  # It makes the step leave them.
    stack.deploy(bpmn(process("p", side_by_side([receive("wait", "note")], [past]))))
    stack.send("note", {"n": "older"}, business_key="k")
    stack.send("note", {"n": "younger"}, instance_id="i")
    stack.work()
    stack.start("p", business_key="k", instance_id="i")
    stack.run(stack.take(Advance))
    stack.queue.reverse()
    stack.work()
    assert stack.instance("i").variables == {"n": "older"}
