import os
from decimal import Decimal
from pathlib import Path
from threading import Event

from celery import Celery, Task, current_task
from celery.exceptions import SoftTimeLimitExceeded
from kombu import Queue

import models  # noqa: TID251  The user's own.
from orchestrator import Client, current_job
from orchestrator.tasks import install

app = Celery("shop", include=["billing"])
install(app, database_url=os.environ["SHOP_DATABASE"])
client = Client()


class Unlimited:
    """Only the engine's tasks are left to the app's default rate limit."""

    def annotate(self, task):
        return None if task.name.startswith("orchestrator.") else {"rate_limit": 0}


def by_shelf(name, args, kwargs, options, **rest):
    return {"queue": kwargs["shelf"]} if name == "tasks.price" else None


app.conf.update(
    broker_url=os.environ["SHOP_BROKER"],
    result_backend=os.environ["SHOP_BROKER"],
    task_default_queue="shop",
    task_queues=[Queue(name, routing_key=name) for name in ("shop", "cards", "post", "print")],
    task_create_missing_queues=False,
    task_routes=[{"tasks.mail*": {"queue": "post"}, "tasks.label": {"routing_key": "print"}}, by_shelf],
    task_serializer="pickle",
    result_serializer="pickle",
    accept_content=["pickle"],
    task_default_rate_limit="1/h",
    task_annotations=Unlimited(),
    task_acks_late=True,
    beat_schedule={"pulse": {"task": "tasks.pulse", "schedule": 0.5}},
)


def arrival():
    """The queue and the worker of the running job."""
    request = current_task.request
    return [request.delivery_info["routing_key"], request.hostname.partition("@")[0]]


@app.task
def pulse():
    with Path("pulses").open("a") as pulses:
        pulses.write(".")


@app.task
def distinct(items):
    return set(items)


@app.task
def price(item, count=1):
    return {"total": models.PRICES[item] * count, "arrival": arrival()}


@app.task
def tax(total: Decimal):
    return {"tax": total * Decimal("0.1")}


@app.task(bind=True)
def introspect(self, item):
    job = current_job()
    seen = {name: getattr(job, name) for name in ("attempt", "instance_id", "element_id", "headers", "variables")}
    return {"job": seen, "task": [self.name, current_task.name, self.request.id == job.idempotency_key, item]}


class InContext(Task):
    def __call__(self, *args, **kwargs):
        return super().__call__(*args, **kwargs) | {"wrapped": True}


@app.task(base=InContext)
def wrapped():
    return {}


@app.task(queue="cards")
def charge():
    return {"charge": arrival()}


@app.task
def mail():
    return {"mail": arrival()}


@app.task
def label():
    return {"label": arrival()}


@app.task(soft_time_limit=1)
def dawdle():
    try:
        Event().wait(120)
    except SoftTimeLimitExceeded:
        return {"interrupted": True}


@app.task(time_limit=2)
def hang():
    Event().wait(120)


@app.task
def notify(order):
    client.send("paid", {"by": os.getpid()}, key=order)


if os.environ.get("SHOP_HAS_NEW_TASK"):

    @app.task
    def novel():
        return {"novel": True}
