"""Claiming a run of pending messages that can be routed together. PostgreSQL only.

A message qualifies when no subscription stands at its routes, or exactly one and it is first in its line. Claiming
never waits for a lock, so it cannot deadlock with a single delivery, which locks in the other order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnClause, Row, column, func, select

from orchestrator.models.columns import Instant
from orchestrator.models.db.lookups import columns_of, typed
from orchestrator.models.db.sql import among
from orchestrator.models.messages.candidates import TWO_AT_ROUTE
from orchestrator.models.messages.holding import LARGEST_PAYLOAD
from orchestrator.models.messages.messages import POISON_LOSSES, StoredMessage, message_from
from orchestrator.models.tables import BY_LINE, catalog, instances, messages, routes, signals, start_events, waiters
from orchestrator.models.transaction import Transaction

_DRAIN_LOCKS = 0x6F726369  # The first half of the key of each advisory lock of `lock_group`.

_MESSAGE = columns_of(messages, "m")
_NO_MESSAGE = ", ".join(f'NULL AS "{each.name}"' for each in messages.c)

# `eager` takes messages only while the first is pending.
_SQL = f"""
    WITH near AS (
        SELECT seq, state FROM {messages.name} WHERE {{chosen}}
    ), outlook AS (
        SELECT
            (SELECT version FROM {catalog.name} WHERE id = 1) AS version,
            (SELECT TRUE FROM {messages.name} WHERE state = 'held' ORDER BY state, seq LIMIT 1) AS any_held,
            ARRAY(SELECT seq FROM near WHERE state = 'pending' ORDER BY seq) AS pending,
            ARRAY(SELECT seq FROM near WHERE state <> 'pending') AS routed,
            ARRAY(
                SELECT seq FROM {messages.name} WHERE state = 'pending' AND line IS NOT NULL
                ORDER BY accepted_at, tick, seq LIMIT :most
            ) AS oldest,
            least(
                (SELECT min(turn_at) FROM {messages.name} WHERE turn_at IS NOT NULL AND line IS NOT NULL),
                (SELECT min(accepted_at) FROM {signals.name} WHERE pending = 1),
                (SELECT min(due_at) FROM {start_events.name} WHERE due_at IS NOT NULL),
                (SELECT min(step_at) FROM {instances.name} WHERE step_at IS NOT NULL),
                (SELECT min(due_at) FROM {waiters.name} WHERE kind = 'timer')
            ) AS first_other
    ), claimed AS (
        SELECT {_MESSAGE} FROM outlook, unnest(pending) AS candidate (seq), LATERAL (
            SELECT {_MESSAGE} FROM {messages.name} m WHERE m.seq = candidate.seq AND state || '' = 'pending'
                AND losses < {POISON_LOSSES} AND attempts = 0 AND on_many <> 'each' AND catalog = outlook.version
                AND octet_length(payload) <= {LARGEST_PAYLOAD}
            FOR NO KEY UPDATE SKIP LOCKED
        ) m
        WHERE NOT :eager OR pending[1] = :first
        LIMIT :most
    ), matched AS (
        SELECT {_MESSAGE}, ARRAY(
            SELECT ARRAY[w.tree, w.id, w.track, (SELECT last_id FROM {instances.name} WHERE seq = w.tree)]
            FROM {routes.name} r, {TWO_AT_ROUTE} w WHERE r.message = m.seq LIMIT 2
        ) AS found FROM claimed m
        OFFSET 0
    )
    SELECT version, any_held, pending, routed, oldest, first_other, NULL AS found, {_NO_MESSAGE}
    FROM outlook
    UNION ALL
    SELECT NULL, NULL, NULL, NULL, NULL, NULL, found, {_MESSAGE}
    FROM matched m WHERE CASE coalesce(array_length(found, 1), 0) WHEN 0 THEN TRUE WHEN 1 THEN seq = (
        SELECT seq FROM {messages.name} WHERE line = m.line AND {BY_LINE}
        ORDER BY line, accepted_at, tick, seq LIMIT 1
    ) END
"""
_OUTLOOK: Iterable[ColumnClause[Any]] = map(column, ("version", "any_held", "pending", "routed", "oldest"))
_COLUMNS = [*_OUTLOOK, column("first_other", Instant), column("found"), *messages.c]
_CLAIM = typed(_SQL.format(chosen="seq BETWEEN :first AND :last"), _COLUMNS)
_CLAIM_THESE = typed(_SQL.format(chosen="seq = ANY(CAST(:seqs AS BIGINT[]))"), _COLUMNS)
_LOCK = (
    select(messages.c.seq).where(among(messages.c.seq, "seqs")).order_by(messages.c.seq).with_for_update(key_share=True)
)


class Claimed(NamedTuple):
    message: StoredMessage
    tree: int = 0  # 0 if no subscription stands at its routes.
    waiter: int = 0
    track: int = 0
    last_id: int = 0  # The tree's, which every step raises.


@dataclass(frozen=True, slots=True)
class Backlog:
    matches: list[Claimed]  # Locked, and oldest first.
    pending: list[int]
    routed: list[int]  # No longer pending.
    any_held: bool
    in_front: bool  # No trigger of any group is earlier than these, so there is none to ask for.


def claim(tx: Transaction, first: int, last: int, most: int, *, eager: bool) -> Backlog:
    return _backlog(tx, tx.all(_CLAIM, first=first, last=last, most=most, eager=eager))


def claim_these(tx: Transaction, seqs: list[int]) -> Backlog:
    return _backlog(tx, tx.all(_CLAIM_THESE, seqs=seqs, first=0, most=len(seqs), eager=False))


def lock_messages(tx: Transaction, seqs: list[int]) -> None:
    """This one waits, so lock their trees first."""
    if seqs:
        tx.all(_LOCK, seqs=seqs)


def lock_group(tx: Transaction, group: int, *, wait: bool) -> bool:
    """Be the only transaction that drains a group."""
    lock = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
    return tx.scalar(select(lock(_DRAIN_LOCKS, group))) is not False


def _backlog(tx: Transaction, found: Sequence[Row[Any]]) -> Backlog:
    [outlook] = (row for row in found if row.seq is None)
    tx.catalog.version = outlook.version
    matches = [Claimed(message_from(tx, row, locked=True), *chain(*row.found)) for row in found if row.seq]
    matches.sort(key=lambda match: match.message.position)
    in_front = [each.message.seq for each in matches] == outlook.oldest[: len(matches)] and all(
        outlook.first_other is None or each.message.accepted_at < outlook.first_other for each in matches[-1:]
    )
    return Backlog(matches, outlook.pending, outlook.routed, bool(outlook.any_held), in_front)
