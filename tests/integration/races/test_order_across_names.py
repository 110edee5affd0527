"""Messages of different names, with their tasks in the worst order, on workers that may run ahead of each other."""

import pytest

from orchestrator.models.scheduling.wakeups import Advance, Deliver
from tests.support.drawing import (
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
    start,
    task,
)

pytestmark = pytest.mark.usefixtures("with_slack")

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
