"""`orchestrator demo`: two orders, confirmations out of order and twice, and a timeout."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

from celery import shared_task

from orchestrator.cli.output import json_text, write_heading, write_line, write_table
from orchestrator.client import Client
from orchestrator.errors import StillActive
from orchestrator.tasks.embedded import embedded

MODEL = Path(__file__).with_name("order.bpmn")
STEP_TIMEOUT = 60.0  # Seconds. A step normally takes less than one.


@shared_task(name="ship_order")
def ship_order(warehouses: list[str]) -> dict[str, str]:
    return {"outcome": f"shipped from {' and '.join(warehouses)}"}


@shared_task(name="refund_order")
def refund_order() -> dict[str, str]:
    return {"outcome": "refunded"}


def run() -> None:
    with (
        TemporaryDirectory(prefix="orchestrator-demo-") as folder,
        embedded(database_url=f"sqlite:///{Path(folder, 'store.db')}") as client,
    ):
        client.deploy(MODEL)
        write_line("A Celery worker and beat are running in this process, on a temporary SQLite store.")
        write_line(f"The model, which opens in a BPMN modeler: {MODEL}")
        _run_steps(client)
    write_line()
    write_line("To go on: run `orchestrator dev`, then `deploy`, `start`, `send` and `waiters` in a second terminal.")


def _run_steps(client: Client) -> None:
    _announce("1. Two orders start. Each waits for a confirmation of items a and b, and has its own timer.")
    for order in ("order-1", "order-2"):
        client.start("order", {"items": ["a", "b"]}, instance_id=order)
    _until(lambda: len(list(client.waiters())) == 6, "the orders to start")
    _show_waiters(client)

    _announce("2. Item b of order-1 is confirmed before item a. Only that one waiter goes.")
    _confirm(client, "b", "Berlin")
    _show_waiters(client)

    _announce("3. The same confirmation comes again. Its id is known, so nothing changes.")
    _confirm(client, "b", "Berlin")
    write_line(f"Messages stored: {len(list(client.messages()))}")
    _show_waiters(client)

    _announce("4. Item a is confirmed. Each payload stays with its item, and a Celery task ships the order.")
    _confirm(client, "a", "Antwerp")
    _show_outcome(client, "order-1")
    _show_waiters(client)

    _announce("5. Nobody confirms order-2. To save the hour, its timer is moved to a second from now; beat fires it.")
    [timer] = client.waiters(kind="timer")
    client.reschedule(timer.id, datetime.now(UTC) + timedelta(seconds=1))
    _show_outcome(client, "order-2")
    _show_waiters(client)


def _announce(step: str) -> None:
    write_line()
    write_heading(step)


def _confirm(client: Client, item: str, warehouse: str) -> None:
    payload, message_id = {"warehouse": warehouse}, f"webhook-{item}"
    write_line(
        f"$ orchestrator send confirm --instance-id order-1 --key {item} "
        f"--message-id {message_id} --payload '{json_text(payload)}'"
    )
    client.send("confirm", payload, instance_id="order-1", key=item, message_id=message_id)
    _until(lambda: client.message(message_id).state == "delivered", "the delivery")


def _show_waiters(client: Client) -> None:
    rows = [
        (each.instance_id, each.element_id, each.kind, each.name, each.key, each.due_at) for each in client.waiters()
    ]
    write_table(("INSTANCE", "ELEMENT", "KIND", "NAME", "KEY", "DUE AT"), rows, "Nothing is waiting.")
    sys.stdout.flush()


def _show_outcome(client: Client, order: str) -> None:
    instance = client.wait(order, STEP_TIMEOUT)
    write_line(f"{order} is {instance.state}: {instance.variables['outcome']}.")


def _until(condition: Callable[[], bool], what: str) -> None:
    deadline = monotonic() + STEP_TIMEOUT
    while not condition():
        if monotonic() > deadline:
            raise StillActive(f"The demo has waited {STEP_TIMEOUT:.0f} seconds for {what}, and gives up.")
        sleep(0.01)
