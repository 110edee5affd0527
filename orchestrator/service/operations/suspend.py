"""Suspending and resuming a tree. Any of its instances names it."""

from collections.abc import Callable
from datetime import datetime

from orchestrator.engine import moments
from orchestrator.engine.agenda import Lane, Operation
from orchestrator.engine.moments import Moment
from orchestrator.engine.operations import suspension
from orchestrator.engine.state.entities import InstanceState
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.scheduling.wakeups import Fire
from orchestrator.service.operations.repair import locate, no_instance
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.outcomes import Again, Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork


def suspend(dispatcher: Dispatcher, instance_id: str) -> None:
    _switch(dispatcher, instance_id, suspend_locked, suspended=True)


def resume(dispatcher: Dispatcher, instance_id: str) -> None:
    _switch(dispatcher, instance_id, resume_locked, suspended=False)


def suspend_locked(work: UnitOfWork, tree: StoredTree) -> None:
    """For a tree that is halted, or else has no step and has had its earlier triggers: see `ordering.before_repair`.

    Raises `InvalidInput`, before it changes anything, if the tree has ended. A large tree is left with a step.
    """
    if (state := tree.root.state) is not InstanceState.ACTIVE:
        raise InvalidInput(f'Instance "{tree.root.id}" is {state}, so there is nothing to suspend.')
    if not tree.suspended:
        _apply(work, tree, suspension.suspend(tree, work.tx.now), work.tx.moment)


def resume_locked(work: UnitOfWork, tree: StoredTree) -> None:
    """For a tree that is halted or has no step. Workers then serve what has been kept for it."""
    if since := tree.suspended_at:
        # The step stands before all that was kept, so that nothing expires or overtakes while it is unfinished.
        _apply(work, tree, suspension.resume(tree, work.tx.now), moments.deadline(since))
        if not tree.step and tree.may_have_timer_by(work.tx.now):
            work.tx.wakeups.append(Fire(tree.id))


def _apply(work: UnitOfWork, tree: StoredTree, operation: Operation, moment: Moment) -> None:
    if not tree.halted:
        work.step(tree, lambda run: run.agenda.add(Lane.NOW, operation), moment)
        return
    after, since = operation.arguments
    while after is not None:  # Its step cannot run, so this takes one transaction.
        after = tree.apply_suspension(after, datetime.fromisoformat(since))


def _switch(
    dispatcher: Dispatcher, instance_id: str, change: Callable[[UnitOfWork, StoredTree], None], *, suspended: bool
) -> None:
    tree_id, _ = locate(dispatcher.store, instance_id)

    def run(work: UnitOfWork) -> Outcome:
        if (tree := work.lock(tree_id)) is None:
            raise NotFound(no_instance(instance_id))
        if tree.suspended == suspended:
            work.changed([])
            return None
        if tree.step and not tree.halted:
            if waiting := ordering.before_start(work, tree):
                return waiting
            work.step(tree)
            return Again()
        if suspended and not tree.halted and (waiting := ordering.before_repair(work, tree)):
            return waiting
        change(work, tree)
        return None

    dispatcher.in_turn(run)
