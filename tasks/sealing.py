"""Keeping a request's arguments from Celery, so that the task itself decodes them.

Left to itself, a worker copies arguments into its logs and events, and drops a message that it cannot decode, logging
the whole body. Sealed, a payload is never shown, and an undecodable request reaches its task and is stored as rejected.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from celery.utils.imports import symbol_by_name
from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.serialization import loads

from orchestrator.errors import InvalidInput

_DEFAULT_STRATEGY = "celery.worker.strategy:default"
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


def strategy(task: object, app: object, consumer: object, **options: object) -> Callable[..., object]:
    """Celery's hook for what a worker does with each message of a task."""
    handle = symbol_by_name(_DEFAULT_STRATEGY)(task, app, consumer, **options)
    return lambda message, body, *rest: handle(_SealedMessage(message), None, *rest)
