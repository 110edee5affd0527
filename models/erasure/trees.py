"""Erasing a tree's own rows.

Its root's row stays, with nothing in it but the digest of its id, so that a repeated start still counts once. That
tombstone has the number `ERASED` and no track, so no query takes it for an instance. Pruning deletes it.
"""

from collections.abc import Iterator

from sqlalchemy import select, union, update

from orchestrator.engine.state.entities import ERASED, Instance, Kind
from orchestrator.models.columns import digest
from orchestrator.models.instances import rows
from orchestrator.models.queries import retention
from orchestrator.models.tables import BY_ID, closed_subscriptions, hook_calls, instances, search_entries, waiters
from orchestrator.models.transaction import Transaction

_PAGE = 500

_i = instances.c
_EMPTIED = ("business_key", "business_hash", "start_key", "start_slot", "outcome", "trace_context", "step")


def instances_of(tx: Transaction, tree: int) -> Iterator[Instance]:
    query, after = select(instances).where(_i.tree == tree).order_by(_i.number).limit(_PAGE), 0
    while page := tx.all(query.where(_i.number > after)):
        yield from (rows.instance_from(row, tx.catalog) for row in page)
        after = page[-1].number


def subscription_keys(tx: Transaction, tree: int) -> set[str]:
    """Of its open subscriptions and its closed ones."""
    found = (
        select(waiters.c.key).where(BY_ID, waiters.c.tree == tree, waiters.c.kind == Kind.MESSAGE.value),
        select(closed_subscriptions.c.key).where(closed_subscriptions.c.tree == tree),
    )
    return {key for (key,) in tx.all(union(*found)) if key is not None}


def searchable_values(tx: Transaction, tree: int) -> set[str]:
    return {row.value for row in tx.all(select(search_entries.c.value).where(search_entries.c.tree == tree))}


def was_erased(tx: Transaction, instance_id: str) -> bool:
    return tx.first(select(_i.seq).where(_i.id_digest == digest(instance_id), _i.number == ERASED)) is not None


def erase(tx: Transaction, tree: int) -> None:
    """It has ended, and is locked."""
    while not retention.delete_all_but_roots(tx, [tree]):
        pass
    emptied = dict.fromkeys(_EMPTIED) | {"id": "", "conversation": "{}", "number": ERASED, "ended_at": tx.now}
    tx.change(update(instances).where(_i.seq == tree).values(emptied))
    tx.change(update(hook_calls).where(hook_calls.c.tree == tree).values(data=None))
