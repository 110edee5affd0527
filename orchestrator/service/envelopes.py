"""From the arguments of `send` to an envelope that can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from orchestrator.engine.envelope import Envelope, OnMany
from orchestrator.engine.moments import Moment
from orchestrator.engine.state import Value
from orchestrator.errors import InvalidInput
from orchestrator.models import messages
from orchestrator.models.transaction import Transaction
from orchestrator.service import arguments
from orchestrator.settings import Limits
from orchestrator.values import Document, checked

LONG_TTL = timedelta(hours=24)
SHORT_TTL = timedelta(minutes=1)  # For a message that any instance might take, and so must not linger.
ARGUMENTS = ("name", "payload", "key", "business_key", "instance_id", "message_id", "ttl", "on_many")


@dataclass(frozen=True, slots=True)
class Request:
    """A message whose arguments have been checked."""

    id: str
    name: str
    payload: Document
    key: str | None = None
    business_key: str | None = None
    instance_id: str | None = None
    ttl: arguments.Span | None = None
    on_many: OnMany = OnMany.REFUSE


def refuse_unknown(given: Mapping[str, object], known: tuple[str, ...]) -> None:
    if unknown := [str(name)[:40] for name in given if name not in known]:
        raise InvalidInput(f"{unknown[0]!r} is not an argument. They are {', '.join(known)}.")


def request_of(given: Mapping[str, object], limits: Limits) -> Request:
    refuse_unknown(given, ARGUMENTS)
    on_many, ttl = given.get("on_many"), given.get("ttl")
    if on_many is not None and on_many not in tuple(OnMany):
        raise InvalidInput(f"on_many must be one of {', '.join(OnMany)}.")
    return Request(
        id=arguments.optional_text(given.get("message_id"), "message_id", limits) or str(uuid4()),
        name=arguments.text(given.get("name"), "The message's name", limits),
        payload=checked(given.get("payload"), "The payload", limits),
        key=arguments.optional_text(given.get("key"), "key", limits),
        business_key=arguments.optional_text(given.get("business_key"), "business_key", limits),
        instance_id=arguments.optional_text(given.get("instance_id"), "instance_id", limits),
        ttl=None if ttl is None else arguments.span(ttl, "ttl"),
        on_many=OnMany(str(on_many or OnMany.REFUSE)),
    )


def seal(tx: Transaction, request: Request, thrown: Moment | None = None) -> Envelope:
    """The envelope, as accepted now, or else at the moment when a step has thrown it."""
    moment = thrown or tx.moment
    envelope = Envelope(
        id=request.id,
        name=request.name,
        body=Value(request.payload),
        environment=messages.environment(tx, moment.at),
        expires_at=moment.at,
        key=request.key,
        business_key=request.business_key,
        instance_id=request.instance_id,
        on_many=request.on_many,
        tick=moment.tick,
        default_ttl=request.ttl is None,
    )
    ttl = _default_ttl(tx, envelope, thrown=thrown is not None) if request.ttl is None else request.ttl
    envelope.expires_at = arguments.shifted(moment.at, ttl, "ttl", tx.settings.zone)
    return envelope


def _default_ttl(tx: Transaction, envelope: Envelope, *, thrown: bool) -> timedelta:
    declarations = tx.catalog.declarations(envelope.name, envelope.moment if thrown else None)
    if envelope.addressed or envelope.key or not declarations:
        return LONG_TTL
    return LONG_TTL if any(envelope.values(keys.iteration + keys.conversation) for keys in declarations) else SHORT_TTL
