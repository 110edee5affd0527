"""Hiding a request's arguments from Celery, so that the task itself decodes them.

By default, a worker copies arguments into its logs and events. It also drops a message that it cannot decode, and logs
the whole body. Here Celery sees one opaque argument instead. So a payload is never shown, and a request that cannot be
decoded still reaches its task, which stores it as rejected.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from celery.exceptions import SecurityError
from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.serialization import loads

from orchestrator import brokers
from orchestrator.compat.celery_worker import RewrittenMessage, default_strategy
from orchestrator.errors import InvalidInput
from orchestrator.tasks import requeueing

log = logging.getLogger("orchestrator")

_AUTH = "application/data"
_HIDDEN = {"argsrepr": "(...)", "kwargsrepr": "{...}"}


@dataclass(frozen=True, slots=True)
class EncodedBody:
    """The body of a task message, as it came from the broker."""

    body: str | bytes = field(repr=False)
    content_type: str
    content_encoding: str
    accept: frozenset[str] | None

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        try:
            decoded = loads(self.body, self.content_type, self.content_encoding, accept=self.accept)
        except ContentDisallowed:
            raise InvalidInput("The worker does not accept its serializer. Send it as JSON.") from None
        except DecodeError:
            raise InvalidInput(
                "Celery cannot decode its arguments, perhaps for their nesting, a very long number or a name "
                '"__type__". Send the payload as JSON text.'
            ) from None
        match decoded:
            case [list() | tuple() as positional, dict() as named, _]:
                return list(positional), named
            case {"kwargs": dict() as named} if isinstance(decoded.get("args", []), list | tuple):  # Protocol 1.
                return list(decoded.get("args", [])), named
        raise InvalidInput("Its body is not Celery's positional and keyword arguments.")


def _redacted(message: Any) -> RewrittenMessage:
    """The same task message, with its encoded body as its only argument."""
    try:
        decoded = message.payload
    except (ContentDisallowed, DecodeError):
        decoded = None
    match decoded:
        case dict():  # Protocol 1 has its headers in the body.
            headers = canvas = {name: decoded[name] for name in decoded.keys() - {"args", "kwargs"}}
        case [_, _, dict() as canvas]:
            headers = {}
        case _:
            headers = canvas = {}
    accept = None if message.accept is None else frozenset(message.accept)
    body = message.body if isinstance(message.body, str) else bytes(message.body)
    encoded = EncodedBody(body, message.content_type, message.content_encoding, accept)
    return RewrittenMessage(message, headers | (message.headers or {}) | _HIDDEN, [encoded], canvas)


def strategy(task: Any, app: Any, consumer: Any, **options: object) -> Callable[..., None]:
    """The public tasks' `Strategy`: what a worker does with each of their messages."""
    handle = default_strategy(task, app, consumer, **options)
    signing, rabbitmq = brokers.requires_signing(app), consumer.connection.transport.driver_type == "amqp"

    def receive(message: Any, body: object, ack: Any, reject: Any, *rest: object) -> None:
        if signing and not _is_signed(message):  # An unknown sender must not store anything, even a rejection.
            log.error("A task %s is refused: the app does not accept its serializer or its signature.", task.name)
            reject(log, consumer.connection_errors, False)
            return
        if rabbitmq:
            reject = requeueing.as_copy(app, message, ack, reject)
        handle(_redacted(message), None, ack, reject, *rest)

    return receive


def _is_signed(message: Any) -> bool:
    # Kombu lets plain text and an empty body through whatever an app accepts.
    if message.content_type not in message.accept or not message.body:
        return False
    try:
        message.decode()
    except DecodeError as error:
        # With Celery's own signing, any other error means a valid signature on a body that cannot be decoded.
        return message.content_type == _AUTH and not isinstance(error.args[0], SecurityError)
    return True
