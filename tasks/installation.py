"""Adding the engine to a Celery app, without changing what the app already does."""

import gc
import inspect
import logging
from typing import Any

from celery import Celery, signals

from orchestrator import apps, brokers
from orchestrator.compat import celery_beat, celery_tracing
from orchestrator.compat.celery_app import has_selected_queues
from orchestrator.compat.celery_worker import SurviveRedisFailure
from orchestrator.errors import BpmnError, InvalidInput, Unavailable
from orchestrator.models.scheduling import outbox
from orchestrator.tasks import beat, internal, public, queues
from orchestrator.tasks.receiving import JobsStep
from orchestrator.tasks.runtime import Runtime, runtime_of
from orchestrator.tasks.unknown_tasks import ReturnUnknownTasks

log = logging.getLogger("orchestrator")


def install(app: Celery, *, database_url: str | None = None) -> None:
    """Make an app's workers and beat run the engine, and its tasks available as jobs.

    The app's broker is used. `database_url` defaults to ORCHESTRATOR_DATABASE_URL. From now on, a `Client()` in this
    program uses both.
    """
    add_engine(app, database_url)
    apps.set_installed(app)


def add_engine(app: Celery, database_url: str | None = None) -> None:
    if not _has_engine(app):
        vars(app)["orchestrator"] = Runtime(app, database_url)
        public.register(app)
        internal.register(app)
        queues.define(app)
        app.steps["consumer"].update([SurviveRedisFailure, JobsStep, ReturnUnknownTasks])


def _has_engine(app: object) -> bool:
    return isinstance(app, Celery) and "orchestrator" in vars(app)


def _prepare_worker(app: Any) -> None:
    queues.consume(app)
    # An app that requires signing must never accept JSON, which would let anybody run its tasks.
    if brokers.JSON not in brokers.accepted_types(app) and not brokers.requires_signing(app):
        app.conf.accept_content = [*app.conf.accept_content, "json"]


def _require_valid_settings(app: Celery) -> None:
    # Celery logs a signal handler's exception and carries on. Only SystemExit stops it.
    try:
        runtime_of(app).store  # noqa: B018
    except InvalidInput as error:
        raise SystemExit(str(error)) from None


@signals.celeryd_init.connect
def _before_queues_are_chosen(instance: Any, **_: object) -> None:
    # -Q and -X are applied after this, so they still decide.
    if _has_engine(instance.app):
        _require_valid_settings(instance.app)
        _prepare_worker(instance.app)
        instance.has_orchestrator_queues = True


@signals.celeryd_after_setup.connect
def _keep_modules_out_of_collections(instance: Any, **_: object) -> None:
    """A large step sets off full garbage collections, each of which would go through all the imported modules."""
    if _has_engine(instance.app):
        gc.collect()
        gc.freeze()


@signals.worker_init.connect
def _for_workers_without_a_command_line(sender: Any, **_: object) -> None:
    app = sender.app
    if _has_engine(app) and not hasattr(sender, "has_orchestrator_queues") and not has_selected_queues(app):
        _prepare_worker(app)


@signals.worker_init.connect
def _before_monitors_wrap_tasks(sender: Any, **_: object) -> None:
    if _has_engine(sender.app):
        for task in sender.app.tasks.values():
            if inspect.iscoroutinefunction(inspect.unwrap(task.run)):
                celery_tracing.adapt(task, BpmnError)


@signals.worker_ready.connect
def _enqueue_jobs_that_lacked_a_worker(sender: Any, **_: object) -> None:
    if _has_engine(sender.app):
        runtime = runtime_of(sender.app)
        try:
            while runtime.store.write(lambda tx: outbox.hasten_jobs(tx, runtime.job_types())) == outbox.BATCH:
                pass
        except Unavailable as error:
            log.error("%s", error)


def _start_ticking(sender: Any, **_: object) -> None:
    if _has_engine(sender.app):
        _require_valid_settings(sender.app)
        beat.start(sender, runtime_of(sender.app))


# It must run first, because RedBeat's receiver blocks for as long as another beat holds RedBeat's lock.
celery_beat.on_start_first(_start_ticking)
