"""A team's Celery app, with the engine installed and four trivial tasks."""

import os

from celery import Celery

from orchestrator.tasks import install

app = Celery(broker=os.environ["ORCHESTRATOR_BROKER_URL"])
install(app)


@app.task(name="reserve")
def reserve(id: str) -> dict[str, str]:
    return {"reserved": id}


@app.task(name="charge")
def charge(reserved: str) -> dict[str, str]:
    return {"charged": reserved}


@app.task(name="ship")
def ship(charged: str) -> dict[str, str]:
    return {"receipt": f"for {charged}"}


@app.task(name="double")
def double(item: int) -> dict[str, int]:
    return {"doubled": 2 * item}
