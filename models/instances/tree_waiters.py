"""One tree's waiters, in one transaction. Searches find the stored ones first, then those added since."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from heapq import heappop, heappush
from itertools import chain, islice
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Executable,
    Row,
    Select,
    and_,
    bindparam,
    literal_column,
    select,
    tuple_,
)

from orchestrator.engine.state.entities import ROOT, Kind, Waiter
from orchestrator.engine.state.tree import PAGE
from orchestrator.models.columns import Instant
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import Values, Write, inserting
from orchestrator.models.instances import rows, suspensions, task_index
from orchestrator.models.instances.job_window import JobWindow
from orchestrator.models.messages import addresses
from orchestrator.models.scheduling.wakeups import Fire
from orchestrator.models.tables import BY_ID, IN_TREE, signal_receipts, signals, waiters
from orchestrator.models.transaction import Transaction

_w = waiters.c
_OF_TREE = select(waiters).where(_w.tree == bindparam("tree"))
_IS_TIMER = _w.kind == literal_column("'timer'")  # Spelled as in the partial index.


def is_owed(signal: Mapping[str, Any]) -> ColumnElement[bool]:
    """A signal is owed to the waiters of steps that began before it, outside the instance that threw it, once each.

    `signal` gives its columns: the table's, parameters or subqueries.
    """
    had = signal_receipts.c
    # Not NOT EXISTS: the planner may make that a join, which reads all of a tree's receipts for each waiter.
    receipt = select(had.waiter).where(had.signal == signal["seq"], had.tree == _w.tree, had.waiter == _w.id)
    return and_(
        _w.name_hash == signal["name_hash"],
        _w.key_hash == 0,
        _w.pin == 0,
        tuple_(_w.since, _w.tick) < tuple_(signal["accepted_at"], signal["tick"]),
        (_w.tree != signal["origin_tree"]) | (_w.instance != signal["origin_instance"]),
        receipt.correlate_except(signal_receipts).scalar_subquery().is_(None),
    )


def _paged(query: Select[Any]) -> Executable:
    return query.where(_w.id > bindparam("after")).order_by(_w.id).limit(bindparam("limit"))


WAITERS = lookups.by(waiters, "tree", "id")
_named = _OF_TREE.where(_w.name_hash == bindparam("name_hash"), _w.instance == bindparam("instance"))
_WITH_KEY = _paged(_named.where(IN_TREE, _w.key_hash == bindparam("key_hash")))
_IN_ANY_INSTANCE = (
    _OF_TREE.where(IN_TREE, _w.name_hash == bindparam("name_hash"), _w.key_hash == bindparam("key_hash"))
    .order_by(_w.instance, _w.id)
    .limit(bindparam("limit"))
)
_KEYED = _paged(_named.where(BY_ID, _w.key_hash != 0))
_KEYED_IN_CALLED = _paged(_named.where(_w.key_hash != 0, _w.instance != literal_column(str(ROOT))))
_IN_ROOT = _paged(_OF_TREE.where(BY_ID, _w.instance == bindparam("instance")))
_IN_CALLED = _paged(_OF_TREE.where(_w.instance == bindparam("instance"), _w.instance != literal_column(str(ROOT))))
_SUBSCRIPTIONS = _paged(_OF_TREE.where(BY_ID, _w.kind == Kind.MESSAGE.value, _w.id <= bindparam("last")))
# Without a join, after which each page would sort all the waiters that are left.
_signal = {each.name: select(each).where(signals.c.seq == bindparam("signal")).scalar_subquery() for each in signals.c}
_AWAITING = _paged(_OF_TREE.where(BY_ID, is_owed(_signal)))
_timers = _OF_TREE.where(_IS_TIMER, _w.due_at <= bindparam("until")).order_by(_w.due_at, _w.id).limit(PAGE)
_LATER_TIMERS = _timers.where(tuple_(_w.due_at, _w.id) > tuple_(bindparam("due_at", type_=Instant), bindparam("id")))
_NEXT_DUE = (
    select(_w.due_at)
    .where(_w.tree == bindparam("tree"), _IS_TIMER, _w.due_at > bindparam("after"))
    .order_by(_w.due_at)
    .limit(1)
)
_INSERT = inserting(waiters)
_CHANGING = ("kind", "pin", "due_at", "suspended_due_at", "lease", "state", "wake_at", "enqueued_at")
_UPDATE = Write("update", waiters, ("tree", "id"), _CHANGING)
_RENAME = Write("update", waiters, _UPDATE.keys, (*_UPDATE.columns, "element_id", "name", "name_hash", "rank"))
_DELETE = Write("delete", waiters, ("tree", "id"))
_ANY_KEY = object()


class TreeWaiters:
    """Ids from `first_new` on were handed out in this transaction, so the database has nothing under them."""

    def __init__(self, tx: Transaction, tree: int, unpack: rows.Unpack, first_new: int) -> None:
        self._tx = tx
        self._tree = tree
        self._unpack = unpack
        self._first_new = first_new
        self.loaded: dict[int, Waiter] = {}
        self.gone: set[int] = set()
        self.added: dict[int, Waiter] = {}
        self.job_window = JobWindow(tx, tree)
        self._stored: dict[int, tuple[str, str, datetime | None]] = {}
        self._task_lists: dict[int, set[int]] = {}  # Where each stored user task stands in `task_index`.
        self._renamed: set[int] = set()
        self._first_timers: dict[datetime, Sequence[Row[Any]]] = {}
        self._seqs: dict[int, int] = {}
        self._added_by_name: dict[Hashable, dict[int, Waiter]] = defaultdict(dict)
        self._added_timers: list[tuple[datetime, int]] = []
        self._pages: dict[Hashable, list[int]] = {}

    def load(self, waiter_ids: Iterable[int]) -> None:
        if missing := {each for each in waiter_ids if each not in self.loaded and each not in self.gone}:
            self.adopt(WAITERS(self._tx.connection, [(self._tree, each) for each in missing]))
            self.gone |= missing - self.loaded.keys()

    def named(self, kind: Kind, name: str, instance: int, key: str | None, after: int, limit: int) -> list[Waiter]:
        search = {
            "name_hash": addresses.name_hash(kind, name),
            "instance": instance,
            "key_hash": addresses.key_hash(key),
        }
        stored = self._search(_WITH_KEY, after, **search) if instance < self._first_new else ()
        return _first(stored, self._added_by_name[kind, name, instance, key].values(), after, limit)

    def keyed(self, kind: Kind, name: str, instance: int, after: int, limit: int) -> list[Waiter]:
        query = _KEYED if instance == ROOT else _KEYED_IN_CALLED
        search = {"name_hash": addresses.name_hash(kind, name), "instance": instance}
        stored = self._search(query, after, **search) if instance < self._first_new else ()
        return _first(stored, self._added_by_name[kind, name, instance, _ANY_KEY].values(), after, limit)

    def in_instance(self, instance: int) -> list[Waiter]:
        stored = self._search(_IN_ROOT if instance == ROOT else _IN_CALLED, 0, instance=instance)
        return [*stored, *(each for each in self.added.values() if each.instance == instance)]

    def subscriptions_to(self, name: str, key: str | None) -> list[Waiter]:
        search = {"name_hash": addresses.name_hash(Kind.MESSAGE, name), "key_hash": addresses.key_hash(key)}
        stored = (self.loaded[each] for each in self._page(_IN_ANY_INSTANCE, **search) if each in self.loaded)
        return _first(stored, self._added_by_name[Kind.MESSAGE, name, None, key].values(), 0, PAGE)

    def subscriptions_between(self, first: int, last: int, limit: int) -> list[Waiter]:
        added = (each for each in self.added.values() if each.kind is Kind.MESSAGE and each.id <= last)
        return _first(self._search(_SUBSCRIPTIONS, first - 1, last=last), added, first - 1, limit)

    def awaiting_signal(self, signal: int, after: int, limit: int) -> list[Waiter]:
        return _first(self._search(_AWAITING, after, signal=signal), (), after, limit)

    def due_timers(self, until: datetime, *, any_stored: bool) -> Iterator[Waiter]:
        """In due order, with those that are added meanwhile. Each must be closed before the next is asked for."""
        for stored in chain(self._stored_timers(until) if any_stored else (), [None]):
            last = (stored.due_at, stored.id) if stored and stored.due_at else (until, 2**63)
            while (added := self.first_added_timer()) and (added.due_at, added.id) < last:
                yield added
            if stored and stored.id in self.loaded and stored.due_at and stored.due_at <= until:
                yield stored

    def first_added_timer(self) -> Waiter | None:
        while self._added_timers:
            due_at, timer_id = self._added_timers[0]
            if (timer := self.added.get(timer_id)) and timer.due_at == due_at:
                return timer
            heappop(self._added_timers)
        return None

    def seq_of(self, waiter: Waiter) -> int:
        """Its age among all trees' waiters. One that is not stored yet is the youngest."""
        return self._seqs.get(waiter.id, 2**63)

    def move_timer(self, timer: Waiter, due_at: datetime) -> None:
        timer.due_at = due_at
        if timer.id in self.added:
            heappush(self._added_timers, (due_at, timer.id))

    def rename(self, waiter: Waiter, element_id: str, name: str | None) -> None:
        """Searches by name find a stored waiter under its new name only from the next transaction on."""
        if is_new := waiter.id in self.added:
            for index in self._indexes(waiter):
                index.pop(waiter.id, None)
        waiter.element_id, waiter.name = element_id, name
        if is_new:
            for index in self._indexes(waiter):
                index[waiter.id] = waiter
        else:
            self._renamed.add(waiter.id)

    def next_stored_due(self, after: datetime) -> datetime | None:
        found: datetime | None = self._tx.scalar(_NEXT_DUE, tree=self._tree, after=after)
        return found

    def add(self, waiter: Waiter) -> None:
        self.loaded[waiter.id] = self.added[waiter.id] = waiter
        for index in self._indexes(waiter):
            index[waiter.id] = waiter
        if waiter.kind is Kind.TIMER and waiter.due_at:
            heappush(self._added_timers, (waiter.due_at, waiter.id))

    def remove(self, waiter: Waiter) -> None:
        del self.loaded[waiter.id]
        self.gone.add(waiter.id)
        if self.added.pop(waiter.id, None):
            for index in self._indexes(waiter):
                index.pop(waiter.id, None)

    def adopt(self, found: Iterable[Row[Any]]) -> None:
        for row in found:
            if row.id not in self._stored:
                self._stored[row.id] = (row.state, row.kind, row.due_at or row.suspended_due_at)
                self._seqs[row.id] = row.seq
                self.job_window.note_loaded(row)
                self.loaded[row.id] = rows.waiter_from(row, self._unpack)
                if row.kind == Kind.USER_TASK:
                    self._task_lists[row.id] = task_index.lists_with(self.loaded[row.id].state.user_task)

    def flush(self, pack: rows.Pack, process: Callable[[], int], *, in_step: bool, suspended: bool) -> list[Waiter]:
        """Returns the waiters that are new or changed."""
        written = []
        for waiter in self.loaded.values():
            state = rows.waiter_state(waiter, pack)
            if (state, waiter.kind, waiter.due_at) != self._stored.get(waiter.id) or waiter.id in self._renamed:
                row = rows.waiter_row(self._tree, waiter, state)
                set_aside = suspended and not waiter.state.job.running
                row = suspensions.aside(row) if set_aside else row | self._outbox_columns(waiter, in_step)
                row["process"] = process() if waiter.kind is Kind.TIMER else None
                change = _RENAME if waiter.id in self._renamed else _UPDATE
                self._tx.changes.add(change if waiter.id in self._stored else _INSERT, row)
                self.job_window.note_changed(waiter.id)
                written.append(waiter)
        for waiter_id in self._stored.keys() - self.loaded.keys():
            self._tx.changes.add(_DELETE, {"tree": self._tree, "id": waiter_id})
            self.job_window.note_changed(waiter_id)
        return written

    def index_user_tasks(self, written: Iterable[Waiter], process_of: Callable[[int], str]) -> None:
        for waiter in written:
            if waiter.kind is Kind.USER_TASK:
                task, process_id = waiter.state.user_task, process_of(waiter.instance)
                entries = list(task_index.entries(self._tree, waiter.id, process_id, task, waiter.due_at))
                task_index.write(self._tx.changes, self._tree, waiter.id, self._task_lists.get(waiter.id, ()), entries)
        for waiter_id in self._task_lists.keys() - self.loaded.keys():
            task_index.write(self._tx.changes, self._tree, waiter_id, self._task_lists[waiter_id], ())

    def _outbox_columns(self, waiter: Waiter, in_step: bool) -> Values:
        if waiter.kind is Kind.TIMER and waiter.due_at and waiter.due_at <= self._tx.now:
            return self._tx.enqueue(Fire(self._tree))
        if waiter.kind is Kind.JOB and waiter.due_at is None:
            return self.job_window.outbox_columns(waiter, in_step=in_step)
        if waiter.kind is Kind.JOB and waiter.state.job.running:
            self.job_window.note_claimed(waiter)
        return {"wake_at": None if waiter.kind is Kind.USER_TASK else waiter.due_at}

    def _indexes(self, waiter: Waiter) -> list[dict[int, Waiter]]:
        places: list[tuple[int | None, object]] = [(waiter.instance, waiter.key), (None, waiter.key)]
        places += [] if waiter.key is None else [(waiter.instance, _ANY_KEY)]
        return [self._added_by_name[waiter.kind, waiter.name, *place] for place in places]

    def _search(self, query: Executable, after: int, **parameters: int) -> Iterator[Waiter]:
        while after + 1 < self._first_new:
            page = self._page(query, after=after, **parameters)
            yield from (self.loaded[each] for each in page if each in self.loaded)
            after = page[-1] if len(page) == PAGE else self._first_new

    def _page(self, query: Executable, **parameters: int) -> list[int]:
        # The database does not change under the tree's lock, so no page is asked for twice.
        question = (query, *parameters.values())
        if question not in self._pages:
            found = self._tx.all(query, tree=self._tree, limit=PAGE, **parameters)
            self.adopt(found)
            self._pages[question] = [row.id for row in found]
        return self._pages[question]

    def _stored_timers(self, until: datetime) -> Iterator[Waiter]:
        if until not in self._first_timers:  # The database does not change under the tree's lock.
            self._first_timers[until] = self._tx.all(_timers, tree=self._tree, until=until)
        page = self._first_timers[until]
        while True:
            self.adopt(page)
            yield from (self.loaded[row.id] for row in page if row.id in self.loaded)
            if len(page) < PAGE:
                return
            page = self._tx.all(_LATER_TIMERS, tree=self._tree, until=until, due_at=page[-1].due_at, id=page[-1].id)


def _first(stored: Iterable[Waiter], added: Iterable[Waiter], after: int, limit: int) -> list[Waiter]:
    return list(islice(chain(stored, (each for each in added if each.id > after)), limit))
