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
from celery.beat import EmbeddedService
from celery.concurrency.thread import TaskPool
from celery.worker import state
from kombu.transport import memory

from orchestrator.client import Client
from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.routes import ENGINE_QUEUE
from orchestrator.settings import variable_name
from orchestrator.tasks.installation import add_engine
from orchestrator.tasks.runtime import runtime_of
from orchestrator.tasks.standalone import new_app

BROKER_URL = "memory://localhost"
JOB_THREADS = 8

# Celery lets these override whatever an app sets, so only they can keep it away from the user's real servers.
_ENVIRONMENT = {
    "CELERY_BROKER_URL": BROKER_URL,
    "CELERY_BROKER_READ_URL": BROKER_URL,
    "CELERY_BROKER_WRITE_URL": BROKER_URL,
    "CELERY_RESULT_BACKEND": "cache+memory://",
    "ORCHESTRATOR_BROKER_URL": "",
}
_SWEEP_INTERVAL = variable_name("sweep_interval")
_task_arrived = Event()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)
        _task_arrived.set()


class Transport(memory.Transport):
    """Kombu's memory transport polls. This one wakes when a task arrives, and lets the worker see a stop in time."""

    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        _task_arrived.clear()
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            _task_arrived.wait(0.1)


class Pool(TaskPool):
    """Gives the engine's queue a thread of its own, so that slow jobs do not delay timers."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._engine = TaskPool(limit=1)

    def on_apply(self, target: Any, args: Any = None, *more: Any, **options: Any) -> Any:
        _name, _id, request, *_ = args
        for_engine = request["delivery_info"]["routing_key"] == ENGINE_QUEUE
        return (self._engine.on_apply if for_engine else super().on_apply)(target, args, *more, **options)

    def on_stop(self) -> None:
        self._engine.on_stop()
        super().on_stop()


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
        with _worker(app), _beat(app), Client(store.settings.database_url, broker_url="") as client:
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
    with _loading(app_name or "Celery"):
        app = find_app(app_name) if app_name else new_app(BROKER_URL)
    if not isinstance(app, Celery):
        raise InvalidInput(f"{app_name} is not a Celery app. Name the app itself, as in shop.tasks:app.")
    app.set_current()
    app.set_default()  # The pool's threads have no current app.
    for module in include:
        with _loading(module):
            import_module(module)
    with _loading(app_name or "Celery"):
        app.loader.import_default_modules()
    add_engine(app, database_url)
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
        broker_transport=f"{__name__}:Transport",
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
        state.should_stop = 0  # type: ignore[assignment]  # The exit code of a warm shutdown.
        _task_arrived.set()
        thread.join()
        state.should_stop = None


@contextmanager
def _beat(app: Celery) -> Iterator[None]:
    # The app's own scheduler class might keep its state in a file or on a server.
    beat: Any = EmbeddedService(app, thread=True, scheduler_cls="celery.beat:Scheduler")
    beat.service.max_interval = 0.1  # It notices a stop only when it wakes.
    beat.start()
    try:
        yield
    finally:
        beat.service.stop()
        beat.join()
