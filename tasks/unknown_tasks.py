"""Handing back the internal tasks that only a later release knows.

Celery would discard them, and they would wait for the sweep. The pause keeps a task from circling at full speed while
no worker of that release is free.
"""

import logging
from functools import lru_cache, partial
from typing import Any

from celery.bootsteps import Step

from orchestrator.compat.celery_worker import OnMessage, hold_then, wrap_message_handler
from orchestrator.publishing import INTERNAL_HEADER
from orchestrator.tasks import requeueing

log = logging.getLogger("orchestrator")

PAUSE = 0.5  # Seconds.


class ReturnUnknownTasks(Step):
    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        wrap_message_handler(parent, partial(_guarded, parent))


def _guarded(consumer: Any, handle: OnMessage) -> OnMessage:
    def receive(message: Any) -> None:
        headers = message.headers or {}
        if INTERNAL_HEADER in headers and (name := str(headers.get("task"))) not in consumer.app.tasks:
            _warn_once(name)
            hold_then(consumer, PAUSE, partial(_give_back, consumer, message))
        else:
            handle(message)

    return receive


def _give_back(consumer: Any, message: Any) -> None:
    reject = message.reject_log_error
    if consumer.connection.transport.driver_type == "amqp":
        reject = requeueing.as_copy(consumer.app, message, message.ack_log_error, reject)
    reject(log, consumer.connection_errors, requeue=True)


@lru_cache(maxsize=100)
def _warn_once(name: str) -> None:
    log.warning("The task %r is of a later release, so this worker leaves it to others.", name)
