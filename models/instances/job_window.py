"""Keeping a fan-out's jobs from filling the broker's queue.

Of one tree's jobs of one type, only a window is enqueued. The others are *withheld*: their rows have neither `wake_at`
nor `enqueued_at`. Whenever a job that was not withheld is claimed or closed, the window is filled again, oldest first.

The window grows with the jobs that are running, so it limits no pool of workers. Jobs that a long step opens are all
withheld until the step ends, because a worker could do nothing with them.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Row, bindparam, case, func, literal_column, select, text

from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.db.changes import Values, Write
from orchestrator.models.db.sql import among
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.scheduling.wakeups import RunJob
from orchestrator.models.tables import waiters
from orchestrator.models.transaction import Transaction

WINDOW = 8
PER_RUNNING_JOB = 4  # What a busy worker may have prefetched, by Celery's default.

_w = waiters.c
_OF_TREE = (_w.kind == literal_column("'job'"), _w.tree == bindparam("tree"))  # Spelled as in the partial index.
_OF_TYPE = (*_OF_TREE, _w.name_hash == bindparam("name_hash"), ~among(_w.id + 0, "changed"))
_READY = (_w.lease.is_(None), _w.wake_at.is_(None))
_WITHHELD = (*_READY, _w.enqueued_at.is_(None))
# Not IS NOT NULL, with which the planner may go through the enqueued waiters of all trees.
_ENQUEUED = (*_READY, text("(enqueued_at, id) > ('1970-01-01', 0)"), _w.route.is_(None))

# The jobs of a batch count as one. Their leases end at the same time.
_running = select(func.count(_w.due_at.distinct())).where(*_OF_TYPE, _w.lease.is_not(None)).correlate(None)
_enqueued = select(func.count()).where(*_OF_TYPE, *_ENQUEUED).correlate(None)
_wanted = bindparam("room", type_=BigInteger) + PER_RUNNING_JOB * _running.scalar_subquery()
_room = select((_wanted - _enqueued.scalar_subquery()).label("room")).subquery()
_NEXT = (
    select(_w.id)
    .where(*_OF_TYPE, *_WITHHELD)
    .order_by(_w.lease, _w.wake_at, _w.enqueued_at, _w.id)
    .limit(select(case((_room.c.room > 0, _room.c.room), else_=0)).scalar_subquery())
)
_WITHHELD_TYPES = select(_w.name).where(*_OF_TREE, *_WITHHELD).distinct()
_ENQUEUE = Write("update", waiters, ("tree", "id"), ("wake_at", "enqueued_at"))


def is_withheld(row: Row[Any]) -> bool:
    return bool(row.kind == Kind.JOB and row.wake_at is None and row.enqueued_at is None)


class JobWindow:
    """One tree's windows, in one transaction."""

    def __init__(self, tx: Transaction, tree: int) -> None:
        self._tx = tx
        self._tree = tree
        self._in_window: dict[int, str] = {}  # The type of each loaded job that was neither withheld nor running.
        self._to_fill: dict[str, None] = {}
        self._enqueued: Counter[str] = Counter()
        self._filled_with: list[int] = []
        self._claimed: set[str] = set()
        self._left_withheld = False

    @property
    def has_work(self) -> bool:
        """Whether `fill` may have something to enqueue, now or once the tree's step has ended."""
        return bool(self._to_fill or self._left_withheld)

    def note_loaded(self, row: Row[Any]) -> None:
        if row.kind == Kind.JOB and row.lease is None and not is_withheld(row):
            self._in_window[row.id] = row.name

    def note_changed(self, waiter_id: int) -> None:
        if waiter_id in self._in_window:
            self.note_room_for(self._in_window[waiter_id])

    def note_room_for(self, job_type: str) -> None:
        self._to_fill[job_type] = None

    def note_claimed(self, job: Waiter) -> None:
        self._claimed.add(job.name or "")

    def outbox_columns(self, job: Waiter, *, in_step: bool) -> Values:
        """For a job that has become ready to run."""
        job_type = job.name or ""
        if route := job.state.job.route:  # It may be for another queue than the others, or meant to overtake them.
            return self._tx.enqueue(RunJob(self._tree, job.id, job_type, route))
        if in_step or self._enqueued[job_type] >= WINDOW:
            self._left_withheld = True
            return {}
        self._enqueued[job_type] += 1
        return self._tx.enqueue(RunJob(self._tree, job.id, job_type))

    def fill(self, changed: Collection[int], *, all_types: bool = False) -> None:
        """Enqueue stored jobs. The rows of the `changed` ones have yet to be written, and say nothing."""
        if all_types:
            self._to_fill |= {row.name: None for row in self._tx.all(_WITHHELD_TYPES, tree=self._tree)}
        for job_type in self._to_fill:
            room = WINDOW + PER_RUNNING_JOB * (job_type in self._claimed) - self._enqueued[job_type]
            search = {"tree": self._tree, "name_hash": name_hash(Kind.JOB, job_type), "room": room}
            for row in self._tx.all(_NEXT, **search, changed=[*changed, *self._filled_with]):
                self._filled_with.append(row.id)
                self._enqueued[job_type] += 1
                columns = self._tx.enqueue(RunJob(self._tree, row.id, job_type))
                self._tx.changes.add(_ENQUEUE, {"tree": self._tree, "id": row.id} | columns)
