"""Pages of open user tasks, the most urgent first. `instances/task_index.py` has the lists that they come from."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, literal, select, text, tuple_

from orchestrator.identity import Identity
from orchestrator.models.columns import short_hash
from orchestrator.models.instances.task_index import ALL, NEVER, list_of
from orchestrator.models.queries import filters
from orchestrator.models.tables import task_entries, waiters
from orchestrator.models.transaction import Transaction

CURSOR_DIGITS = 60

_e = task_entries.c
_ORDER = (_e.due_at, _e.rank, _e.tree, _e.id)
_FIRST, _TICK = datetime.min.replace(tzinfo=UTC), timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class TaskFilter:
    assignee: str | None = None
    candidate_user: str | None = None
    candidate_group: str | None = None
    process_id: str | None = None
    business_key: str | None = None
    overdue: bool | None = None
    offered_to: Identity | None = None  # Only those for which this person, or one of their groups, is a candidate.
    visible_to: Identity | None = None  # The same, or those that are assigned to them.


class Position(NamedTuple):
    """A task's place in the order. As a cursor it stays good after that task is gone."""

    due_at: datetime
    rank: int
    tree: int
    id: int

    @property
    def cursor(self) -> int:
        return ((((self.due_at - _FIRST) // _TICK) << 7 | self.rank) << 63 | self.tree) << 63 | self.id

    @classmethod
    def of(cls, cursor: int) -> "Position":
        cursor = min(cursor, cls(NEVER, 2**7 - 1, 0, 0).cursor)
        due_at = _FIRST + _TICK * (cursor >> 133)
        return cls(due_at, (cursor >> 126) % 2**7, (cursor >> 63) % 2**63, cursor % 2**63)


def page(tx: Transaction, only: TaskFilter, after: int, limit: int, backwards: bool) -> list[Position]:
    """It reads a page of each list that can hold a match, and merges them."""
    first, *others = _lists(only)
    conditions: list[Any] = [text(task_entries.info["in_list" if only.process_id is None else "in_process"])]
    if only.process_id is not None:
        conditions.append(_e.process_hash == short_hash(only.process_id))
    if only.overdue is not None:
        conditions.append(_e.due_at < tx.now if only.overdue else _e.due_at >= tx.now)
    if only.business_key is not None:
        keyed = select(waiters.c.tree, waiters.c.id).where(*filters.with_business_key(waiters, only.business_key))
        conditions.append(tuple_(_e.tree, _e.id).in_(keyed))
    if after:
        last = tuple_(*(literal(value, column.type) for value, column in zip(Position.of(after), _ORDER, strict=True)))
        conditions.append(tuple_(*_ORDER) < last if backwards else tuple_(*_ORDER) > last)
    conditions += [_is_in(task_entries, lists) for lists in others]
    query = select(*_ORDER).where(*conditions).order_by(*(each.desc() if backwards else each for each in _ORDER))
    found = {Position._make(row) for each in first for row in tx.all(query.where(_e.list == each).limit(limit))}
    return sorted(found, reverse=backwards)[:limit]


def is_visible_to(person: Identity) -> ColumnElement[bool]:
    """A condition on waiters."""
    return _is_in(waiters, _visible(person))


def _is_in(table: Table, lists: list[int]) -> ColumnElement[bool]:
    # Not EXISTS, which the planner may answer by reading all of those lists.
    entry = task_entries.alias().c
    same = select(entry.id).where(entry.tree == table.c.tree, entry.id == table.c.id, entry.list.in_(lists))
    return same.limit(1).scalar_subquery().is_not(None)


def _lists(only: TaskFilter) -> list[list[int]]:
    """A match stands in at least one list of each of these. The first are likely the shortest."""
    named = {"assignee": only.assignee, "user": only.candidate_user, "group": only.candidate_group}
    wanted = [[list_of(role, name)] for role, name in named.items() if name is not None]
    if only.offered_to:
        wanted.append(_offers(only.offered_to))
    if person := only.visible_to:
        visible = _visible(person)
        if not any(set(each) <= set(visible) for each in wanted):
            wanted.append(visible)
    return wanted or [[ALL]]


def _visible(person: Identity) -> list[int]:
    return [list_of("assignee", person.name), *_offers(person)]


def _offers(person: Identity) -> list[int]:
    return [list_of("user", person.name), *(list_of("group", each) for each in sorted(person.groups))]
