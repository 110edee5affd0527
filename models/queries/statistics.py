"""Aggregates for the overview, the metrics and the doctor. They load no rows and take no locks.

Those over waiters and incidents make one pass over what is open. Those over tables that keep the past stop at `MOST`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Table, case, func, literal_column, select, union
from sqlalchemy.exc import SQLAlchemyError

from orchestrator.engine.state.entities import Kind
from orchestrator.models import tables
from orchestrator.models.instances.suspensions import is_suspended
from orchestrator.models.scheduling import pulses
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction

MOST = 1_000_000

_w = tables.waiters.c
_IS_JOB = _w.kind == Kind.JOB.value


@dataclass(frozen=True, slots=True)
class Pile:
    """How many there are of something, and since when the oldest has been there."""

    count: int = 0
    oldest: datetime | None = None

    def age(self, now: datetime) -> float:
        return max(0.0, (now - self.oldest).total_seconds()) if self.oldest else 0.0

    def __add__(self, other: "Pile") -> "Pile":
        return Pile(self.count + other.count, min(filter(None, (self.oldest, other.oldest)), default=None))


@dataclass(frozen=True, slots=True)
class ReadyJobs:
    """The jobs of one type that could begin now. `declined` if a worker has seen one and put it back."""

    type: str
    pile: Pile
    declined: bool


def is_reachable(store: Store) -> bool:
    """Whether the database answers, whatever its schema."""
    try:
        with store.engine.connect() as connection:
            connection.execute(select(1))
    except (SQLAlchemyError, OSError):
        return False
    return True


def last_beat(tx: Transaction) -> datetime | None:
    return pulses.last(tx, pulses.BEAT)


def last_beat_failure(tx: Transaction) -> datetime | None:
    return pulses.last(tx, pulses.BEAT_FAILURE)


def engine_backlog(tx: Transaction) -> Pile:
    """Steps, deliveries, broadcasts and firings that are due and not done."""
    own = (table for table in tables.OUTBOX_TABLES if table is not tables.hook_calls)
    piles = (_due(tx, table, *([~_IS_JOB] if table is tables.waiters else [])) for table in own)
    return sum(piles, Pile())


def job_backlog(tx: Transaction) -> Pile:
    """Jobs and calls of hooks that are due, and that no worker has taken from their queue."""
    return _due(tx, tables.waiters, _IS_JOB) + _due(tx, tables.hook_calls)


def overdue_timers(tx: Transaction) -> Pile:
    starts = tables.start_events.c
    armed = _pile(tx, _w.due_at, _w.kind == literal_column("'timer'"), _w.due_at <= tx.now)
    return armed + _pile(tx, starts.due_at, starts.due_at <= tx.now)


def ready_jobs(tx: Transaction) -> list[ReadyJobs]:
    ready = (_IS_JOB, _w.lease.is_(None), _w.due_at.is_(None) | (_w.due_at <= tx.now), ~is_suspended(_w.tree))
    put_off = func.max(case((_w.wake_at > tx.now, 1), else_=0))
    query = select(_w.name, func.count(), func.min(_w.since), put_off).where(*ready).group_by(_w.name)
    found = tx.connection.execute(query.order_by(_w.name))
    return [ReadyJobs(name, Pile(count, oldest), bool(declined)) for name, count, oldest, declined in found]


def processes_in_use(tx: Transaction) -> list[int]:
    """The definitions of each process's latest version, and of the versions that active instances have."""
    deployed, instances = tables.definitions.c, tables.instances.c
    latest = select(func.max(deployed.seq)).where(deployed.kind == "process").group_by(deployed.id_digest)
    open_trees = union(select(_w.tree), select(tables.incidents.c.tree))
    active = select(instances.definition).where(instances.tree.in_(open_trees), instances.state == "active")
    return sorted(tx.connection.scalars(union(latest, active)))


def waiters_by_kind(tx: Transaction) -> dict[str, Pile]:
    return _piles(tx, _w.kind, _w.since)


def incidents_by_code(tx: Transaction) -> dict[str, Pile]:
    return _piles(tx, tables.incidents.c.code, tables.incidents.c.since)


def messages_by_state(tx: Transaction, states: Iterable[str]) -> dict[str, int]:
    messages = tables.messages.c
    counted = {state: select(messages.state).where(messages.state == state).limit(MOST).subquery() for state in states}
    return {state: tx.scalar(select(func.count()).select_from(rows)) for state, rows in counted.items()}


def _due(tx: Transaction, table: Table, *only: ColumnElement[bool]) -> Pile:
    enqueued, wake = table.c.enqueued_at, table.c.wake_at
    return _pile(tx, enqueued, enqueued.is_not(None), *only) + _pile(tx, wake, wake <= tx.now, *only)


def _pile(tx: Transaction, since: ColumnElement[Any], *only: ColumnElement[bool]) -> Pile:
    count, oldest = tx.connection.execute(select(func.count(), func.min(since)).where(*only)).one()
    return Pile(count, oldest)


def _piles(tx: Transaction, group: ColumnElement[Any], since: ColumnElement[Any]) -> dict[str, Pile]:
    query = select(group, func.count(), func.min(since)).group_by(group).order_by(group)
    return {name: Pile(count, oldest) for name, count, oldest in tx.connection.execute(query)}
