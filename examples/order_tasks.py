"""The jobs of the order process: ordinary Celery tasks, each given the variables that its signature names."""

import os
from typing import Any

from celery import Celery
from celery.utils.log import get_task_logger

from orchestrator import current_job
from orchestrator.tasks import install

app = Celery("shop", broker=os.environ.get("ORCHESTRATOR_BROKER_URL"))
install(app)
log = get_task_logger(__name__)


@app.task(name="shop.reserve")
def reserve(order_id: str, item: dict[str, Any]) -> None:
    # A job runs at least once. Every attempt has the same key, so a stock system can tell a repeat.
    request = current_job().idempotency_key
    log.info("Reserved %s of %s for order %s, request %s", item["quantity"], item["sku"], order_id, request)


@app.task(name="shop.release")
def release(order_id: str, item: dict[str, Any]) -> None:
    # It also runs for a `reserve` that was cancelled midway, so it relies on nothing that `reserve` returns.
    log.info("Released %s for order %s", item["sku"], order_id)


@app.task(name="shop.remind_warehouse")
def remind_warehouse(order_id: str, item: dict[str, Any]) -> None:
    log.info("Order %s still waits for %s", order_id, item["sku"])


@app.task(name="shop.apologise")
def apologise(order_id: str) -> None:
    log.info("Order %s cannot be filled", order_id)


@app.task(name="shop.ship")
def ship(order_id: str, parcels: list[str]) -> None:
    log.info("Shipped order %s in %s", order_id, ", ".join(parcels))


@app.task(name="shop.report_incident")
def report_incident(incident_id: str, element_id: str, code: str, business_key: str | None) -> None:
    """Not a job, but a hook, which the release step of shop.py adds. A real one would page somebody."""
    log.warning(
        "Order %s has stopped at %s with %s: orchestrator retry %s", business_key, element_id, code, incident_id
    )
