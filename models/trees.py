"""Finding, locking and planting trees."""

from collections.abc import Iterable

from sqlalchemy import bindparam, select
from sqlalchemy.dialects import postgresql, sqlite

from orchestrator.engine.state import Instance
from orchestrator.models import addresses, rows
from orchestrator.models.columns import among, digest
from orchestrator.models.tables import instances
from orchestrator.models.transaction import DATABASE_TIME, Transaction
from orchestrator.models.tree import StoredTree

_i = instances.c
_ROOTS = select(instances).where(among(_i.seq, "trees"), _i.seq == _i.tree).order_by(_i.seq)
_locked = _ROOTS.with_for_update(key_share=True).subquery()
# The outer query runs as each row comes out of the inner one, so the time is read after the lock is granted.
_LOCKED_ROOTS = select(_locked, DATABASE_TIME.label("now"))
_LOCATE = select(_i.tree, _i.number).where(_i.id_digest == bindparam("digest"))
_SLOT = select(_i.tree).where(_i.start_slot == bindparam("slot"))
_PLANT = {
    True: postgresql.insert(instances).on_conflict_do_nothing().returning(_i.seq),
    False: sqlite.insert(instances).on_conflict_do_nothing().returning(_i.seq),
}


def lock(tx: Transaction, tree_ids: Iterable[int]) -> list[StoredTree]:
    """Lock these trees, all at once and in id order so that two batches cannot deadlock."""
    found = tx.all(_LOCKED_ROOTS if tx.postgresql else _ROOTS, trees=tree_ids)
    tx.read_clock(found[-1].now if found and tx.postgresql else None)
    return [StoredTree(tx, row.seq, rows.instance_from(row, tx.catalog), row) for row in found]


def view(tx: Transaction, tree_ids: Iterable[int]) -> dict[int, StoredTree]:
    """Trees to read, without their locks."""
    found = tx.all(_ROOTS, trees=tree_ids)
    return {row.seq: StoredTree(tx, row.seq, rows.instance_from(row, tx.catalog), row) for row in found}


def locate(tx: Transaction, instance_id: str) -> tuple[int, int] | None:
    """An instance's tree, and its number there."""
    row = tx.first(_LOCATE, digest=digest(instance_id))
    return (row.tree, row.number) if row else None


def started_with(tx: Transaction, process_id: str, start_key: str) -> int | None:
    """The active tree that a message with this key has started."""
    tree: int | None = tx.scalar(_SLOT, slot=addresses.start_slot(process_id, start_key))
    return tree


def plant(tx: Transaction, root: Instance) -> StoredTree | None:
    """A new tree, or None if its id or start key is taken. A unique index decides that, never an earlier look."""
    tree_id = tx.scalar(_PLANT[tx.postgresql], **rows.instance_row(None, root))
    return None if tree_id is None else StoredTree(tx, tree_id, root)
