"""Holding many messages at once, and looking at many held ones again."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import bindparam, case, func, select, text, update

from orchestrator.models.columns import Instant
from orchestrator.models.db.changes import Write
from orchestrator.models.db.sql import among
from orchestrator.models.messages.candidates import ON_ROUTE
from orchestrator.models.messages.messages import UNSETTLED, State, StoredMessage, message_from
from orchestrator.models.tables import BY_ROUTE, messages, routes, waiters
from orchestrator.models.transaction import Transaction

LARGEST_PAYLOAD = 64 * 1024  # Larger ones go alone, so that a batch stays small in memory.

_m, _r = messages.c, routes.c
_WAKE_AT = bindparam("wake", type_=Instant)
_THESE = among(_m.seq, "messages")
_HOLD = update(messages).where(_THESE).values(wake_at=case((_m.expires_at < _WAKE_AT, _m.expires_at), else_=_WAKE_AT))
_HOLD = _HOLD.values(
    state=State.HELD.value, held_at=bindparam("now", type_=Instant), enqueued_at=None, queued=0, losses=0
)
_LOCK = select(messages).where(_THESE, _m.state + "" == State.HELD.value, func.length(_m.payload) <= LARGEST_PAYLOAD)
_LOCK = _LOCK.where(UNSETTLED).with_for_update(key_share=True, skip_locked=True)
_one_there = select(waiters.c.id).where(BY_ROUTE, text(ON_ROUTE.format(route=routes.name))).limit(1)
_NEAR = select(_r.message).where(among(_r.message, "messages"), _one_there.scalar_subquery() > 0)
_PUT_OFF = Write("update", messages, ("seq",), ("wake_at", "enqueued_at", "losses"))


def hold(tx: Transaction, locked: Sequence[StoredMessage], wake_at: datetime) -> None:
    """Written at once, so that a later step of the same transaction can take them."""
    tx.change(_HOLD, messages=[each.seq for each in locked], wake=wake_at, now=tx.now)


def lock(tx: Transaction, seqs: Collection[int]) -> list[StoredMessage]:
    """Those that are still held, small, and not locked by somebody else."""
    return [message_from(tx, row, locked=True) for row in tx.all(_LOCK, messages=seqs)]


def near_a_subscription(tx: Transaction, seqs: Collection[int]) -> set[int]:
    """Those at whose routes some subscription stands. No other can have a receiver."""
    return {row.message for row in tx.all(_NEAR, messages=seqs)}


def put_off(tx: Transaction, locked: StoredMessage, wake_at: datetime) -> None:
    tx.changes.add(_PUT_OFF, {"seq": locked.seq, "wake_at": wake_at, "losses": 0})
