"""From the arguments of `send` to an envelope that can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from orchestrator import arguments, tracing
from orchestrator.commands.declaration import operation_of
from orchestrator.commands.operations import Operations
from orchestrator.engine.events.envelope import Envelope, OnMany
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import Value
from orchestrator.models.messages import messages
from orchestrator.models.transaction import Transaction
from orchestrator.settings import Settings
from orchestrator.values import Document

LONG_TTL = timedelta(hours=24)
SHORT_TTL = timedelta(minutes=1)  # For a message that any instance might take, and so must not linger.


@dataclass(frozen=True, slots=True)
class Request:
    """The checked arguments of `send`."""

    message_id: str
    name: str
    payload: Document
    key: str | None = None
    business_key: str | None = None
    instance_id: str | None = None
    ttl: arguments.Span | None = None
    on_many: str = OnMany.REFUSE


def request_of(given: Mapping[str, object], settings: Settings) -> Request:
    """Check an envelope as `send` would."""
    return Request(**operation_of(Operations.send).command(given, settings).arguments)


def seal(tx: Transaction, request: Request, thrown: Moment | None = None) -> Envelope:
    """The envelope, as accepted now, or else at the moment when a step has thrown it."""
    moment = thrown or tx.moment
    envelope = Envelope(
        id=request.message_id,
        name=request.name,
        body=Value(request.payload),
        environment=messages.environment(tx, moment.at),
        expires_at=moment.at,
        key=request.key,
        business_key=request.business_key,
        instance_id=request.instance_id,
        on_many=OnMany(request.on_many),
        tick=moment.tick,
        default_ttl=request.ttl is None,
        trace_context=None if thrown else tracing.current(),
    )
    ttl = _default_ttl(tx, envelope, thrown=thrown is not None) if request.ttl is None else request.ttl
    envelope.expires_at = arguments.shifted(moment.at, ttl, "ttl", tx.settings.zone)
    return envelope


def _default_ttl(tx: Transaction, envelope: Envelope, *, thrown: bool) -> timedelta:
    declarations = tx.catalog.declarations(envelope.name, envelope.moment if thrown else None)
    if envelope.addressed or envelope.key or not declarations:
        return LONG_TTL
    return LONG_TTL if any(envelope.values(keys.iteration + keys.conversation) for keys in declarations) else SHORT_TTL
