"""Finding, locking and creating trees."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Executable, Row, bindparam, select, update

from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import ERASED, ROOT, Instance
from orchestrator.models import hooks
from orchestrator.models.columns import digest
from orchestrator.models.db.sql import among, insert_if_new
from orchestrator.models.instances import rows
from orchestrator.models.instances.tree import INSTANCES, StoredTree
from orchestrator.models.instances.tree_tracks import LINEAGES
from orchestrator.models.instances.tree_waiters import WAITERS
from orchestrator.models.messages import addresses
from orchestrator.models.tables import IN_TREE, catalog, instances, waiters
from orchestrator.models.transaction import DATABASE_TIME, Transaction

_i = instances.c
_ROOTS = select(instances).where(among(_i.seq, "trees")).order_by(_i.seq)
_NEAR = _i.seq.between(bindparam("first"), bindparam("last"))
_BEGUN = select(_i.seq).where(_NEAR, _i.step.is_(None) | (_i.step_begun == 1))
_UNSTARTED = (
    select(instances)
    .where(_NEAR, _i.definition == bindparam("definition"), _i.step_begun == 0, _i.attempts.is_(None))
    .order_by(_i.seq)
    .limit(bindparam("most"))
    .with_for_update(key_share=True, skip_locked=True)
)


def _locking(*, wait: bool) -> Executable:
    # The outer query runs as each row comes out of the inner one, so the time is read after the lock is granted.
    roots = _ROOTS.with_for_update(key_share=True, skip_locked=not wait).subquery()
    version = select(catalog.c.version).where(catalog.c.id == 1).scalar_subquery()
    return select(roots, DATABASE_TIME.label("now"), version.label("catalog"))


_LOCK, _LOCK_FREE = _locking(wait=True), _locking(wait=False)
_ALL_WAITERS = select(waiters).where(IN_TREE, among(waiters.c.tree, "trees"))
_LOCATE = select(_i.tree, _i.number).where(_i.id_digest == bindparam("digest"), _i.number != ERASED)
_SLOT = select(_i.seq).where(_i.start_slot == bindparam("slot"))


def lock(tx: Transaction, tree_id: int) -> StoredTree | None:
    hooks.reach(hooks.Before.TREE_LOCK)
    return next(iter(_locked(tx, _LOCK, [tree_id])), None)


def lock_all(tx: Transaction, tree_ids: Collection[int]) -> list[StoredTree]:
    """In id order, so that two such transactions cannot deadlock."""
    hooks.reach(hooks.Before.TREE_LOCK)
    return _locked(tx, _LOCK, tree_ids)


def lock_free(tx: Transaction, tree_ids: Collection[int]) -> list[StoredTree]:
    """Lock those of the trees that nobody else holds, at once and in id order."""
    hooks.reach(hooks.Before.BATCH_LOCK)
    return _locked(tx, _LOCK_FREE, tree_ids) if tree_ids else []


def lock_unstarted(tx: Transaction, after: StoredTree, last: int, most: int) -> list[StoredTree]:
    """Lock some trees of the same definition, up to an id, that nobody holds and whose first step is untried."""
    found = tx.all(_UNSTARTED, first=after.id + 1, last=last, definition=after.root.deployed.key, most=most)
    return _trees(tx, [row for row in found if row.step_at <= tx.now])  # No step may be ahead of the clock.


def begun(tx: Transaction, first: int, last: int) -> set[int]:
    """The trees in a range of ids whose first step has been taken up."""
    return {row.seq for row in tx.all(_BEGUN, first=first, last=last)}


def _locked(tx: Transaction, statement: Executable, tree_ids: Iterable[int]) -> list[StoredTree]:
    found = tx.all(statement if tx.postgresql else _ROOTS, trees=tree_ids)
    tx.read_clock(found[-1].now if found and tx.postgresql else None)
    if found and tx.postgresql:
        tx.catalog.saw_version(found[-1].catalog)
    return _trees(tx, found)


def view(tx: Transaction, tree_ids: Iterable[int]) -> dict[int, StoredTree]:
    """Trees to read, without their locks."""
    return {tree.id: tree for tree in _trees(tx, tx.all(_ROOTS, trees=tree_ids))}


def _trees(tx: Transaction, found: Iterable[Row[Any]]) -> list[StoredTree]:
    return [StoredTree(tx, row.seq, rows.instance_from(row, tx.catalog), row) for row in found if row.number == ROOT]


def load_instances(tx: Transaction, wanted: Collection[tuple[StoredTree, int]]) -> None:
    """Load instances of many trees that have loaded only their roots so far."""
    by_id = {tree.id: tree for tree, _ in wanted}
    for row in INSTANCES(tx.connection, {(tree.id, number) for tree, number in wanted if number != ROOT}):
        by_id[row.tree].adopt_instances([row])


def load_tracks(tx: Transaction, wanted: Collection[tuple[StoredTree, int]]) -> None:
    """Load tracks of many trees, with all those around them."""
    by_id = {tree.id: tree for tree, _ in wanted}
    for row in LINEAGES(tx.connection, {(tree.id, track) for tree, track in wanted}):
        by_id[row.tree].tracks.adopt([row])


def load_waiting(
    tx: Transaction, wanted: Collection[tuple[StoredTree, int]], whole: Collection[StoredTree] = ()
) -> None:
    """The same, and the waiters of them all. Of the `whole` trees, every waiter is loaded, with its track."""
    wanted, by_id = list(wanted), {tree.id: tree for tree in whole}
    for row in tx.all(_ALL_WAITERS, trees=by_id) if whole else ():
        by_id[row.tree].waiters.adopt([row])
        wanted.append((by_id[row.tree], row.track))
    load_tracks(tx, wanted)
    by_id = {tree.id: tree for tree, _ in wanted}
    listed = (
        (tree, each) for tree in by_id.values() for track in tree.tracks.loaded.values() for each in track.waiters
    )
    waiting = [(tree.id, each) for tree, each in listed if each not in tree.waiters.loaded]
    for row in WAITERS(tx.connection, waiting):
        by_id[row.tree].waiters.adopt([row])


def locate(tx: Transaction, instance_id: str) -> tuple[int, int] | None:
    """An instance's tree, and its number there."""
    row = tx.first(_LOCATE, digest=digest(instance_id))
    return (row.tree, row.number) if row else None


def instance(tx: Transaction, instance_id: str) -> Instance | None:
    """It may be `ERASED`."""
    row = tx.first(select(instances).where(_i.id_digest == digest(instance_id)))
    return rows.instance_from(row, tx.catalog) if row else None


def restamp(tx: Transaction, tree_id: int) -> None:
    """Move a start's acceptance to now."""
    accepted = update(instances).values(started_at=tx.now, step_at=tx.now, step_tick=tx.moment.tick)
    tx.change(accepted.where(_i.seq == tree_id, _i.step_begun == 0))


def started_with(tx: Transaction, process_id: str, start_key: str) -> int | None:
    """The active tree that a message with this key has started."""
    tree: int | None = tx.scalar(_SLOT, slot=addresses.start_slot(process_id, start_key))
    return tree


def insert_root(tx: Transaction, root: Instance, moment: Moment) -> StoredTree | None:
    """A new tree, or None if its id or start key is taken. A unique index decides that, never an earlier look."""
    hooks.reach(hooks.Before.NEW_TREE)
    insert = insert_if_new(instances, "seq", on_postgresql=tx.postgresql)
    tree_id = tx.scalar(insert, **rows.instance_row(None, root))
    if tree_id is None:
        return None
    tree = StoredTree(tx, tree_id, root)
    tree.moment = moment
    return tree
