"""Keeping a request's arguments from Celery, so that the task itself decodes them.

Left to itself, a worker copies arguments into its logs and events, and drops a message that it cannot decode, logging
the whole body. Sealed, a payload is never shown, and an undecodable request reaches its task and is stored as rejected.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from celery.exceptions import SecurityError
from celery.utils.imports import symbol_by_name
from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.serialization import loads

from orchestrator import brokers
from orchestrator.errors import InvalidInput
from orchestrator.tasks import requeueing

log = logging.getLogger("orchestrator")

_DEFAULT_STRATEGY = "celery.worker.strategy:default"
_AUTH = "application/data"
_HIDDEN = {"argsrepr": "(...)", "kwargsrepr": "{...}"}
_CANVAS = ("callbacks", "errbacks", "chain", "chord")


@dataclass(frozen=True, slots=True)
class Sealed:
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


class _SealedMessage:
    """A task message whose only argument is its own sealed body."""

    content_type = content_encoding = None  # To Celery, this means that the body needs no decoding.

    def __init__(self, message: Any) -> None:
        self._message = message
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
        sealed = Sealed(body, message.content_type, message.content_encoding, accept)
        self.headers = headers | (message.headers or {}) | _HIDDEN
        self.payload: tuple[object, ...] = ([sealed], {}, {name: canvas.get(name) for name in _CANVAS})
        self.body: object = self.payload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._message, name)


def strategy(task: Any, app: Any, consumer: Any, **options: object) -> Callable[..., None]:
    """Celery's hook for what a worker does with each message of a task."""
    handle = symbol_by_name(_DEFAULT_STRATEGY)(task, app, consumer, **options)
    signing, rabbitmq = brokers.requires_signing(app), consumer.connection.transport.driver_type == "amqp"

    def receive(message: Any, body: object, ack: Any, reject: Any, *rest: object) -> None:
        if signing and not _is_signed(message):  # Whoever sent it must not even get a rejection stored.
            log.error("A task %s is refused: the app does not accept its serializer or its signature.", task.name)
            reject(log, consumer.connection_errors, False)
            return
        if rabbitmq:
            reject = requeueing.as_copy(app, message, ack, reject)
        handle(_SealedMessage(message), None, ack, reject, *rest)

    return receive


def _is_signed(message: Any) -> bool:
    # Kombu lets plain text and an empty body through whatever an app accepts.
    if message.content_type not in message.accept or not message.body:
        return False
    try:
        message.decode()
    except DecodeError as error:
        # With Celery's own signing, any other cause lies inside a body whose signature is sound.
        return message.content_type == _AUTH and not isinstance(error.args[0], SecurityError)
    return True
