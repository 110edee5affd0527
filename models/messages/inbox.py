"""Storing envelopes. On PostgreSQL any number of them, with their routes and keys, are one statement."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import LargeBinary, column, text

from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.state.entities import Kind
from orchestrator.models import tables
from orchestrator.models.columns import digest
from orchestrator.models.db.changes import Values, Write, as_json, inserting
from orchestrator.models.db.sql import insert_if_new
from orchestrator.models.messages import addresses, message_keys
from orchestrator.models.messages.addresses import Address
from orchestrator.models.messages.messages import State, addresses_of, derived_keys, line_of
from orchestrator.models.scheduling.wakeups import Deliver, DeliverRange
from orchestrator.models.tables import catalog, messages, routes
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.values import encode

RANGE = 100  # How many messages one task stands for.
_AT_ONCE = 2000

_GIVEN = (
    "id",
    "id_digest",
    "kind",
    "name",
    "name_hash",
    "key",
    "business_key",
    "instance_id",
    "on_many",
    "payload",
    "default_ttl",
    "state",
    "catalog",
    "losses",
    "attempts",
    "line",
    "replay_of",
    "trace_context",
)
_ROWS = Write("insert", messages, columns=_GIVEN)
_NAMES = ", ".join(f'"{name}"' for name in _GIVEN)
_STORE = text(f"""
    WITH given AS (
        SELECT * FROM jsonb_to_recordset(CAST(:rows AS jsonb)) AS r({_ROWS.typed(_GIVEN)}, accepted timestamptz,
            tick bigint, ttl interval, routes jsonb, keys jsonb)
    ), clock AS (
        SELECT version, coalesce(CAST(:now AS timestamptz), clock_timestamp()) AS now FROM {catalog.name} WHERE id = 1
    ), stored AS (
        INSERT INTO {messages.name} ({_NAMES}, accepted_at, tick, expires_at, wake_at, enqueued_at)
        SELECT {_NAMES}, coalesce(accepted, now), coalesce(tick, extract(epoch FROM now) * 1000000),
            coalesce(accepted, now) + ttl, CASE WHEN :silent THEN now END, CASE WHEN NOT :silent THEN now END
        FROM clock, given WHERE CAST(:version AS bigint) IN (version, 0)
        ON CONFLICT DO NOTHING RETURNING seq, id_digest
    ), routed AS (
        INSERT INTO {routes.name} ({", ".join(Address._fields)}, message)
        SELECT {", ".join(f"CAST(route -> {index} AS BIGINT)" for index in range(len(Address._fields)))}, seq
        FROM stored JOIN given USING (id_digest), jsonb_array_elements(given.routes) route
    ), keyed AS (
        INSERT INTO {tables.message_keys.name} (message, key_hash) SELECT seq, CAST(key_hash AS BIGINT)
        FROM stored JOIN given USING (id_digest), jsonb_array_elements(given.keys) key_hash
    )
    SELECT version, seq, id_digest FROM clock LEFT JOIN stored ON TRUE
""").columns(column("version"), column("seq"), column("id_digest", LargeBinary))
_INSERT_ROUTE = inserting(routes)
_INSERT_KEY = inserting(tables.message_keys)


def add(tx: Transaction, envelopes: Sequence[Envelope], replay_of: str | None = None) -> list[int | None]:
    """Store envelopes as pending, in order. Where the id is already taken, the answer is None."""
    first_of_id = {envelope.id: envelope for envelope in reversed(envelopes)}
    new = [envelope for envelope in envelopes if first_of_id[envelope.id] is envelope]
    stored: dict[bytes, int] = {}
    for first in range(0, len(new), _AT_ONCE):
        store = _store_on_postgresql if tx.postgresql else _store_on_sqlite
        stored |= store(tx, new[first : first + _AT_ONCE], replay_of)
    if not tx.silent:
        tx.wakeups += tasks_for(stored.values())
    return [stored.pop(digest(envelope.id), None) for envelope in envelopes]


def add_rejected(tx: Transaction, kind: str, envelope: Envelope, reason: str) -> None:
    row = _row(tx, envelope) | _times(envelope) | {"kind": kind, "state": State.REJECTED.value, "reason": reason}
    if seq := tx.scalar(insert_if_new(messages, "seq", on_postgresql=tx.postgresql), **row):
        message_keys.add(tx, [(seq, each) for each in _keys(tx, envelope, None)])


def tasks_for(seqs: Iterable[int]) -> list[Deliver | DeliverRange]:
    """For pending messages: one task for each run of numbers."""
    ranges: list[list[int]] = []
    for seq in sorted(seqs):
        if ranges and seq < ranges[-1][0] + RANGE:
            ranges[-1][1] = seq
        else:
            ranges.append([seq, seq])
    return [Deliver(first, if_pending=True) if first == last else DeliverRange(first, last) for first, last in ranges]


def _row(tx: Transaction, envelope: Envelope) -> Values:
    return {
        "id": envelope.id,
        "id_digest": digest(envelope.id),
        "kind": "message",
        "name": envelope.name,
        "name_hash": addresses.name_hash(Kind.MESSAGE, envelope.name),
        "key": envelope.key,
        "business_key": envelope.business_key,
        "instance_id": envelope.instance_id,
        "on_many": envelope.on_many.value,
        "payload": encode(envelope.payload),
        "tick": None if tx.assuming else envelope.tick,
        "default_ttl": int(envelope.default_ttl),
        "state": State.PENDING.value,
        "catalog": tx.catalog.version,
        "losses": 0,
        "attempts": 0,
        "trace_context": envelope.trace_context,
    }


def _keys(tx: Transaction, envelope: Envelope, replay_of: str | None) -> list[int]:
    return message_keys.hashes_of(envelope, derived_keys(tx, envelope), replay_of)


def _times(envelope: Envelope) -> Values:
    return {"accepted_at": envelope.accepted_at, "expires_at": envelope.expires_at}


def _store_on_sqlite(tx: Transaction, envelopes: Sequence[Envelope], replay_of: str | None) -> dict[bytes, int]:
    by_digest = {digest(each.id): each for each in envelopes}
    shared = {"replay_of": replay_of, "wake_at" if tx.silent else "enqueued_at": tx.now}
    rows = [_row(tx, each) | _times(each) | shared | {"line": line_of(tx, each)} for each in envelopes]
    insert = insert_if_new(messages, "seq", "id_digest", on_postgresql=False)
    stored = {row.id_digest: row.seq for row in tx.connection.execute(insert, rows)}
    for id_digest, seq in stored.items():
        for address in addresses_of(tx, by_digest[id_digest]):
            tx.changes.add(_INSERT_ROUTE, address._asdict() | {"message": seq})
        for key_hash in _keys(tx, by_digest[id_digest], replay_of):
            tx.changes.add(_INSERT_KEY, {"message": seq, "key_hash": key_hash})
    return stored


def _store_on_postgresql(tx: Transaction, envelopes: Sequence[Envelope], replay_of: str | None) -> dict[bytes, int]:
    rows = []
    for envelope in envelopes:
        at, ttl = addresses_of(tx, envelope), envelope.expires_at - envelope.accepted_at
        seconds, rest = divmod(ttl, timedelta(seconds=1))
        extra: Values = {
            "ttl": f"{seconds // 3600} hours {seconds % 3600}.{rest.microseconds:06} seconds",
            "routes": at,
            "keys": _keys(tx, envelope, replay_of),
        }
        extra["accepted"] = None if tx.assuming else envelope.accepted_at
        rows.append(_row(tx, envelope) | extra | {"line": line_of(tx, envelope), "replay_of": replay_of})
    # A transaction that has only assumed the time and the catalog's version has the statement supply and check them.
    given = {"now": None, "version": tx.catalog.version} if tx.assuming else {"now": tx.now, "version": 0}
    found = tx.all(_STORE, rows=as_json(_ROWS.document(rows)), silent=tx.silent, **given)
    if tx.assuming and found[0].version != tx.catalog.version:
        raise Conflict
    return {bytes(row.id_digest): row.seq for row in found if row.seq is not None}
