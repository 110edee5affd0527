"""An app whose tasks use Celery's options. What they and their hooks see is appended to the file `seen`."""

import asyncio
import json
import os
import signal
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from celery import Celery, Task, signals
from celery.exceptions import Reject, SoftTimeLimitExceeded
from pydantic import BaseModel

from orchestrator import current_job
from orchestrator.tasks import install
from tests.support.waiting import eventually

app = Celery("options", broker=os.environ["ORCHESTRATOR_BROKER_URL"])
install(app)


def by_pool(name, args, kwargs, options, **rest):
    return {"queue": kwargs["pool"]} if name.startswith("routed.") else None


app.conf.task_routes = [{"unrouted.*": {"queue": "orchestrator.jobs"}}, by_pool]


def note(*what):
    with Path("seen").open("a") as seen:
        seen.write(json.dumps(what) + "\n")


class Hooked(Task):
    def before_start(self, task_id, args, kwargs):
        note(kwargs["tag"], "before_start")

    def on_success(self, retval, task_id, args, kwargs):
        note(kwargs["tag"], "on_success")

    def on_retry(self, exc, task_id, args, kwargs, einfo):
        note(kwargs["tag"], "on_retry", type(exc).__name__)

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        note(kwargs["tag"], "on_failure", type(exc).__name__)

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        note(kwargs["tag"], "after_return", status)


def _note_signal(signal, sender, **_):
    note("signal", signal.name, sender.name)


for each in (signals.task_prerun, signals.task_success, signals.task_retry, signals.task_failure, signals.task_postrun):
    each.connect(_note_signal)


@app.task(name="routed.flaky", base=Hooked, autoretry_for=(ConnectionError,), max_retries=1, default_retry_delay=0.1)
def flaky(tag, pool, card, failures):
    if current_job().attempt <= failures:
        raise ConnectionError(card)
    return {"echo": card, "queue": flaky.request.delivery_info["routing_key"]}


class Bill(BaseModel):
    total: Decimal


@app.task(name="routed.meeting", bind=True)
async def meeting(self, pool, bill: Bill):
    """It ends only while another one runs too."""
    Path(f"{pool}.{self.request.id}.met").touch()
    while len(list(Path().glob(f"{pool}.*.met"))) < 2:
        await asyncio.sleep(0.01)
    return Bill(total=bill.total * 3)


@app.task(name="routed.gated")
def gated(pool):
    job = current_job()
    note(job.instance_id, job.attempt, job.idempotency_key)
    eventually(lambda: job.cancelled or Path(f"go.{job.instance_id}").exists(), "the test", timeout=120)
    note(job.instance_id, "cancelled" if job.cancelled else "done")


@app.task(name="routed.hang", base=Hooked, time_limit=2)
def hang(tag, pool):
    time.sleep(120)


@app.task(name="die", base=Hooked)
def die(tag):
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="dawdle", soft_time_limit=1.5)
async def dawdle():
    try:
        await asyncio.sleep(120)
    except SoftTimeLimitExceeded:
        return {"interrupted": True}


@app.task(name="later", bind=True)
def later(self, how):
    raise self.retry(**{"countdown": 86_400} if how == "countdown" else {"eta": datetime.now(UTC) + timedelta(days=1)})


@app.task(name="reject")
def reject():
    first = not Path("rejected").exists()
    Path("rejected").touch()
    raise Reject("not mine", requeue=first)


@app.task(name="limited", rate_limit="1/h")
def limited():
    note("limited", current_job().attempt)


@app.task(name="unrouted.quick")
def quick():
    return {"quick": True}
