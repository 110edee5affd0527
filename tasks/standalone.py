"""The app behind `celery -A orchestrator.tasks`, for those who have none of their own."""

import os

from celery import Celery, signals

from orchestrator.errors import InvalidInput
from orchestrator.publishing import connection_to
from orchestrator.tasks.installation import install

# Only the three public tasks depend on the broker to bring them back after a worker's death. On Redis that takes an
# hour by default. A task that comes twice does no harm. Other transports ignore these options.
_REDELIVERY = {
    "visibility_timeout": 8,
    "unacked_restore_interval": 2,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 4,  # A worker may die while it holds the turn to bring them back.
    # With the usual keys, this short timeout would also repeat the tasks of any other app on the same Redis database.
    "unacked_key": "orchestrator.unacked",
    "unacked_index_key": "orchestrator.unacked_index",
    "unacked_mutex_key": "orchestrator.unacked_mutex",
}


def new_app(broker_url: str) -> Celery:
    app = Celery("orchestrator", broker=broker_url or None, set_as_current=False)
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


def standalone_app() -> Celery:
    app = new_app(os.environ.get("ORCHESTRATOR_BROKER_URL", "").strip())
    app.conf.broker_transport_options = _REDELIVERY
    install(app)

    def require_broker(**_: object) -> None:
        # Celery's own ways to name a broker, --broker and CELERY_BROKER_URL, count too.
        if not app.conf.broker_write_url:
            raise SystemExit(
                "Set ORCHESTRATOR_BROKER_URL, for example to redis://localhost:6379/0. "
                "To run without a broker, use `orchestrator dev`."
            )
        try:
            connection_to(app.conf.broker_write_url)
        except InvalidInput as error:
            raise SystemExit(str(error)) from None

    # The first signal that a worker or a beat sends, before either uses the broker's URL.
    signals.import_modules.connect(require_broker, sender=app, weak=False)
    return app
