"""The app behind `celery -A orchestrator.tasks`, for programs that have no Celery app of their own."""

import os
from contextlib import suppress

from celery import Celery, signals
from celery.app.amqp import AMQP
from kombu import Exchange

from orchestrator import brokers
from orchestrator.apps import broker_url_of
from orchestrator.compat.kombu import BrokerConnection
from orchestrator.errors import InvalidInput
from orchestrator.routes import JOB_QUEUE
from orchestrator.settings import Settings
from orchestrator.tasks.installation import add_engine
from orchestrator.tasks.other_apps import SHARED_QUEUE, LeaveOtherAppsTasks
from orchestrator.tasks.queues import ReusedQueue

# Only the three public tasks rely on the broker to redeliver them after a worker has died. By default, Redis takes an
# hour to do so. A task that is delivered twice does no harm. Other transports ignore these options.
_REDELIVERY = {
    "visibility_timeout": 8,
    "unacked_restore_interval": 2,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 4,  # A worker may die while it holds the lock for redelivering.
    # With the default keys, the short timeout would also redeliver other apps' tasks on the same Redis database.
    "unacked_key": "orchestrator.unacked",
    "unacked_index_key": "orchestrator.unacked_index",
    "unacked_mutex_key": "orchestrator.unacked_mutex",
}


class Amqp(AMQP):
    Connection = BrokerConnection


def new_app(broker_url: str) -> Celery:
    app = Celery("orchestrator", broker=broker_url or None, set_as_current=False, amqp=f"{__name__}:Amqp")
    app.conf.update(
        # Unlike `broker`, these two are not overridden by CELERY_BROKER_URL.
        broker_read_url=broker_url or None,
        broker_write_url=broker_url or None,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        beat_scheduler="celery.beat:Scheduler",
        result_expires=None,
        task_ignore_result=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def configure_broker(app: Celery, settings: Settings) -> Celery:
    # Celery's own ways to name a broker, --broker and CELERY_BROKER_URL, count too.
    app.conf.broker_use_ssl = brokers.tls_options(broker_url_of(app), settings.broker_use_ssl)
    app.conf.broker_transport_options = _REDELIVERY | settings.broker_transport_options
    return app


def app_from_environment() -> Celery:
    """It may have no broker, which a client and a sandbox can do without."""
    app = new_app(os.environ.get("ORCHESTRATOR_BROKER_URL", "").strip())
    app.conf.update(
        task_default_queue=JOB_QUEUE,
        task_queues=[ReusedQueue(SHARED_QUEUE, Exchange(SHARED_QUEUE), SHARED_QUEUE)],
    )
    app.steps["consumer"].add(LeaveOtherAppsTasks)
    add_engine(app)
    with suppress(InvalidInput):  # `require_broker` reports it in one line, where Celery would show a traceback.
        configure_broker(app, Settings.from_environment())
    return app


def standalone_app() -> Celery:
    app = app_from_environment()

    def require_broker(**_: object) -> None:
        if not broker_url_of(app):
            raise SystemExit(
                "Set ORCHESTRATOR_BROKER_URL, for example to redis://localhost:6379/0. "
                "To run without a broker, use `orchestrator dev`."
            )
        try:
            brokers.connection_to(broker_url_of(app), Settings.from_environment())
        except InvalidInput as error:
            raise SystemExit(str(error)) from None

    # A worker or a beat sends this signal first, before it uses the broker's URL.
    signals.import_modules.connect(require_broker, sender=app, weak=False)
    return app
