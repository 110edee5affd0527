"""A user's app with settings of the test's choosing, as a module in a stack's folder."""

import runpy
from textwrap import dedent

from tests.support import drawing as d
from tests.support.waiting import eventually

_MODULE = """
from pathlib import Path
from celery import Celery
from kombu import Exchange, Queue
from orchestrator.tasks import install

app = Celery("shop", broker={broker_url!r}, set_as_current=False)
{before_install}
install(app, database_url={database_url!r})
{settings}

@app.task(name="work", shared=False)
def work():
    delivery = work.request.delivery_info
    return dict(arrival=[delivery["routing_key"], delivery["priority"] or 0])

@app.task(name="note", shared=False)
def note(text):
    with Path("notes").open("a") as notes:
        notes.write(text)
"""


def write_app(stack, settings="", *, before_install="", name="shop"):
    """It becomes the app of the stack's further processes, which get no URL from their environment."""
    path = stack.folder / f"{name}.py"
    urls = {"broker_url": stack.broker_url, "database_url": stack.database_url}
    path.write_text(_MODULE.format(settings=dedent(settings), before_install=dedent(before_install), **urls))
    stack.app = name
    for variable in ("ORCHESTRATOR_BROKER_URL", "ORCHESTRATOR_DATABASE_URL"):
        stack.environment.pop(variable, None)
    return path


def load_app(path):
    return runpy.run_path(str(path))["app"]


def run_job(stack, client):
    """The routing key and priority with which a job arrives. Without a beat, only the client's task can start it."""
    with client:
        client.deploy(d.bpmn(d.process("job", d.row(d.job("work")))))
        instance_id = client.start("job")
        eventually(lambda: list(client.instances("job", "completed")), stack.logs)
        return client.instance(instance_id).variables["arrival"]
