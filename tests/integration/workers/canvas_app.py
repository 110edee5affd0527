"""An app whose canvases run on plain Celery, with a result backend, and on the engine. Calls are noted in `calls`."""

import json
import os
import time
from hashlib import sha256
from pathlib import Path

from celery import Celery, Task
from celery.exceptions import SoftTimeLimitExceeded

from orchestrator.tasks import install


def note(*what):
    with Path("calls").open("a") as calls:
        calls.write(json.dumps(what) + "\n")


def make_app(url):
    app = Celery("canvases", broker=url, backend=url, set_as_current=False)

    def by_argument(name, args, kwargs, options, **rest):
        return {"queue": args[0]} if name == "routed" else None

    app.conf.task_routes = [by_argument]

    def add(name, **options):
        return app.task(name=name, shared=False, **options)

    def passed_on(self, *args, **kwargs):
        """It depends on every argument, with its type, and has the last one as it is."""
        described = ascii([self.name, args, sorted(kwargs.items())])
        note(described)
        return [sha256(described.encode()).hexdigest()[:6], *args[-1:]]

    for name in ("a", "b", "c"):
        add(name, bind=True)(passed_on)

    @add("become", bind=True)
    def become(self: Task, *args):
        return self.replace(app.signature(json.loads(args[-1])))

    def where(self, *_):
        delivery = self.request.delivery_info
        return [self.request.hostname, delivery["routing_key"], delivery["priority"], self.request.timelimit]

    for name in ("where", "routed"):
        add(name, bind=True)(where)

    @add("slow")
    def slow(tag):
        note(tag, "slow")
        try:
            time.sleep(30)
        except SoftTimeLimitExceeded:
            return "interrupted"

    @add("fails")
    def fails(*args):
        raise KeyError(*args)

    @add("alert")
    def alert(request, error, traceback, tag):
        note(tag, "alert", type(error).__name__)

    return app


if url := os.environ.get("ORCHESTRATOR_BROKER_URL"):
    app = make_app(url)
    install(app)
