"""Who has a user task, and what they have typed so far. The tree's lock settles which of two claims is the first."""

from collections.abc import Callable
from functools import partial

from orchestrator.engine.operations import user_tasks
from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.errors import AlreadyClaimed, Forbidden, InvalidInput, NotFound
from orchestrator.identity import Role
from orchestrator.models.instances.tree import StoredTree
from orchestrator.service.access.user_tasks import require_may_do, require_named
from orchestrator.service.operations.repair import place_of
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document


def claim(dispatcher: Dispatcher, waiter_id: object, user: str) -> None:
    identity = dispatcher.identity
    if identity and not identity.has(Role.OPERATOR) and user != identity.name:
        raise Forbidden(f'"{identity.name}" can claim a task only for themselves.')

    def take(work: UnitOfWork, tree: StoredTree, waiter: Waiter) -> None:
        if (holder := waiter.state.user_task.assignee) not in (None, user):
            raise AlreadyClaimed(str(holder))
        _give(work, tree, waiter, user)

    _on_task(dispatcher, waiter_id, take)


def release(dispatcher: Dispatcher, waiter_id: object) -> None:
    def give_back(work: UnitOfWork, tree: StoredTree, waiter: Waiter) -> None:
        identity, task = dispatcher.identity, waiter.state.user_task
        require_may_do(identity, waiter, str(waiter_id))
        if identity and not (identity.has(Role.OPERATOR) or task.candidate_users or task.candidate_groups):
            raise Forbidden("Nobody else could take this task. Ask an operator to assign it to somebody.")
        _give(work, tree, waiter, None)

    _on_task(dispatcher, waiter_id, give_back)


def assign(dispatcher: Dispatcher, waiter_id: object, user: str) -> None:
    _on_task(dispatcher, waiter_id, partial(_give, user=user))


def save_draft(dispatcher: Dispatcher, waiter_id: object, variables: Document) -> None:
    def save(work: UnitOfWork, tree: StoredTree, waiter: Waiter) -> None:
        require_may_do(dispatcher.identity, waiter, str(waiter_id))
        work.step(tree, lambda run: user_tasks.save_draft(waiter, variables))

    _on_task(dispatcher, waiter_id, save)


def _give(work: UnitOfWork, tree: StoredTree, waiter: Waiter, user: str | None) -> None:
    if waiter.state.user_task.assignee == user:
        work.changed([])
    else:
        work.step(tree, lambda run: user_tasks.assign(run, waiter, user))


def _on_task(dispatcher: Dispatcher, waiter_id: object, act: Callable[[UnitOfWork, StoredTree, Waiter], None]) -> None:
    (tree_id, number), missing = place_of(waiter_id, "user task")

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        if (waiter := tree.waiter(number)) is None:
            raise NotFound(missing)
        require_named(dispatcher.identity, waiter, str(waiter_id))
        if waiter.kind is not Kind.USER_TASK:
            raise InvalidInput(f"Waiter {waiter_id} is a {waiter.kind.replace('_', ' ')}, not a user task.")
        act(work, tree, waiter)

    dispatcher.on_tree(tree_id, apply, missing)
