"""Messages: storing them, finding them by route, and changing their state."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, Boolean, Row, bindparam, select, text, tuple_, update

from orchestrator.engine.events.envelope import Envelope, OnMany
from orchestrator.engine.events.routing import routes_of
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import Kind, Value
from orchestrator.expressions import Environment
from orchestrator.models import hooks
from orchestrator.models.columns import Instant, digest, short_hash
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import Write
from orchestrator.models.db.sql import among, among_rows, insert_if_new
from orchestrator.models.messages import addresses, message_keys
from orchestrator.models.messages.addresses import Address
from orchestrator.models.newer_data import member
from orchestrator.models.scheduling import hook_calls
from orchestrator.models.scheduling.wakeups import Deliver
from orchestrator.models.tables import BY_LINE, messages, routes
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode

HELD_PAGE = 32  # Small, since each may have a payload of megabytes.
# The losses after which a message may be what kills its workers. One says little: a broker loses a whole backlog at
# once, and that must still drain in batches.
POISON_LOSSES = 2


class State(StrEnum):
    PENDING = "pending"
    HELD = "held"
    DELIVERED = "delivered"
    AMBIGUOUS = "ambiguous"
    EXPIRED = "expired"
    REJECTED = "rejected"
    FAILED = "failed"
    REPLAYED = "replayed"
    ERASED = "erased"


@dataclass(slots=True, eq=False, kw_only=True)
class StoredMessage(Envelope):
    seq: int
    kind: str
    state: State
    reason: str | None
    receiver: str | None
    replay_of: str | None
    line: int | None
    catalog: int
    held_at: datetime | None
    turn: Moment | None  # When a start event became free for it.
    queued: bool
    suspended_for: int | None  # The suspended tree that it is kept for.
    was_lost: bool  # Often enough that it may be a poison message.
    attempts: int
    locked: bool  # By this transaction, so its state cannot change under it.

    @property
    def position(self) -> tuple[Moment, int]:
        """Its place in the order of triggers."""
        return self.moment, self.seq

    @property
    def wakeup(self) -> Deliver:
        return Deliver(self.seq, if_pending=self.state is State.PENDING)


_m, _r = messages.c, routes.c
_THIS = _m.seq == bindparam("message")
UNSETTLED = (_m.line + 0).is_not(None)  # For rows found by number: it must not suggest the indexes of all unsettled.
_DELETE_ROUTES = Write("delete", routes, ("message",))
_SETTLE = Write(
    "update", messages, ("seq",), ("state", "receiver_tree", "receiver", "reason", "line", "wake_at", "enqueued_at")
)
_BY_SEQ = select(messages).where(_THIS, UNSETTLED)
_BY_ID = select(messages).where(_m.id_digest == bindparam("digest"))
_BY_IDS = select(messages).where(_m.id_digest.in_(bindparam("digests", expanding=True)))
# By acceptance, since a lower number can be accepted later: in a user's transaction, or beside a late step's throw.
IN_ORDER = (_m.accepted_at, _m.tick, _m.seq)
ACCEPTED_BEFORE = tuple_(*IN_ORDER) < tuple_(
    bindparam("at", type_=Instant), bindparam("tick", type_=BigInteger), bindparam("seq", type_=BigInteger)
)
_FIRST_IN_LINE = (
    select(_m.seq)
    .where(text(BY_LINE), _m.line == bindparam("line"), _m.state + "" == bindparam("in_state"))
    .where(ACCEPTED_BEFORE)
    .order_by(*IN_ORDER)
    .limit(1)
)
_FIRST_HELD = select(_m.seq).where(_m.state == State.HELD.value).order_by(_m.state, _m.seq).limit(1)
_STILL_IN_LINE = bindparam("in_line", type_=Boolean) == UNSETTLED  # A held one leaves its line when it is reserved.
_CHANGE = update(messages).where(_THIS, _m.state == bindparam("was"), _STILL_IN_LINE)
_STATE_IN_LINE = f"SELECT state FROM {messages.name} WHERE seq = t.message AND line + 0 IS NOT NULL"
_IS_HELD = f"t.message > :after AND ({_STATE_IN_LINE}) = 'held'"
_FIRST_FEW = f"ORDER BY t.message LIMIT {HELD_PAGE}"


def _held_at(*, postgresql: bool) -> str:
    at_routes = lookups.probes(routes, Address._fields, postgresql=postgresql, only=_IS_HELD, each=_FIRST_FEW)
    seqs = f"SELECT DISTINCT t.message FROM {at_routes} {_FIRST_FEW}"
    chosen = among_rows("seq", seqs, postgresql=postgresql)
    return f"SELECT {lookups.columns_of(messages, 'found')} FROM {messages.name} found WHERE {chosen}"


_HELD_AT = lookups.Lookup(messages, on_postgresql=_held_at(postgresql=True), on_sqlite=_held_at(postgresql=False))


def environment(tx: Transaction, accepted_at: datetime) -> Environment:
    return Environment(now=accepted_at, zone=tx.settings.zone, limits=tx.settings.limits)


def message_from(tx: Transaction, row: Row[Any], *, locked: bool = False) -> StoredMessage:
    return StoredMessage(
        id=row.id,
        name=row.name,
        body=Value(decode(row.payload)),
        environment=environment(tx, row.accepted_at),
        expires_at=row.expires_at,
        key=row.key,
        business_key=row.business_key,
        instance_id=row.instance_id,
        on_many=member(OnMany, row.on_many),
        seq=row.seq,
        tick=row.tick,
        kind=row.kind,
        state=member(State, row.state),
        reason=row.reason,
        receiver=row.receiver,
        replay_of=row.replay_of,
        line=row.line,
        catalog=row.catalog,
        held_at=row.held_at,
        turn=Moment(row.turn_at, row.turn_tick or 0) if row.turn_at else None,
        default_ttl=bool(row.default_ttl),
        kept=row.kept_for is not None,
        queued=bool(row.queued),
        suspended_for=row.suspended_for,
        was_lost=row.losses >= POISON_LOSSES,
        attempts=row.attempts,
        trace_context=row.trace_context,
        locked=locked,
    )


def addresses_of(tx: Transaction, envelope: Envelope) -> list[Address]:
    found = routes_of(envelope, tx.catalog.declarations(envelope.name))
    return list(dict.fromkeys(addresses.address_of(envelope, route) for route in found))


def derived_keys(tx: Transaction, envelope: Envelope) -> set[tuple[str, str]]:
    """The name and value of each key that some deployed version finds in the payload."""
    return {
        pair
        for keys in tx.catalog.declarations(envelope.name)
        for pair in envelope.values(keys.conversation + (() if envelope.key else keys.iteration)).items()
    }


def line_of(tx: Transaction, envelope: Envelope) -> int:
    derived = derived_keys(tx, envelope)
    given = (envelope.name, envelope.key, envelope.business_key, envelope.instance_id)
    return short_hash(*given, *(part for pair in sorted(derived) for part in pair))


def load_unsettled(tx: Transaction, seq: int) -> StoredMessage | None:
    row = tx.first(_BY_SEQ, message=seq)
    return message_from(tx, row) if row else None


def find(tx: Transaction, message_id: str) -> StoredMessage | None:
    row = tx.first(_BY_ID, digest=digest(message_id))
    return message_from(tx, row) if row else None


def find_all(tx: Transaction, message_ids: Sequence[str]) -> Iterator[StoredMessage]:
    for first in range(0, len(message_ids), 100):
        for row in tx.all(_BY_IDS, digests=list(map(digest, message_ids[first : first + 100]))):
            yield message_from(tx, row)


def first_in_line(tx: Transaction, message: StoredMessage, state: State) -> int | None:
    """The oldest message in that state with the same name and keys, if it is older than this one."""
    seq: int | None = tx.scalar(
        _FIRST_IN_LINE, line=message.line, **message.moment._asdict(), seq=message.seq, in_state=state.value
    )
    return seq


def any_held(tx: Transaction) -> bool:
    return tx.first(_FIRST_HELD) is not None


def held_at(tx: Transaction, at: Collection[Address], *, thrown: bool = False) -> Iterator[StoredMessage]:
    """The held messages that have one of these routes, oldest first.

    Pages go by number. A message that a late step has `thrown` can be older than its number says, and so is fetched
    ahead of the others of its line.
    """
    after = 0
    seen: set[int] = set()
    while True:
        page = _HELD_AT(tx.connection, at, after=after)
        held = [message_from(tx, row) for row in page if row.state == State.HELD and row.seq not in seen]
        for message in sorted(held, key=lambda each: each.position):
            while thrown and len(page) == HELD_PAGE and (older := _older_held(tx, message, seen)):
                seen.add(older.seq)
                yield older
            if message.seq not in seen:
                seen.add(message.seq)
                yield message
        if len(page) < HELD_PAGE:
            return
        after = max(row.seq for row in page)


def _older_held(tx: Transaction, message: StoredMessage, seen: set[int]) -> StoredMessage | None:
    seq = first_in_line(tx, message, State.HELD)
    return load_unsettled(tx, seq) if seq and seq not in seen else None


def enqueue_singly(tx: Transaction, first: int, last: int) -> None:
    """Give each pending message of a range a task of its own. Its row must say so, or the sweep would send one too."""
    pending = select(_m.seq).where(_m.seq.between(first, last), _m.state + "" == State.PENDING.value).order_by(_m.seq)
    tx.wakeups += [Deliver(row.seq, if_pending=True) for row in tx.all(pending)]
    free = pending.where(_m.wake_at.is_(None)).with_for_update(key_share=True, skip_locked=True)
    tx.change(
        update(messages).where(among(_m.seq, "seqs")).values(enqueued_at=tx.now), seqs=[row.seq for row in tx.all(free)]
    )


def change(tx: Transaction, message: StoredMessage, **columns: Any) -> bool:
    """Only if its state is still the one that was read. This is what keeps two trees from taking one message."""
    as_read = {"was": message.state.value, "in_line": message.line is not None}
    return bool(tx.change(_CHANGE, message=message.seq, **as_read, **columns))


def count_lost_attempt(tx: Transaction, message: StoredMessage) -> None:
    """One attempt per sweep, however many workers take the message up at once."""
    tx.change(
        update(messages)
        .where(_m.seq == message.seq, _m.losses >= POISON_LOSSES)
        .values(losses=1, attempts=_m.attempts + 1)
    )


def settle(
    tx: Transaction,
    message: StoredMessage,
    state: State,
    *,
    receiver: tuple[int, str] | None = None,
    reason: str | None = None,
) -> bool:
    """Give a message its fate. `receiver` is a tree and the id of an instance in it."""
    done = {
        "state": state.value,
        "receiver_tree": receiver and receiver[0],
        "receiver": receiver and receiver[1],
        "reason": reason,
        "line": None,
        "wake_at": None,
        "enqueued_at": None,
    }
    hooks.reach(hooks.Before.CLAIM)
    if message.locked:
        tx.changes.add(_SETTLE, done | {"seq": message.seq})
    if settled := message.locked or change(tx, message, **done):
        tx.changes.add(_DELETE_ROUTES, {"message": message.seq})
        message.state = state
        tx.settled.append(message)
        if state is State.EXPIRED:
            data = {"key": message.key, "business_key": message.business_key, "instance_id": message.instance_id}
            hook_calls.add_for_message(tx, message.seq, {"message_id": message.id, "name": message.name}, data)
    return settled


def add_routes(tx: Transaction, message: StoredMessage, at: Iterable[Address]) -> None:
    if new := [address._asdict() | {"message": message.seq} for address in at]:
        tx.connection.execute(insert_if_new(routes, on_postgresql=tx.postgresql), new)


def derive_again(tx: Transaction, message: StoredMessage) -> bool:
    """Bring its line and routes up to what is deployed now. Earlier routes do no harm, and stay."""
    at = addresses_of(tx, message)
    message.line, message.catalog = line_of(tx, message), tx.catalog.version
    if current := change(tx, message, line=message.line, catalog=message.catalog):
        add_routes(tx, message, at)
        message_keys.add(tx, {(message.seq, message_keys.of_key(value)) for _, value in derived_keys(tx, message)})
    return current


def outdated(tx: Transaction, names: Iterable[str], after: int, limit: int) -> list[StoredMessage]:
    """The pending and held messages of these names whose keys were derived before the latest deployment."""
    query = (
        select(messages)
        .where(_m.state.in_([State.PENDING.value, State.HELD.value]), among(_m.name_hash, "names"))
        .where(_m.catalog < tx.catalog.version, _m.seq > after, UNSETTLED)
        .order_by(_m.seq)
        .limit(limit)
    )
    return [message_from(tx, row) for row in tx.all(query, names={addresses.name_hash(Kind.MESSAGE, n) for n in names})]


def restamp(tx: Transaction, seq: int) -> None:
    """Move a message's acceptance to now, keeping its ttl."""
    if row := tx.first(select(_m.accepted_at, _m.expires_at).where(_m.seq == seq, _m.state == State.PENDING.value)):
        expires_at = row.expires_at + (tx.now - row.accepted_at)
        moved = update(messages).values(accepted_at=tx.now, tick=tx.moment.tick, expires_at=expires_at)
        tx.change(moved.where(_m.seq == seq))
