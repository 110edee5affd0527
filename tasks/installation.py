"""Adding the engine to a Celery app, without changing what the app already does."""

import logging
from typing import Any

from celery import Celery, signals

from orchestrator import apps, brokers
from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.models import outbox
from orchestrator.tasks import beat, doorways, queues
from orchestrator.tasks.reconnection import OutliveBroker
from orchestrator.tasks.runtime import Runtime, runtime_of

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
        doorways.register(app)
        queues.define(app)
        app.steps["consumer"].add(OutliveBroker)


def _has_engine(app: object) -> bool:
    return isinstance(app, Celery) and "orchestrator" in vars(app)


def _prepare_worker(app: Any) -> None:
    queues.consume(app)
    # An app that requires signing must never accept JSON, which would let anybody run its tasks.
    if brokers.JSON not in brokers.accepted_types(app) and not brokers.requires_signing(app):
        app.conf.accept_content = [*app.conf.accept_content, "json"]


def _require_sound_settings(app: Celery) -> None:
    # Celery logs a signal handler's exception and carries on. Only SystemExit stops it.
    try:
        runtime_of(app).store  # noqa: B018
    except InvalidInput as error:
        raise SystemExit(str(error)) from None


@signals.celeryd_init.connect
def _before_queues_are_chosen(instance: Any, **_: object) -> None:
    # -Q and -X are applied after this, so they still decide.
    if _has_engine(instance.app):
        _require_sound_settings(instance.app)
        _prepare_worker(instance.app)
        instance.has_orchestrator_queues = True


@signals.worker_init.connect
def _for_workers_without_a_command_line(sender: Any, **_: object) -> None:
    app = sender.app
    if _has_engine(app) and not hasattr(sender, "has_orchestrator_queues") and app.amqp.queues._consume_from is None:
        _prepare_worker(app)


@signals.worker_ready.connect
def _take_up_known_jobs(sender: Any, **_: object) -> None:
    if _has_engine(sender.app):
        runtime = runtime_of(sender.app)
        try:
            while runtime.store.write(lambda tx: outbox.hasten_jobs(tx, runtime.job_types())) == outbox.BATCH:
                pass
        except Unavailable as error:
            log.error("%s", error)


@signals.beat_init.connect
def _join_beat(sender: Any, **_: object) -> None:
    if _has_engine(sender.app):
        _require_sound_settings(sender.app)
        beat.join(sender, runtime_of(sender.app))


# Ours goes first, because RedBeat's receiver waits for its lock: for as long as another beat holds it.
signals.beat_init.receivers.insert(0, signals.beat_init.receivers.pop())
