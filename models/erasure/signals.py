"""Erasing the payloads of signals.

Nothing records who has had a signal, and no query shows its payload. So every signal that a tree may have had or thrown
loses its payload, as soon as no other tree can be owed it.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select, update

from orchestrator.engine.state.entities import Kind
from orchestrator.models.db.sql import among, among_selected
from orchestrator.models.deployments.groups import Group
from orchestrator.models.messages.signals import WATCHED_FOR
from orchestrator.models.tables import instances, signals
from orchestrator.models.transaction import Transaction

_s, _i = signals.c, instances.c


def of_time(tx: Transaction, group: Group, first: datetime, last: datetime) -> Sequence[Row[Any]]:
    """The `seq` of each of a group's signals that has a payload, and whether it is `pending`."""
    query = select(_s.seq, _s.pending).where(_s.accepted_at.between(first, last), _s.payload != "{}")
    if Kind.SIGNAL in group.any_name:
        return tx.all(query)
    return tx.all(query.where(among(_s.name_hash, "names")), names=group.names) if group.names else ()


def erase(tx: Transaction, group: Group, seqs: Collection[int]) -> None:
    if seqs:
        in_order = select(_s.seq).where(among(_s.seq, "seqs")).order_by(_s.seq).with_for_update(key_share=True)
        tx.change(update(signals).where(among_selected(_s.seq, in_order)).values(erased=1), seqs=seqs)
        empty_if_done(tx, group, seqs)


def empty_if_done(tx: Transaction, group: Group, seqs: Collection[int]) -> None:
    """Of signals that are marked. One that has to keep its payload is broadcast again, which then calls this."""
    done: list[ColumnElement[bool]] = [among(_s.seq, "seqs"), _s.pending + 0 == 0]
    # A step that began before a signal may yet open a waiter for it, and so may one that a suspension has deferred.
    for since, margin in ((_i.step_at, timedelta(0)), (_i.suspended_at, WATCHED_FOR)):
        earliest = select(func.min(since)).where(since.is_not(None), among(_i.definition, "definitions"))
        if at := tx.scalar(earliest, definitions=group.definitions):
            done.append(_s.accepted_at < at - margin)
    tx.change(update(signals).where(*done).values(payload="{}", trace_context=None, erased=None), seqs=seqs)
    idle = (among(_s.seq, "seqs"), _s.erased == 1, _s.wake_at.is_(None), _s.enqueued_at.is_(None))
    tx.change(update(signals).where(*idle).values(wake_at=tx.now + WATCHED_FOR), seqs=seqs)
