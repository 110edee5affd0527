"""Erasing what batches hold of a tree: in their filters and arguments, and in what they say about its items."""

from collections.abc import Collection, Set
from typing import Any

from sqlalchemy import Row, or_, select, update

from orchestrator.models.batches import batches
from orchestrator.models.batches.batches import ERASED, BatchState
from orchestrator.models.batches.findings import Findings
from orchestrator.models.db.sql import among
from orchestrator.models.tables import batch_items
from orchestrator.models.tables import batches as table
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode, encode

_b, _t = table.c, batch_items.c


def erase(tx: Transaction, tree: int, message_ids: Collection[str], values: Set[str]) -> None:
    """`values` are the tree's keys, which the filter of a batch that took none of its items may hold."""
    items: dict[int, list[Row[Any]]] = {}
    place = select(_t.batch, _t.position, _t.id)
    for row in tx.all(place.where(_t.tree == tree, _t.tree.is_not(None))):
        items.setdefault(row.batch, []).append(row)
    has_keys = (_b.filters.contains(f'"{name}"', autoescape=True) for name in batches.KEY_FILTERS)
    others = select(_b.seq, _b.operation, _b.filters).where(_b.operation != "erase")
    for batch in tx.all(others.where(or_(_b.operation == "replay", *has_keys)).order_by(_b.seq)):
        replayed = tx.all(place.where(_t.batch == batch.seq)) if batch.operation == "replay" and message_ids else ()
        if own := [row for row in replayed if row.id in message_ids]:
            items[batch.seq] = own
        if not values.isdisjoint(batches.keys_in(decode(batch.filters))):
            items.setdefault(batch.seq, [])
    for seq in sorted(items):
        _erase_in(tx, seq, items[seq])


def _erase_in(tx: Transaction, seq: int, items: list[Row[Any]]) -> None:
    batch = batches.load(tx, seq)
    if batch is None or batch.operation == "erase" or (batch := batches.lock(tx, seq)) is None:
        return
    theirs = update(batch_items).where(_t.batch == seq, among(_t.position, "positions"), _t.reason.is_not(None))
    tx.change(theirs.values(reason=ERASED), positions=[each.position for each in items])
    causes, changes = Findings(batch.row.causes), Findings(batch.row.changes)
    for findings in (causes, changes):
        findings.reword({each.id for each in items}, ERASED)
    filters = {name: ERASED if name in batches.KEY_FILTERS else each for name, each in batch.filters.items()}
    changed: dict[str, object] = {"filters": encode(filters), "causes": causes.text, "changes": changes.text}
    if items and batch.state is BatchState.RUNNING:  # Its other items need the arguments.
        changed["erased"] = 1
    elif items:
        changed["arguments"] = batches.without_data(batch.arguments)
    tx.change(update(table).where(_b.seq == seq).values(changed))
