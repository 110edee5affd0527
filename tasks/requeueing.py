"""Returning a request to RabbitMQ without counting towards its delivery limit.

A quorum queue drops a message that has been returned too often: 20 times, by default. So a worker publishes a copy,
whose count starts at zero, and acknowledges the original once RabbitMQ has confirmed the copy.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kombu import Producer

from orchestrator import brokers
from orchestrator.routes import ENGINE_QUEUE

log = logging.getLogger("orchestrator")

TIMEOUT = 5.0  # Seconds for one exchange with the broker.
_KEPT_PROPERTIES = ("correlation_id", "reply_to", "priority")
_DROPPED_HEADERS = ("x-delivery-count", "compression")  # Kombu has decompressed the body.


def as_copy(app: Any, message: Any, ack: Callable[..., None], reject: Callable[..., None]) -> Callable[..., None]:
    """A replacement for `reject`. Celery also calls that after a time limit, or when a pool process has died."""

    def requeue_as_copy(logger: object, errors: object, requeue: bool = False) -> None:
        if requeue and _published(app, message):
            ack(logger, errors)
        else:
            reject(logger, errors, requeue)

    return requeue_as_copy


def _published(app: Any, message: Any) -> bool:
    connection = brokers.with_timeout(brokers.connection_of(app), TIMEOUT, confirm_publish=True)
    try:
        connection.ensure_connection(max_retries=len(connection.alt), interval_start=0, interval_step=0)
        Producer(connection).publish(
            message.body,
            routing_key=ENGINE_QUEUE,
            declare=[app.amqp.queues[ENGINE_QUEUE]],
            content_type=message.content_type,
            content_encoding=message.content_encoding,
            headers={name: value for name, value in message.headers.items() if name not in _DROPPED_HEADERS},
            delivery_mode=2,
            confirm_timeout=TIMEOUT,
            **{name: message.properties[name] for name in _KEPT_PROPERTIES if name in message.properties},
        )
    except Exception as error:  # Each transport has errors of its own.
        log.warning("A request goes back as it is, because its copy was not published (%s).", brokers.cause_of(error))
        return False
    finally:
        with suppress(Exception):
            connection.release()
    return True
