"""Finding and deleting what has ended, a bounded batch at a time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, Table, delete, exists, func, select, text, true, tuple_

from orchestrator.engine.state.entities import ERASED, ROOT
from orchestrator.models import tables
from orchestrator.models.db.sql import among
from orchestrator.models.instances.suspensions import FIRST_SUSPENDED_AT
from orchestrator.models.messages.messages import State
from orchestrator.models.transaction import Transaction

BATCH = 500
ROWS_AT_ONCE = 5000

_i, _m, _s, _b = tables.instances.c, tables.messages.c, tables.signals.c, tables.batches.c
# Any table whose key begins with the tree, so that a later one is pruned and erased too.
_OF_A_TREE = (
    *(table for table in tables.metadata.tables.values() if table.primary_key.columns.keys()[0] == "tree"),
    tables.waiters,
    tables.incidents,
)
# Ambiguous and failed messages wait for an operator, however old they are.
_DONE = [state.value for state in (State.DELIVERED, State.EXPIRED, State.REJECTED, State.REPLAYED, State.ERASED)]


def old_trees(tx: Transaction, before: datetime, after: int) -> Sequence[Row[Any]]:
    """A batch of `seq`s from a cursor on, each with whether it is `prunable` and whether it is too `recent` to be."""
    prunable = _i.number.in_([ROOT, ERASED]) & _i.ended_at.is_not(None) & (_i.ended_at <= before)
    query = select(_i.seq, prunable.label("prunable"), (_i.started_at > before).label("recent"))
    return tx.all(query.where(_i.seq > after).order_by(_i.seq).limit(BATCH))


def old_messages(tx: Transaction, before: datetime, after: int) -> Sequence[Row[Any]]:
    """A message stays for as long as a tree that got it does, so that its id still counts once there."""
    kept = (_i.ended_at.is_(None)) | (_i.ended_at > before)
    receipts = tables.receipts.c
    in_use = exists().where(_i.seq == _m.receiver_tree, kept) | exists().where(
        receipts.message == _m.seq, _i.seq == receipts.tree, kept
    )
    ended = (_m.accepted_at <= before) & ((_m.state != State.EXPIRED.value) | (_m.expires_at <= before))
    prunable = _m.state.in_(_DONE) & ended & ~in_use
    query = select(_m.seq, prunable.label("prunable"), (_m.accepted_at > before).label("recent"))
    return tx.all(query.where(_m.seq > after).order_by(_m.seq).limit(BATCH))


def old_signals(tx: Transaction, before: datetime, after: int) -> Sequence[Row[Any]]:
    prunable = _s.wake_at.is_(None) & _s.enqueued_at.is_(None) & (_s.accepted_at <= before)
    prunable &= func.coalesce(_s.accepted_at < FIRST_SUSPENDED_AT, true())  # A suspended tree may be owed it.
    query = select(_s.seq, prunable.label("prunable"), (_s.accepted_at > before).label("recent"))
    return tx.all(query.where(_s.seq > after).order_by(_s.seq).limit(BATCH))


def old_batches(tx: Transaction, before: datetime, after: int) -> Sequence[Row[Any]]:
    prunable = _b.ended_at.is_not(None) & (_b.ended_at <= before)
    query = select(_b.seq, prunable.label("prunable"), (_b.created_at > before).label("recent"))
    return tx.all(query.where(_b.seq > after).order_by(_b.seq).limit(BATCH))


def delete_trees(tx: Transaction, trees: list[int]) -> bool:
    """False if they have more rows than one transaction should take. Their roots go last, so pruning can resume."""
    return delete_all_but_roots(tx, trees) and _delete_some(tx, tables.instances, among(_i.seq, "owners"), trees)


def delete_all_but_roots(tx: Transaction, trees: list[int]) -> bool:
    if not all(_delete_some(tx, table, among(table.c.tree, "owners"), trees) for table in _OF_A_TREE):
        return False
    return _delete_some(tx, tables.instances, among(_i.tree, "owners") & (_i.number > ROOT), trees)


def delete_messages(tx: Transaction, seqs: list[int]) -> bool:
    owned = (tables.receipts, tables.message_keys)
    return all(_delete_some(tx, table, among(table.c.message, "owners"), seqs) for table in owned) and _delete_some(
        tx, tables.messages, among(_m.seq, "owners"), seqs
    )


def delete_signals(tx: Transaction, seqs: list[int]) -> bool:
    receipts = tables.signal_receipts
    return _delete_some(tx, receipts, among(receipts.c.signal, "owners"), seqs) and _delete_some(
        tx, tables.signals, among(_s.seq, "owners"), seqs
    )


def delete_batches(tx: Transaction, seqs: list[int]) -> bool:
    items = tables.batch_items
    return _delete_some(tx, items, among(items.c.batch, "owners"), seqs) and _delete_some(
        tx, tables.batches, among(_b.seq, "owners"), seqs
    )


def _delete_some(tx: Transaction, table: Table, condition: Any, owners: list[int]) -> bool:
    key = list(table.primary_key)
    some = select(*key).where(condition, text(tables.by_id(table))).limit(ROWS_AT_ONCE).correlate(None)
    return tx.change(delete(table).where(tuple_(*key).in_(some)), owners=owners) < ROWS_AT_ONCE
