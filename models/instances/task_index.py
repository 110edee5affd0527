"""The index of open user tasks, which is written with their waiters.

A task stands in several lists: that of all tasks, and one for its assignee and for each candidate. Each list is in
the order in which people should work: by due date, then by priority, then by the age of the tree.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from orchestrator.engine.state.element_state import UserTaskState
from orchestrator.models.columns import short_hash
from orchestrator.models.db.changes import Changes, Values, Write, inserting
from orchestrator.models.tables import task_entries

NEVER = datetime(9999, 12, 31, 23, 59, 59, 999999, tzinfo=UTC)
ALL = short_hash("all")
HIGHEST_PRIORITY = 100

_KEYS = ("tree", "id", "list")
_INSERT = inserting(task_entries)
_UPDATE = Write("update", task_entries, _KEYS, ("due_at", "rank"))
_DELETE = Write("delete", task_entries, _KEYS)


def list_of(role: str, name: str) -> int:
    """`role` is assignee, user or group."""
    return short_hash(role, name)


def lists_with(task: UserTaskState) -> set[int]:
    assignees = [task.assignee] if task.assignee else []
    named = {"assignee": assignees, "user": task.candidate_users, "group": task.candidate_groups}
    return {ALL} | {list_of(role, name) for role, names in named.items() for name in names}


def entries(
    tree: int, waiter_id: int, process_id: str, task: UserTaskState, due_at: datetime | None
) -> Iterator[Values]:
    place = {"tree": tree, "id": waiter_id, "process_hash": short_hash(process_id)}
    order = {"due_at": due_at or NEVER, "rank": HIGHEST_PRIORITY - task.priority}
    return ({"list": each} | place | order for each in lists_with(task))


def write(changes: Changes, tree: int, waiter_id: int, before: Collection[int], after: Collection[Values]) -> None:
    """`before` are the lists in which the task has stood."""
    for entry in after:
        changes.add(_UPDATE if entry["list"] in before else _INSERT, entry)
    for each in set(before) - {entry["list"] for entry in after}:
        changes.add(_DELETE, {"tree": tree, "id": waiter_id, "list": each})
