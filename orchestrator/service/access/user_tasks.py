"""Which work a caller may do. An operator may do any, and a worker only their own and their groups' user tasks."""

from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.errors import Forbidden
from orchestrator.identity import Identity, Role


def require_may_see(identity: Identity | None, waiter: Waiter, waiter_id: str) -> None:
    if identity and not identity.has(Role.VIEWER):
        require_named(identity, waiter, waiter_id)


def require_named(identity: Identity | None, waiter: Waiter | None, waiter_id: str) -> None:
    if identity is None or identity.has(Role.OPERATOR):
        return
    task = waiter.state.user_task if waiter and waiter.kind is Kind.USER_TASK else None
    if task is None or not identity.is_named_by(task.assignee, task.candidate_users, task.candidate_groups):
        raise Forbidden(f'{waiter_id} is not a task of "{identity.name}", or of one of their groups.')


def require_may_do(identity: Identity | None, waiter: Waiter | None, waiter_id: str) -> None:
    """Call this under the tree's lock, so that the task cannot be given to somebody else meanwhile."""
    require_named(identity, waiter, waiter_id)
    assignee = waiter and waiter.state.user_task.assignee
    if identity and not identity.has(Role.OPERATOR) and assignee not in (None, identity.name):
        raise Forbidden(f'This task is assigned to "{assignee}".')
