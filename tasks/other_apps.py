"""Keeping a worker of `orchestrator.tasks` away from the tasks of another app on the same broker.

A producer that names no queue sends to Celery's default one, so the worker takes that too. But Celery discards a task
that a worker does not know. At the first such task, the worker puts it back and stops taking from that queue.
"""

import logging
from functools import partial
from typing import Any

from celery.bootsteps import Step
from kombu.exceptions import ContentDisallowed, DecodeError

from orchestrator.compat.celery_worker import OnMessage, wrap_message_handler
from orchestrator.compat.kombu import return_to_front
from orchestrator.routes import ENGINE_QUEUE

log = logging.getLogger("orchestrator")

SHARED_QUEUE = "celery"


class LeaveOtherAppsTasks(Step):
    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        wrap_message_handler(parent, partial(_guarded, parent))


def _guarded(consumer: Any, handle: OnMessage) -> OnMessage:
    takes_shared_queue = SHARED_QUEUE in consumer.app.amqp.queues.consume_from

    def receive(message: Any) -> None:
        shared = takes_shared_queue and _is_on_shared_queue(consumer, message)
        if not shared or _is_ours(consumer.app, _task_name(message)):
            handle(message)
            return
        if consumer.task_consumer.consuming_from(SHARED_QUEUE):
            text = "Another app uses the queue %s, so this worker leaves it. Send requests to the queue %s."
            log.warning(text, SHARED_QUEUE, ENGINE_QUEUE)
            consumer.cancel_task_queue(SHARED_QUEUE)
        return_to_front(message)

    return receive


def _is_on_shared_queue(consumer: Any, message: Any) -> bool:
    """Another app may bind the shared queue to any key. The key of each other queue is that queue's name."""
    key = message.delivery_info.get("routing_key")
    return key == SHARED_QUEUE or key not in consumer.app.amqp.queues


def _task_name(message: Any) -> str:
    if "task" in message.headers:
        return str(message.headers["task"])
    try:
        return str(message.payload["task"])  # Protocol 1.
    except (ContentDisallowed, DecodeError, KeyError, TypeError):
        return ""


def _is_ours(app: Any, name: str) -> bool:
    # Every app has Celery's built-in tasks, which work on that app's results.
    return name.startswith("orchestrator.") or (name in app.tasks and not name.startswith("celery."))
