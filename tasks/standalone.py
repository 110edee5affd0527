"""The app behind `celery -A orchestrator.tasks`, for those who have none of their own."""

import os

from celery import Celery, signals

from orchestrator.errors import OrchestratorError
from orchestrator.settings import Settings
from orchestrator.tasks.installation import install
from orchestrator.tasks.runtime import runtime_of

# Only the three public tasks depend on the broker to bring them back after a worker's death. By default that takes an
# hour. A task that comes twice does no harm.
_REDELIVERY = {"visibility_timeout": 10, "unacked_restore_interval": 2, "unacked_restore_throttle": 1}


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
    broker_url = os.environ.get("ORCHESTRATOR_BROKER_URL", "").strip() or os.environ.get("CELERY_BROKER_URL", "")
    app = new_app(broker_url)
    if broker_url.startswith(("redis", "sentinel")):
        app.conf.broker_transport_options = _REDELIVERY
    install(app)

    def refuse_bad_settings(sender: object, instance: object = None, **_: object) -> None:
        if getattr(instance or sender, "app", None) is not app:
            return
        if not broker_url:
            raise SystemExit(
                "Set ORCHESTRATOR_BROKER_URL, for example to redis://localhost:6379/0. "
                "To run without a broker, use `orchestrator dev`."
            )
        try:
            Settings.from_environment()
            runtime_of(app).store  # noqa: B018
        except OrchestratorError as error:
            raise SystemExit(str(error)) from None

    signals.celeryd_init.connect(refuse_bad_settings, weak=False)
    signals.beat_init.connect(refuse_bad_settings, weak=False)
    return app
