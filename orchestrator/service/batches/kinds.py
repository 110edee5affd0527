"""The operations that a batch can repeat, and what each takes as its items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from orchestrator.commands.declaration import Operation, operation_of
from orchestrator.commands.operations import Operations
from orchestrator.engine.operations import repairs
from orchestrator.engine.state.entities import ROOT, InstanceState
from orchestrator.models.batches import selections
from orchestrator.models.batches.batches import Item, Result, StoredBatch
from orchestrator.models.batches.selections import Selection
from orchestrator.models.instances.tree import StoredTree
from orchestrator.service.batches import migrating
from orchestrator.service.operations.suspend import resume_locked, suspend_locked
from orchestrator.service.runtime.unit_of_work import UnitOfWork

# Acts on a locked tree that has no step and no earlier trigger. It returns None, before it has changed anything, for
# an item that is not a plain case. The tree of an item that fails is not stored.
OnFreeTree = Callable[[UnitOfWork, StoredBatch, StoredTree, Item], Result | None]


@dataclass(frozen=True, slots=True)
class Kind:
    noun: str
    select: Callable[..., Selection]  # Takes a transaction and the filters.
    on_free_tree: OnFreeTree | None = None  # With it, many items share a transaction.
    in_order: bool = False  # No item may pass one that has to wait.


def _cancel(work: UnitOfWork, batch: StoredBatch, tree: StoredTree, item: Item) -> Result | None:
    if item.number != ROOT or any(batch.arguments.values()):
        return None
    if tree.root.state is InstanceState.ACTIVE:
        work.step(tree, repairs.cancel)
    return Result(item)


def _suspend(work: UnitOfWork, batch: StoredBatch, tree: StoredTree, item: Item) -> Result | None:
    if tree.root.state is not InstanceState.ACTIVE:
        return None
    suspend_locked(work, tree)
    return Result(item)


def _resume(work: UnitOfWork, batch: StoredBatch, tree: StoredTree, item: Item) -> Result | None:
    if not tree.suspended:
        return None
    resume_locked(work, tree)
    return Result(item)


def _retry(work: UnitOfWork, batch: StoredBatch, tree: StoredTree, item: Item) -> Result | None:
    if (incident := tree.incident(item.number)) is None:
        return None
    work.step(tree, lambda run: repairs.retry(run, incident))
    return Result(item)


KINDS = {  # By the name of the operation.
    "migrate": Kind("instance", migrating.select, migrating.migrate),
    "cancel": Kind("instance", selections.active_instances, _cancel),
    "suspend": Kind("instance", partial(selections.active_instances, suspended=False), _suspend),
    "resume": Kind("instance", partial(selections.active_instances, suspended=True), _resume),
    "set_variables": Kind("instance", selections.active_instances),
    "retry": Kind("incident", selections.incidents, _retry),
    "rekey": Kind("subscription", partial(selections.waiters, kind="message")),
    "reschedule": Kind("timer", partial(selections.waiters, kind="timer")),
    "erase": Kind("instance", selections.trees),
    "replay": Kind("message", selections.undelivered_messages, in_order=True),
}


def operation_named(name: str) -> Operation:
    return operation_of(getattr(Operations, name))
