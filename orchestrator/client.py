"""The Python way in."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

from orchestrator import apps, records
from orchestrator.client_broker import ClientBroker
from orchestrator.engine import jobs
from orchestrator.engine.state import Kind
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.queries import Key, Queries, Span
from orchestrator.service import accept, arguments, deploy, envelopes, prune, repair, replay, run_job
from orchestrator.service.dispatcher import Dispatcher
from orchestrator.service.transactions import Publish
from orchestrator.service.unit_of_work import UnitOfWork
from orchestrator.values import checked

if TYPE_CHECKING:
    from celery import Celery
    from sqlalchemy import Connection
    from sqlalchemy.orm import Session

Json = Mapping[str, Any]

_WORK = (Kind.JOB, Kind.USER_TASK)


class Client(Queries):
    """Deploys, starts, sends and inspects. One client may be shared by threads and survives a fork.

    `app` is the Celery app whose database, broker, signing and routes are used: by default the one that this program
    has given to `install`. URLs that neither the arguments nor the app give come from the environment. Without a broker
    everything still works: beat finds the new rows on its next tick. With `decimals`, fractions come back as `Decimal`
    instead of `float`.

    `start`, `send` and `signal` only record the request, and workers do the rest. With `connection`, a SQLAlchemy
    `Connection` or `Session` on the same database, they commit or roll back with the caller's own work. The other calls
    have taken effect when they return.
    """

    def __init__(
        self,
        database_url: str | None = None,
        broker_url: str | None = None,
        decimals: bool = False,
        *,
        app: "Celery | None" = None,
    ) -> None:
        settings, app = apps.settings_for_client(app, database_url, broker_url)
        broker = ClientBroker(settings, app, broker_url)
        self._open(Store(settings, silent=broker.is_absent), broker, decimals)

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

    def deploy(self, source: str | os.PathLike[str] | bytes, *, rollback: bool = False) -> records.Deployment:
        """Deploy a BPMN or DMN file, given as a path or as bytes.

        Content that was deployed before makes no new version. With `rollback`, that of an older version does.
        """
        with self._dispatcher() as dispatcher:
            return deploy.deploy(dispatcher, source, rollback=rollback)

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
        self._accept(partial(accept.send, requests=[request]), connection, one_statement=True)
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
        with self._dispatcher() as dispatcher:
            repair.cancel(dispatcher, self._text(instance_id, "instance_id"))

    def cancel_iteration(self, track_id: str) -> None:
        """Cancel the multi-instance iteration that a track is in. It publishes nothing, and the others go on."""
        with self._dispatcher() as dispatcher:
            repair.cancel_iteration(dispatcher, track_id)

    def set_variables(self, instance_id: str, variables: Json, *, track_id: str | None = None) -> None:
        """Set variables of an active instance, or with `track_id` write them as that track would write a payload."""
        values = checked(variables, "The variables object", self._limits)
        with self._dispatcher() as dispatcher:
            repair.set_variables(dispatcher, self._text(instance_id, "instance_id"), values, track_id)

    def retry(self, incident_id: str) -> None:
        """Resume the track that an incident has stopped."""
        with self._dispatcher() as dispatcher:
            repair.retry(dispatcher, incident_id)

    def reschedule(self, waiter_id: str, due_at: datetime | str) -> None:
        """Move one timer. A time in the past fires it at once."""
        with self._dispatcher() as dispatcher:
            repair.reschedule(dispatcher, waiter_id, arguments.moment(due_at, "due_at", self._store.settings.zone))

    def rekey(self, waiter_id: str) -> None:
        """Evaluate a subscription's key again, over the variables as they are now. It gets a new id."""
        with self._dispatcher() as dispatcher:
            repair.rekey(dispatcher, waiter_id)

    def replay(self, message_id: str, /, **changes: Any) -> str:
        """Send a copy of a message that was not delivered, with any of `send`'s arguments changed; return its id."""
        original = self._text(message_id, "message_id")
        with self._dispatcher() as dispatcher:
            return dispatcher.transact(partial(replay.replay, message_id=original, changes=changes))

    def prune(self, older_than: Span, *, dry_run: bool = False) -> records.Pruned:
        """Delete the trees that ended longer ago than this, and the messages and signals that are done with."""
        return prune.prune_all(self._store, self._ago(older_than, "older_than"), dry_run=dry_run)

    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._store, self._publish)

    def _accept(
        self, function: Callable[[UnitOfWork], None], connection: object, *, one_statement: bool = False
    ) -> None:
        if connection is None:
            with self._dispatcher() as dispatcher:
                dispatcher.transact(function, one_statement=one_statement)
            return

        def joined(tx: Transaction) -> None:
            function(work := UnitOfWork(tx))
            work.finish()

        self._store.join(connection, joined)

    def _report(self, waiter_id: str, report: run_job.Report, kinds: tuple[Kind, ...]) -> None:
        place, missing = repair.place_of(waiter_id, "job or user task")
        with self._dispatcher() as dispatcher:
            run_job.report_from_outside(dispatcher, place, report, kinds, missing)
