"""The order that waits for one confirmation per item, and the worked trace through it."""

import json
import subprocess
import sys

from tests.support import drawing as d
from tests.support.waiting import eventually

ORDER = d.bpmn(
    d.process(
        "order",
        d.row(
            d.receive(
                "confirmed",
                "confirm",
                d.for_each("item", "=items", output=("confirmations", "={item: item, by: by}")),
                per_item=("itemKey", "=item"),
            )
        ),
    ),
    d.correlation_key("itemKey", {"confirm": "=sku"}),
)

PAYMENT = d.bpmn(d.process("payment", d.row(d.receive("wait", "paid"))), d.message("paid", "=id"))

NAP = d.bpmn(d.process("nap", d.row(d.catch("sleep", d.timer("=length")))))

_BARE_PRODUCER = """
import json, sys
sys.modules["orchestrator"] = None
from celery import Celery
print(Celery(broker=sys.argv[1]).send_task(sys.argv[2], kwargs=json.loads(sys.argv[3])).id)
"""


def enqueue_from_outside(broker_url, task, **arguments):
    """From a process in which the package cannot be imported. Returns the task's id."""
    command = [sys.executable, "-c", _BARE_PRODUCER, broker_url, task, json.dumps(arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout.strip()


def waiting_keys(client, instance_id):
    return [waiter.key for waiter in client.waiters(instance_id, kind="message")]


def run_the_trace(stack, worker):
    """Item "b" is confirmed first, and the worker is killed before "a" is."""
    client = stack.client
    client.deploy(ORDER)
    order = client.start("order", {"items": ["a", "b"]})
    eventually(lambda: waiting_keys(client, order) == ["a", "b"], stack.logs)

    deliver = "orchestrator.deliver_message"
    first = enqueue_from_outside(stack.broker_url, deliver, name="confirm", payload={"sku": "b", "by": "south"})
    eventually(lambda: waiting_keys(client, order) == ["a"], stack.logs)
    worker.kill()

    second = enqueue_from_outside(stack.broker_url, deliver, name="confirm", payload={"sku": "a", "by": "north"})
    assert waiting_keys(client, order) == ["a"]
    worker.restart()

    confirmations = client.wait(order, 30).variables["confirmations"]
    assert confirmations == [{"item": "a", "by": "north"}, {"item": "b", "by": "south"}]
    assert [(each.id, each.state, each.receivers) for each in client.messages()] == [
        (first, "delivered", (order,)),
        (second, "delivered", (order,)),
    ]
