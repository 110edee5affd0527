"""A Celery worker and beat inside this process, on a broker that lives in its memory.

Other processes share only the database. What they store is due at once, and beat enqueues it.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from threading import Event, Thread
from traceback import extract_tb
from typing import Any

from celery import Celery, signals
from celery.app.utils import find_app

from orchestrator import projects
from orchestrator.client import Client
from orchestrator.compat.celery_beat import beat_in_thread
from orchestrator.compat.celery_worker import PoolWithReservedThread, stop_worker
from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.routes import ENGINE_QUEUE
from orchestrator.settings import variable_name
from orchestrator.tasks.installation import add_engine
from orchestrator.tasks.runtime import runtime_of
from orchestrator.tasks.standalone import new_app

BROKER_URL = "memory://localhost"
JOB_THREADS = 8

# These variables override an app's own settings, so only they can keep the app away from the user's real servers.
_ENVIRONMENT = {
    "CELERY_BROKER_URL": BROKER_URL,
    "CELERY_BROKER_READ_URL": BROKER_URL,
    "CELERY_BROKER_WRITE_URL": BROKER_URL,
    "CELERY_RESULT_BACKEND": "cache+memory://",
    "ORCHESTRATOR_BROKER_URL": "",
}
_SWEEP_INTERVAL = variable_name("sweep_interval")


class Pool(PoolWithReservedThread):
    reserved_queue = ENGINE_QUEUE  # So that slow jobs do not delay timers.


@contextmanager
def embedded(
    app_name: str | None = None, include: Sequence[str] = (), database_url: str | None = None
) -> Iterator[Client]:
    """Run the engine for the length of the block, and yield a client for its store. Running jobs may finish.

    The jobs are the tasks of the app, named as for `celery -A`, and the shared tasks of the modules in `include`.
    """
    with _overridden_environment(database_url):
        app = load_app(app_name, include, database_url)
        _keep_in_process(app)
        store = runtime_of(app).store
        store.create_if_embedded()
        store.read(lambda tx: None)  # A store that cannot be used is refused before anything starts.
        with _worker(app), beat_in_thread(app), Client(store.settings.database_url, broker_url="") as client:
            yield client
        store.close()


@contextmanager
def _overridden_environment(database_url: str | None) -> Iterator[None]:
    # A client in another process may publish to the app's real broker, and then only the sweep finds its work.
    values = _ENVIRONMENT | {_SWEEP_INTERVAL: os.environ.get(_SWEEP_INTERVAL) or "0.5"}
    if database_url:  # For the clients that jobs make.
        values[variable_name("database_url")] = database_url
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def load_app(app_name: str | None, include: Sequence[str], database_url: str | None) -> Celery:
    """The user's app or else a new one, with all its tasks and the engine. It becomes the process's current app."""
    if app_name or include:
        sys.path.insert(0, "")  # As under `celery -A`.
    project = None if database_url else projects.current
    with _loading(app_name or "Celery"):
        app = find_app(app_name) if app_name else project.app if project else new_app(BROKER_URL)
    if not isinstance(app, Celery):
        raise InvalidInput(f"{app_name} is not a Celery app. Name the app itself, as in shop.tasks:app.")
    app.set_current()
    app.set_default()  # The pool's threads have no current app.
    for module in include:
        with _loading(module):
            import_module(module)
    with _loading(app_name or "Celery"):
        app.loader.import_default_modules()
    add_engine(app, project.database_url if project else database_url)
    store = runtime_of(app).store
    if database_url and store.settings.database_url != database_url:
        raise InvalidInput(f"{app_name} chooses its own database, at {store.place}. Leave out --database-url.")
    return app


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        theirs = [each for each in extract_tb(error.__traceback__) if each.name == "<module>"]
        place = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
        raise InvalidInput(f"{name} cannot be loaded{place}: {type(error).__name__}: {error}") from error


def _keep_in_process(app: Any) -> None:
    os.environ.update(_ENVIRONMENT)  # Loading the app may have read a .env file over them.
    app.conf.update(
        broker_transport="orchestrator.compat.kombu:MemoryTransport",
        broker_transport_options={},
        broker_use_ssl=False,
        worker_enable_remote_control=False,
        worker_send_task_events=False,
        worker_state_db=None,
    )
    queues = app.amqp.queues
    for name in runtime_of(app).job_queues():
        queues.select_add(queues.get(name) or queues.new_missing(name))


@contextmanager
def _worker(app: Any) -> Iterator[None]:
    ready = Event()

    def announce(consumer: object) -> None:
        signals.worker_ready.send(sender=consumer)
        ready.set()

    worker = app.WorkController(
        pool_cls=Pool,
        concurrency=JOB_THREADS,
        prefetch_multiplier=0,  # Waiting jobs must not use up the engine's share of a prefetch limit.
        ready_callback=announce,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    thread = Thread(target=worker.start, name="worker", daemon=True)
    thread.start()
    try:
        while not ready.wait(0.05):
            if not thread.is_alive():
                raise Unavailable("The embedded worker did not start. Its log has the cause.")
        yield
    finally:
        stop_worker(thread)
