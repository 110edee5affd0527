"""The Python way in."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar
from uuid import UUID

from orchestrator import records
from orchestrator.engine import jobs
from orchestrator.engine.state import InstanceState, Kind
from orchestrator.errors import InvalidInput, NotFound, StillActive
from orchestrator.models.listings import Listing, Page
from orchestrator.models.messages import State
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service import accept, arguments, deploy, envelopes, repair, run_job
from orchestrator.service.errand import Errand, Publish
from orchestrator.service.work import Work
from orchestrator.settings import Settings
from orchestrator.values import checked

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.orm import Session

T = TypeVar("T")
Key = str | int | float | Decimal | UUID
Span = timedelta | float | str
Json = Mapping[str, Any]

_WORK = (Kind.JOB, Kind.USER_TASK)


class Client:
    """Deploys, starts, sends and inspects. One client may be shared by threads and survives a fork.

    URLs that are not given come from the environment. Without a broker URL everything still works: beat finds the new
    rows on its next tick. With `decimals`, fractions come back as `Decimal` instead of `float`.

    `start`, `send` and `signal` only record the request, and workers do the rest. With `connection`, a SQLAlchemy
    `Connection` or `Session` on the same database, they commit or roll back with the caller's own work. The other calls
    have taken effect when they return.
    """

    def __init__(self, database_url: str | None = None, broker_url: str | None = None, decimals: bool = False) -> None:
        settings = Settings.from_environment(database_url=database_url, broker_url=broker_url)
        publish: Publish = _publish_nothing
        if settings.broker_url:
            from orchestrator.publishing import Publisher, connection_to

            publish = Publisher(connection_to(settings.broker_url))
        self._open(Store(settings, silent=not settings.broker_url), publish, decimals)

    def _open(self, store: Store, publish: Publish, decimals: bool) -> None:
        self._store = store
        self._publish = publish
        self._decimals = decimals
        self._limits = store.settings.limits

    def close(self) -> None:
        """Give up the connections. A later call makes new ones."""
        self._store.close()
        getattr(self._publish, "close", lambda: None)()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Requests

    def deploy(self, source: str | os.PathLike[str] | bytes) -> records.Deployment:
        """Deploy a BPMN or DMN file, given as a path or as bytes. Unchanged content makes no new version."""
        with self._errand() as errand:
            return deploy.deploy(errand, source)

    def start(
        self,
        process_id: str,
        variables: Json | None = None,
        *,
        business_key: Key | None = None,
        instance_id: Key | None = None,
        connection: "Connection | Session | None" = None,
    ) -> str:
        """Start the latest version of a process, and return the instance's id. One `instance_id` starts once."""
        given = {
            "process_id": process_id,
            "variables": variables,
            "business_key": business_key,
            "instance_id": instance_id,
        }
        request = accept.start_request(given, self._limits)
        self._accept(partial(accept.start, request=request), connection)
        return request.id

    def send(
        self,
        name: str,
        payload: Json | None = None,
        *,
        key: Key | None = None,
        business_key: Key | None = None,
        instance_id: Key | None = None,
        message_id: Key | None = None,
        ttl: Span | None = None,
        on_many: Literal["refuse", "oldest", "each"] = "refuse",
        connection: "Connection | Session | None" = None,
    ) -> str:
        """Send a message to the one subscription that accepts it, and return its id. One `message_id` counts once."""
        values = (name, payload, key, business_key, instance_id, message_id, ttl, on_many)
        request = envelopes.request_of(dict(zip(envelopes.ARGUMENTS, values, strict=True)), self._limits)
        self._accept(partial(accept.send, requests=[request]), connection)
        return request.id

    def send_many(self, envelopes: Iterable[Json], *, connection: "Connection | Session | None" = None) -> list[str]:
        """Send messages, each a dict of `send`'s arguments, in order and in one transaction: all or none."""
        requests = accept.requests_of(envelopes, self._limits)
        if requests:
            self._accept(partial(accept.send, requests=requests), connection)
        return [request.id for request in requests]

    def signal(
        self,
        name: str,
        payload: Json | None = None,
        *,
        signal_id: Key | None = None,
        connection: "Connection | Session | None" = None,
    ) -> str:
        """Wake every waiter and start event of that name, and return the signal's id. One `signal_id` counts once."""
        request = accept.signal_request({"name": name, "payload": payload, "signal_id": signal_id}, self._limits)
        self._accept(partial(accept.signal, request=request), connection)
        return request.id

    # Jobs and user tasks

    def complete(self, waiter_id: str, variables: Json | None = None) -> None:
        """Complete a job or user task, with `variables` as its result."""
        result = checked(variables, "The variables object", self._limits)
        self._report(waiter_id, partial(jobs.complete, result=result), _WORK)

    def fail(self, waiter_id: str, message: str) -> None:
        """Use up one attempt of a job."""
        self._report(waiter_id, run_job.failure_report(message), (Kind.JOB,))

    def throw(self, waiter_id: str, code: str, message: str = "", variables: Json | None = None) -> None:
        """End a job or user task with a BPMN error."""
        self._report(waiter_id, run_job.error_report(code, message, variables, self._limits), _WORK)

    # Repairs

    def cancel(self, instance_id: str) -> None:
        """Cancel an instance, with every process that it has called."""
        with self._errand() as errand:
            repair.cancel(errand, self._text(instance_id, "instance_id"))

    def set_variables(self, instance_id: str, variables: Json) -> None:
        """Set variables of an active instance."""
        values = checked(variables, "The variables object", self._limits)
        with self._errand() as errand:
            repair.set_variables(errand, self._text(instance_id, "instance_id"), values)

    def retry(self, incident_id: str) -> None:
        """Resume the track that an incident has stopped."""
        with self._errand() as errand:
            repair.retry(errand, incident_id)

    def reschedule(self, waiter_id: str, due_at: datetime | str) -> None:
        """Move one timer. A time in the past fires it at once."""
        with self._errand() as errand:
            repair.reschedule(errand, waiter_id, arguments.moment(due_at, "due_at", self._store.settings.zone))

    # Queries. The plural ones page by themselves, oldest first.

    def wait(self, instance_id: str, timeout: Span) -> records.Instance:
        """The instance, once it has ended. Raises `StillActive`, a `TimeoutError`, if it has not by then."""
        now, zone = datetime.now().astimezone(), self._store.settings.zone
        deadline = (
            monotonic()
            + (arguments.shifted(now, arguments.span(timeout, "timeout"), "timeout", zone) - now).total_seconds()
        )
        began = monotonic()
        while (instance := self.instance(instance_id)).state == InstanceState.ACTIVE:
            if monotonic() >= deadline:
                raise StillActive(f'Instance "{instance.id}" is still active. {self._waits_of(instance.id)}')
            sleep(max(0, min(0.002 + (monotonic() - began) / 10, 0.5, deadline - monotonic())))
        return instance

    def instance(self, id: str) -> records.Instance:
        """One instance, with its variables."""
        instance_id = self._text(id, "The instance's id")
        return _only(self._pages(partial(Listing.instances, instance_id=instance_id)), repair.no_instance(instance_id))

    def instances(
        self, process_id: str | None = None, state: str | None = None, business_key: Key | None = None
    ) -> Iterator[records.Instance]:
        """The instances that match every filter given."""
        filters = self._filters(process_id=process_id, business_key=business_key)
        return self._pages(partial(Listing.instances, state=_one_of(state, "state", InstanceState), **filters), 50)

    def waiters(
        self,
        instance_id: str | None = None,
        process_id: str | None = None,
        kind: str | None = None,
        name: str | None = None,
        key: Key | None = None,
        older_than: Span | None = None,
    ) -> Iterator[records.Waiter]:
        """The open waiters that match every filter given."""
        filters = self._filters(instance_id=instance_id, process_id=process_id, name=name, key=key)
        since = None if older_than is None else self._ago(older_than, "older_than")
        return self._pages(partial(Listing.waiters, kind=_one_of(kind, "kind", Kind), since_before=since, **filters))

    def message(self, id: str) -> records.Message:
        """One message, with its fate."""
        message_id = self._text(id, "The message's id")
        return _only(
            self._pages(partial(Listing.messages, message_id=message_id)), f'There is no message "{message_id}".'
        )

    def messages(self, name: str | None = None, state: str | None = None) -> Iterator[records.Message]:
        """The messages that match every filter given."""
        return self._pages(
            partial(Listing.messages, state=_one_of(state, "state", State), **self._filters(name=name)), 50
        )

    def incidents(self, instance_id: str | None = None) -> Iterator[records.Incident]:
        """The open incidents, of one instance or of all."""
        return self._pages(partial(Listing.incidents, **self._filters(instance_id=instance_id)))

    def history(self, instance_id: str) -> Iterator[records.HistoryEntry]:
        """What has happened in an instance."""
        instance_id = self._text(instance_id, "instance_id")
        repair.locate(self._errand(), instance_id)
        return self._pages(partial(Listing.history, instance_id=instance_id), 50)

    def _errand(self) -> Errand:
        return Errand(self._store, self._publish)

    def _accept(self, function: Callable[[Work], None], connection: object) -> None:
        if connection is None:
            with self._errand() as errand:
                errand.transact(function)
            return

        def joined(tx: Transaction) -> None:
            function(work := Work(tx))
            work.finish()

        self._store.join(connection, joined)

    def _report(self, waiter_id: str, report: run_job.Report, kinds: tuple[Kind, ...]) -> None:
        place, missing = repair.place_of(waiter_id, "job or user task")
        with self._errand() as errand:
            run_job.report_from_outside(errand, place, report, kinds, missing)

    def _pages(self, query: Callable[[Listing], Page[T]], limit: int = 200) -> Iterator[T]:
        def read(tx: Transaction, after: int) -> Page[T]:
            return query(Listing(tx, decimals=self._decimals, after=after, limit=limit))

        after: int | None = 0
        while after is not None:
            page = self._store.read(partial(read, after=after))
            yield from page.items
            after = page.next

    def _text(self, value: object, what: str) -> str:
        return arguments.text(value, what, self._limits)

    def _filters(self, **given: object) -> dict[str, Any]:
        return {name: self._text(value, name) for name, value in given.items() if value is not None}

    def _ago(self, duration: Span, what: str) -> datetime:
        span = arguments.span(duration, what)
        return arguments.shifted(self._store.read(lambda tx: tx.now), span, what, self._store.settings.zone, -1)

    def _waits_of(self, instance_id: str) -> str:
        waits = [
            f"{each.kind} at {each.element_id}" for each, _ in zip(self.waiters(instance_id), range(5), strict=False)
        ]
        stops = [
            f"incident {each.code} at {each.element_id}"
            for each, _ in zip(self.incidents(instance_id), range(5), strict=False)
        ]
        return f"It has: {', '.join(stops + waits)}." if stops or waits else "Is a worker running?"


def _publish_nothing(wakeups: object) -> None:
    """Without a broker, rows are stored as due, and beat rings for them."""


def _only(found: Iterator[T], missing: str) -> T:
    for record in found:
        return record
    raise NotFound(missing)


def _one_of(value: str | None, what: str, known: Iterable[str]) -> str | None:
    if value is not None and value not in list(known):
        raise InvalidInput(f"{what} must be one of {', '.join(known)}.")
    return value
