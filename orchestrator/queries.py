"""The half of `Client` that only reads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

from orchestrator import arguments, polling, records
from orchestrator.commands.argument_types import NamedValues, Version
from orchestrator.commands.operations import Key, Span, Where
from orchestrator.engine.state.entities import InstanceState, Kind
from orchestrator.errors import InvalidInput, NotFound, StillActive
from orchestrator.identity import Identity, Role
from orchestrator.models.batches.batches import BatchState, ItemState
from orchestrator.models.messages.messages import State
from orchestrator.models.queries import durations, listings, search, user_tasks
from orchestrator.models.queries.filters import WaiterFilter
from orchestrator.models.queries.listings import Counting, Listing
from orchestrator.models.queries.stopped_tracks import TrackFilter
from orchestrator.models.queries.user_tasks import CURSOR_DIGITS, TaskFilter
from orchestrator.models.scheduling import hook_calls
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.batches import starting
from orchestrator.service.diagnostics import explain_instance, explain_message, results
from orchestrator.service.operations import migrate, repair
from orchestrator.values import exported

T = TypeVar("T")

LARGEST_PAGE = 1000
LONGEST_WAIT = "P100Y"
_CURSOR_DIGITS: dict[object, int] = {Listing.instances: search.CURSOR_DIGITS, Listing.tasks: CURSOR_DIGITS}


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """Some records, and the `cursor` for those after them if there may be more."""

    items: list[T]
    next: str | None


class Results(Iterator[T]):
    """The records of a query, oldest first. Iterating pages by itself, in constant memory."""

    def __init__(self, read: Callable[[int, int, bool], listings.Page[T]], batch: int, digits: int = 18) -> None:
        self._read = read
        self._digits = digits  # Of the longest cursor.
        self._records = self._all(batch)
        self._count: Callable[[int], int | None] = lambda most: None

    def __next__(self) -> T:
        return next(self._records)

    def page(self, cursor: str | None = None, limit: int = 100, *, newest_first: bool = False) -> Page[T]:
        """One page, for callers that hand the paging on to somebody else."""
        page = self._read(*_position(cursor, limit, self._digits), newest_first)
        return Page(page.items, None if page.next is None else str(page.next))

    def _all(self, batch: int) -> Iterator[T]:
        after: int | None = 0
        while after is not None:
            page = self._read(after, batch, False)
            yield from page.items
            after = page.next


class Queries:
    _decimals: bool
    _identity: Identity | None = None

    @property
    def _store(self) -> Store:
        raise NotImplementedError

    def wait(self, instance_id: Key, timeout: Span) -> records.Instance:
        """The instance, once it has ended. Raises `StillActive`, a `TimeoutError`, if it has not by then."""
        instance_id = self._text(instance_id, "instance_id")
        if not self._poll(lambda tx: not listings.is_active(tx, instance_id), timeout):
            raise StillActive(f'Instance "{instance_id}" is still active. {self._waits_of(instance_id)}')
        return self.instance(instance_id)

    def result(self, instance_id: Key, timeout: Span | None = None) -> Any:
        """What a canvas gives, as `get` would in Celery. For any other process it is the variables that it ended with.

        Raises `TaskFailed` while an incident stops the instance, or if it was cancelled, and `StillActive` on timeout.
        """
        value, of_canvas = self._stored_result(instance_id, timeout)
        if not of_canvas:
            return exported(value, self._decimals)
        from orchestrator.canvas.encoding import restored  # It imports Celery, which takes a while.

        return restored(value)

    def _stored_result(self, instance_id: Key, timeout: Span | None) -> results.Result:
        instance_id = self._text(instance_id, "instance_id")
        look = partial(results.result_of, instance_id=instance_id)
        if result := self._poll(look, LONGEST_WAIT if timeout is None else timeout):
            return result
        raise StillActive(f'Instance "{instance_id}" is still active. {self._waits_of(instance_id)}')

    def instance(self, id: Key) -> records.Instance:
        """One instance, with its variables."""
        instance_id = self._text(id, "The instance's id")
        return _only(self._results(Listing.instances, instance_id=instance_id), repair.no_instance(instance_id))

    def instances(
        self,
        process_id: Key | None = None,
        state: records.InstanceState | None = None,
        business_key: Key | None = None,
        *,
        version: int | None = None,
        suspended: bool | None = None,
        outcome: Key | None = None,
        key: Key | None = None,
        where: Where | None = None,
    ) -> Results[records.Instance]:
        """The instances that match every filter given.

        `where` gives values of conversation keys and searchable variables by name. `key` is a value of any of them.
        """
        only = self._instance_filter(process_id, state, business_key, version, suspended, outcome, key, where)
        return self._results(Listing.instances, 50, **only)

    def count_instances(
        self,
        process_id: Key | None = None,
        state: records.InstanceState | None = None,
        business_key: Key | None = None,
        *,
        version: int | None = None,
        suspended: bool | None = None,
        outcome: Key | None = None,
        key: Key | None = None,
        where: Where | None = None,
        by: str | None = None,
    ) -> list[records.InstanceCount]:
        """The same instances, counted by process, state and outcome, and `by` the values of a name."""
        only = self._instance_filter(process_id, state, business_key, version, suspended, outcome, key, where)
        by = None if by is None else self._text(by, "by")
        return self._store.peek(lambda tx: Listing(tx, decimals=False).count_instances(by, **only))

    def durations(
        self, process_id: Key, *, version: int | None = None, newest: int | None = None
    ) -> list[records.ElementDuration]:
        """How long each element takes, and the process as a whole: over all its instances, or that many `newest`."""
        process, numbers = self._text(process_id, "process_id"), self._numbers(version=version, newest=newest)

        def read(tx: Transaction) -> list[records.ElementDuration]:
            migrate.target_of(tx, process, numbers.get("version"))
            return durations.of_process(tx, process, numbers.get("version"), numbers.get("newest"))

        return self._store.peek(read)

    def waiters(
        self,
        instance_id: Key | None = None,
        process_id: Key | None = None,
        kind: records.WaiterKind | None = None,
        name: Key | None = None,
        key: Key | None = None,
        older_than: Span | None = None,
        *,
        element_id: Key | None = None,
        business_key: Key | None = None,
    ) -> Results[records.Waiter]:
        """The open waiters that match every filter given."""
        only = self._waiter_filter(instance_id, process_id, kind, name, key, older_than, element_id, business_key)
        return self._results(Listing.waiters, only=only, worker=self._worker)

    def tasks(
        self,
        assignee: Key | None = None,
        candidate_user: Key | None = None,
        candidate_group: Key | None = None,
        process_id: str | None = None,
        overdue: bool | None = None,
        *,
        business_key: Key | None = None,
    ) -> Results[records.Waiter]:
        """The open user tasks that match every filter given: by due date, then by priority, then oldest first."""
        if not isinstance(overdue, bool | None):
            raise InvalidInput("overdue must be True, False or None.")
        names = self._filters(
            assignee=assignee, candidate_user=candidate_user, candidate_group=candidate_group, process_id=process_id
        )
        names |= self._filters(business_key=business_key)
        return self._results(Listing.tasks, only=TaskFilter(**names, overdue=overdue, visible_to=self._worker))

    @property
    def _worker(self) -> Identity | None:
        """The caller, if they may see only their own and their groups' tasks."""
        return self._identity if self._identity and not self._identity.has(Role.VIEWER) else None

    def count_waiters(
        self,
        instance_id: Key | None = None,
        process_id: Key | None = None,
        kind: records.WaiterKind | None = None,
        name: Key | None = None,
        key: Key | None = None,
        older_than: Span | None = None,
        *,
        element_id: Key | None = None,
        business_key: Key | None = None,
    ) -> list[records.WaiterCount]:
        """The same waiters, counted by process, element and kind."""
        only = self._waiter_filter(instance_id, process_id, kind, name, key, older_than, element_id, business_key)
        return self._store.read(lambda tx: Listing(tx, decimals=False).count_waiters(only))

    def message(self, id: Key) -> records.Message:
        """One message, with its fate."""
        message_id = self._text(id, "The message's id")
        return _only(self._results(Listing.messages, message_id=message_id), f'There is no message "{message_id}".')

    def messages(
        self,
        name: Key | None = None,
        state: records.MessageState | None = None,
        *,
        key: Key | None = None,
        business_key: Key | None = None,
        instance_id: Key | None = None,
    ) -> Results[records.Message]:
        """The messages that match every filter given."""
        filters = self._filters(name=name, key=key, business_key=business_key, instance_id=instance_id)
        return self._results(Listing.messages, 50, state=_one_of(state, "state", State), **filters)

    def incidents(
        self,
        instance_id: Key | None = None,
        *,
        code: records.IncidentCode | None = None,
        process_id: Key | None = None,
        element_id: Key | None = None,
        business_key: Key | None = None,
    ) -> Results[records.Incident]:
        """The open incidents that match every filter given."""
        filters = self._filters(
            instance_id=instance_id, code=code, process_id=process_id, element_id=element_id, business_key=business_key
        )
        return self._results(Listing.incidents, **filters)

    def history(self, instance_id: Key) -> Results[records.HistoryEntry]:
        """What has happened in an instance. A page holds the entries of `limit` transactions."""
        instance_id = self._text(instance_id, "instance_id")
        repair.locate(self._store, instance_id)
        return self._results(Listing.history, 50, instance_id=instance_id)

    def audit(
        self,
        instance_id: Key | None = None,
        actor: Key | None = None,
        *,
        action: str | None = None,
        target: Key | None = None,
    ) -> Results[records.AuditEntry]:
        """Who has changed what: the entries that match every filter given."""
        filters = self._filters(instance_id=instance_id, actor=actor, action=action, target=target)
        return self._results(Listing.audit, **filters)

    def hooks(self) -> list[records.Hook]:
        """The hooks, each with the calls that are still owed to it."""
        return self._store.read(hook_calls.listed)

    def tokens(self) -> Results[records.Token]:
        """The named tokens that are not revoked, without their secrets."""
        return self._results(Listing.tokens)

    def batch(self, id: Key) -> records.Batch:
        """One batch, with its progress and its failures by cause."""
        batch_id = self._text(id, "The batch's id")
        return _only(self._results(Listing.batches, batch_id=batch_id), starting.no_batch(batch_id))

    def batches(self, state: records.BatchState | None = None) -> Results[records.Batch]:
        """The batches, or those in one state."""
        return self._results(Listing.batches, 20, state=_one_of(state, "state", BatchState))

    def batch_items(self, batch_id: Key, state: records.BatchItemState | None = None) -> Results[records.BatchItem]:
        """A batch's items in the order in which it takes them, or those in one state."""
        batch = self._store.peek(partial(starting.find, batch_id=self._text(batch_id, "batch_id")))
        return self._results(Listing.batch_items, 1000, seq=batch.seq, state=_one_of(state, "state", ItemState))

    def wait_for_batch(self, batch_id: Key, timeout: Span) -> records.Batch:
        """The batch, once it is done or stopped. Raises `StillActive`, a `TimeoutError`, if it is not by then."""
        batch_id = self._text(batch_id, "batch_id")
        if not self._poll(lambda tx: starting.find(tx, batch_id).state is not BatchState.RUNNING, timeout):
            raise StillActive(f'Batch "{batch_id}" is still running.')
        return self.batch(batch_id)

    def processes(self) -> Results[records.Process]:
        """The latest version of each deployed process."""
        return self._results(Listing.processes)

    def model(self, process_id: Key, version: int | None = None) -> bytes:
        """The file that a version of a process was deployed from; by default the latest."""
        process_id = self._text(process_id, "process_id")
        if version is not None and (type(version) is not int or version < 1):
            raise InvalidInput("version must be a whole number from 1 up.")
        content = self._store.read(lambda tx: listings.model_of(tx, process_id, version))
        if content is None:
            raise NotFound(f'Process "{process_id}" is not deployed{f" in version {version}" if version else ""}.')
        return content

    def explain(self, message_id: Key) -> records.Explanation:
        """Why a message met its fate, who nearly got it, and how to repair it."""
        return self._store.read(partial(explain_message.explain, message_id=self._text(message_id, "message_id")))

    def explain_instance(
        self,
        instance_id: Key,
        cursor: str | None = None,
        limit: int = 100,
        *,
        item: Key | None = None,
        key: Key | None = None,
        element_id: Key | None = None,
        with_incident: bool = False,
        track_id: str | None = None,
    ) -> records.InstanceExplanation:
        """What each track of an instance that matches every filter waits for, and what looks wrong about it."""
        after, limit = _position(cursor, limit)
        only = TrackFilter(**self._filters(item=item, key=key, element_id=element_id), with_incident=with_incident)
        given = self._filters(track_id=track_id)
        instance_id = self._text(instance_id, "instance_id")
        return self._store.read(
            lambda tx: explain_instance.explain(
                tx, instance_id, only=only, decimals=self._decimals, after=after, limit=limit, **given
            )
        )

    def _poll(self, condition: Callable[[Transaction], T], timeout: Span) -> T:
        now = datetime.now().astimezone()
        end = arguments.shifted(now, arguments.span(timeout, "timeout"), "timeout", self._store.settings.zone)
        return polling.poll(lambda: self._store.peek(condition), (end - now).total_seconds())

    def _results(self, query: Callable[..., listings.Page[T]], batch: int = 200, **filters: Any) -> Results[T]:
        def read(after: int, limit: int, newest_first: bool) -> listings.Page[T]:
            return self._store.read(
                lambda tx: query(
                    Listing(tx, decimals=self._decimals, after=after, limit=limit, newest_first=newest_first), **filters
                )
            )

        def count(most: int, tx: Transaction) -> int | None:
            if query is Listing.tasks:
                return len(user_tasks.page(tx, filters["only"], 0, most, False))
            query(counting := Counting(tx, decimals=False, limit=most), **filters)
            return counting.total

        found = Results(read, batch, _CURSOR_DIGITS.get(query, 18))
        found._count = lambda most: self._store.read(partial(count, most))
        return found

    def _instance_filter(
        self,
        process_id: Key | None,
        state: str | None,
        business_key: Key | None,
        version: int | None,
        suspended: bool | None,
        outcome: Key | None,
        key: Key | None,
        where: Where | None,
    ) -> dict[str, Any]:
        if not isinstance(suspended, bool | None):
            raise InvalidInput("suspended must be True, False or None.")
        only = self._filters(process_id=process_id, business_key=business_key, outcome=outcome, key=key)
        only |= self._numbers(version=version) | {
            "suspended": suspended,
            "state": _one_of(state, "state", InstanceState),
        }
        return only if where is None else only | {"where": NamedValues().check(where, "where", self._store.settings)}

    def _numbers(self, **given: object) -> dict[str, int]:
        settings = self._store.settings
        return {name: Version().check(value, name, settings) for name, value in given.items() if value is not None}

    def _waiter_filter(
        self,
        instance_id: Key | None,
        process_id: Key | None,
        kind: str | None,
        name: Key | None,
        key: Key | None,
        older_than: Span | None,
        element_id: Key | None,
        business_key: Key | None,
    ) -> WaiterFilter:
        texts = self._filters(instance_id=instance_id, process_id=process_id, name=name, key=key, element_id=element_id)
        texts |= self._filters(business_key=business_key)
        since = None if older_than is None else self._ago(older_than, "older_than")
        return WaiterFilter(kind=_one_of(kind, "kind", Kind), since_before=since, **texts)

    def _text(self, value: object, what: str) -> str:
        return arguments.text(value, what, self._store.settings.limits)

    def _filters(self, **given: object) -> dict[str, Any]:
        return {name: self._text(value, name) for name, value in given.items() if value is not None}

    def _ago(self, duration: Span, what: str) -> datetime:
        span = arguments.span(duration, what)
        return arguments.shifted(self._store.peek(lambda tx: tx.now), span, what, self._store.settings.zone, -1)

    def _waits_of(self, instance_id: str) -> str:
        if self.instance(instance_id).suspended:
            return "It is suspended."
        stops = [f"incident {each.code} at {each.element_id}" for each in islice(self.incidents(instance_id), 5)]
        stops += [f"{each.kind} waiter at {each.element_id}" for each in islice(self.waiters(instance_id), 5)]
        return f"It has: {', '.join(stops)}." if stops else "Is a worker running?"


def tasks_offered_to(client: Queries, person: Identity, business_key: str | None = None) -> Results[records.Waiter]:
    """Those for which a person, or one of their groups, is a candidate."""
    return client._results(Listing.tasks, only=TaskFilter(offered_to=person, business_key=business_key))


def total_of(found: Results[Any], most: int) -> int | None:
    """How many records a query has, up to `most`. None if it cannot be counted."""
    return found._count(most)


def result_as_json(client: Queries, instance_id: str, timeout: Span | None) -> Any:
    """`result`, for the command line and HTTP."""
    from orchestrator.canvas.encoding import as_json

    value, of_canvas = client._stored_result(instance_id, timeout)
    return as_json(value) if of_canvas else value


def _position(cursor: str | None, limit: int, digits: int = 18) -> tuple[int, int]:
    if cursor is not None and not (
        isinstance(cursor, str) and cursor.isascii() and cursor.isdigit() and len(cursor) <= digits
    ):
        raise InvalidInput("cursor must be the `next` of an earlier page.")
    if type(limit) is not int or not 1 <= limit <= LARGEST_PAGE:
        raise InvalidInput(f"limit must be a whole number from 1 to {LARGEST_PAGE}.")
    return int(cursor or 0), limit


def _only(found: Iterator[T], missing: str) -> T:
    for record in found:
        return record
    raise NotFound(missing)


def _one_of(value: str | None, what: str, known: Iterable[str]) -> str | None:
    if value is not None and value not in list(known):
        raise InvalidInput(f"{what} must be one of {', '.join(known)}.")
    return value
