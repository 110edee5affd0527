"""The outbox: the rows that have work waiting. Beat claims those that are due, and those whose task was lost."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Row,
    Table,
    and_,
    bindparam,
    exists,
    func,
    literal_column,
    null,
    select,
    text,
    union,
    update,
)

from orchestrator.engine.state.entities import Kind
from orchestrator.models.columns import Instant
from orchestrator.models.db.sql import among
from orchestrator.models.messages import inbox
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.messages.messages import State
from orchestrator.models.scheduling.wakeups import (
    Advance,
    Broadcast,
    Deliver,
    Fire,
    RecheckHeld,
    RunBatch,
    RunHook,
    RunJob,
    StartByTimer,
    Wakeup,
)
from orchestrator.models.tables import (
    BY_ACCEPTANCE,
    BY_ID,
    BY_ROUTE,
    OUTBOX_TABLES,
    batches,
    hook_calls,
    instances,
    messages,
    signals,
    start_events,
    waiters,
)
from orchestrator.models.transaction import Transaction

BATCH = 500

_w = waiters.c
_IS_TIMER = _w.kind == literal_column("'timer'")


class _Source(NamedTuple):
    columns: Sequence[ColumnElement[Any]]
    wakeups: Callable[[Sequence[Row[Any]], bool], Sequence[Wakeup]]


def _each(wakeup: Callable[[Row[Any], bool], Wakeup]) -> Callable[[Sequence[Row[Any]], bool], list[Wakeup]]:
    return lambda rows, again: [wakeup(row, again) for row in rows]


def tasks_for_messages(rows: Sequence[Row[Any]], again: bool) -> list[Wakeup]:
    """Many share a task, unless their last was lost: one of them may have killed its worker."""
    if again or len(rows) == 1:
        return [Deliver(row.seq, again, row.state == State.PENDING) for row in rows]
    held = [row.seq for row in rows if row.state == State.HELD]
    return [
        *inbox.tasks_for(row.seq for row in rows if row.state == State.PENDING),
        *(RecheckHeld(held[first : first + inbox.RANGE]) for first in range(0, len(held), inbox.RANGE)),
    ]


_SOURCES = {
    instances: _Source((), _each(lambda row, again: Advance(row.seq, again))),
    messages: _Source((messages.c.state,), tasks_for_messages),
    signals: _Source((), _each(lambda row, again: Broadcast(row.seq))),
    waiters: _Source(
        (_w.tree, _w.id, _w.kind, _w.name, _w.due_at, _w.route),
        _each(
            lambda row, again: (
                Fire(row.tree, again) if row.kind == Kind.TIMER else RunJob(row.tree, row.id, row.name, row.route)
            )
        ),
    ),
    start_events: _Source((), _each(lambda row, again: StartByTimer(row.seq))),
    batches: _Source((batches.c.turn,), _each(lambda row, again: RunBatch(row.seq, row.turn, again))),
    hook_calls: _Source((hook_calls.c.task,), _each(lambda row, again: RunHook(row.seq, row.task))),
}
_NEXT_WAKES = select(
    *(
        select(func.min(table.c.wake_at)).where(table.c.wake_at.is_not(None)).scalar_subquery()
        for table in OUTBOX_TABLES
    )
)
_BEFORE = bindparam("before", type_=Instant)
_ENGINE_WORK: dict[Table, list[ColumnElement[bool]]] = {
    table: [_IS_TIMER] if table is waiters else [] for table in OUTBOX_TABLES if table is not hook_calls
}
_ANY_UNDONE = select(*(exists().where(table.c.enqueued_at <= _BEFORE, *only) for table, only in _ENGINE_WORK.items()))
# A hook's call goes through its task's queue, as a job does.
_UNDONE_JOB_TYPES = union(
    select(_w.name, _w.route).where(_w.enqueued_at <= _BEFORE, ~_IS_TIMER),
    select(hook_calls.c.task, null()).where(hook_calls.c.enqueued_at <= _BEFORE),
)


def next_wakes(tx: Transaction) -> dict[Table, datetime]:
    [row] = tx.all(_NEXT_WAKES)
    return {table: wake_at for table, wake_at in zip(OUTBOX_TABLES, row, strict=True) if wake_at}


def enqueue_due(tx: Transaction, table: Table) -> None:
    _enqueue(tx, table, table.c.wake_at, tx.now, again=False)


def undone(tx: Transaction, before: datetime) -> tuple[bool, list[tuple[str, str | None]]]:
    """Whether any of the engine's own work was enqueued by then and is not done, and such jobs' types and routes."""
    [row] = tx.all(_ANY_UNDONE, before=before)
    return any(row), [(each.name, each.route) for each in tx.all(_UNDONE_JOB_TYPES, before=before)]


def enqueue_again(tx: Transaction, before: datetime, job_type: str | None, route: str | None = None) -> bool:
    """True if there may be more."""
    work = _ENGINE_WORK if job_type is None else {waiters: [~_IS_TIMER, _w.name == job_type, _w.route == route]}
    if job_type is not None and route is None:
        work[hook_calls] = [hook_calls.c.task == job_type]
    counts = [_enqueue(tx, table, table.c.enqueued_at, before, *only, again=True) for table, only in work.items()]
    return BATCH in counts


def _enqueue(
    tx: Transaction, table: Table, column: ColumnElement[Any], until: datetime, *only: ColumnElement[bool], again: bool
) -> int:
    # A locked row is being worked on, or claimed by another beat.
    chosen = select(table.c.seq).where(column <= until, *only).order_by(column).limit(BATCH)
    seqs = [row.seq for row in tx.all(chosen.with_for_update(key_share=True, skip_locked=True))]
    if not seqs:
        return 0
    statement = update(table).where(among(table.c.seq, "seqs")).values(wake_at=None, enqueued_at=tx.now)
    if again and table is messages:
        statement = statement.values(losses=messages.c.losses + 1)
    source = _SOURCES[table]
    found = tx.all(statement.returning(table.c.seq, *source.columns), seqs=seqs)
    in_order = sorted(found, key=lambda row: (getattr(row, "due_at", None) or until, row.seq))
    tx.wakeups += source.wakeups(in_order, again)
    return len(found)


def put_off_start(tx: Transaction, tree: int, until: datetime) -> None:
    _put_off(tx, instances, until, instances.c.seq == tree, instances.c.step_begun == 0)


def put_off_step(tx: Transaction, tree: int, until: datetime) -> None:
    _put_off(tx, instances, until, instances.c.seq == tree)


def put_off_timers(tx: Transaction, tree: int, until: datetime) -> None:
    _put_off(tx, waiters, until, _w.tree == tree, _IS_TIMER, _w.due_at <= tx.now)


def _put_off(tx: Transaction, table: Table, until: datetime, *only: ColumnElement[bool]) -> None:
    free = select(table.c.seq).where(*only, table.c.enqueued_at.is_not(None)).limit(BATCH)
    free = free.with_for_update(key_share=True, skip_locked=True)
    tx.change(update(table).where(table.c.seq.in_(free)).values(wake_at=until, enqueued_at=None))


def next_deadline(tx: Transaction) -> datetime | None:
    """The next time at which something that users can see happens by itself."""
    deadlines = [
        select(func.min(_w.due_at)).where(_w.due_at > tx.now, _w.kind != Kind.USER_TASK.value),
        select(func.min(start_events.c.due_at)).where(start_events.c.due_at > tx.now),
        select(func.min(messages.c.expires_at)).where(messages.c.expires_at > tx.now, text(BY_ACCEPTANCE)),
    ]
    [row] = tx.all(select(*(each.scalar_subquery() for each in deadlines)))
    return min(filter(None, row), default=None)


# Jobs

_JOB = and_(BY_ID, _w.tree == bindparam("in_tree"), _w.id == bindparam("job"))
_RENEW = update(waiters).where(_JOB, _w.lease == bindparam("attempt"))
_PUT_OFF = update(waiters).where(_JOB, _w.lease.is_(None), _w.enqueued_at.is_not(None))


def renew_lease(tx: Transaction, tree: int, job: int, attempt: int, until: datetime) -> bool:
    """Needs no lock on the tree. False if the attempt is over."""
    return bool(
        tx.change(_RENEW, in_tree=tree, job=job, attempt=attempt, due_at=until, wake_at=until, enqueued_at=None)
    )


def put_off_job(tx: Transaction, tree: int, job: int, until: datetime) -> bool:
    """False if the job was not waiting in a queue to begin."""
    return bool(tx.change(_PUT_OFF, in_tree=tree, job=job, wake_at=until, enqueued_at=None))


def route_job(tx: Transaction, tree: int, job: int, route: str) -> None:
    """The job is being published again, to where a router function has sent it."""
    tx.change(_PUT_OFF, in_tree=tree, job=job, route=route, enqueued_at=tx.now)


def hasten_jobs(tx: Transaction, types: Sequence[str]) -> int:
    """Make some jobs due that were put off because no worker knew their type."""
    put_off = select(_w.seq).where(
        BY_ROUTE,
        _w.key_hash == 0,
        among(_w.name_hash, "types"),
        _w.wake_at > tx.now,
        _w.due_at.is_(None) | (_w.due_at <= tx.now),
    )
    chosen = put_off.limit(BATCH).with_for_update(key_share=True, skip_locked=True)
    hashes = {name_hash(Kind.JOB, each) for each in types}
    return tx.change(update(waiters).where(_w.seq.in_(chosen)).values(wake_at=tx.now), types=hashes)
