"""Checking that everything the engine needs is there and working."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from threading import Thread
from time import monotonic
from typing import Any, TypeVar

from celery import Celery

from orchestrator import brokers
from orchestrator.apps import broker_url_of
from orchestrator.client import Client, store_of
from orchestrator.errors import OrchestratorError, Unavailable
from orchestrator.models import schema
from orchestrator.models.queries import statistics
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.routes import ENGINE_QUEUE, JOB_QUEUE
from orchestrator.service.diagnostics import health
from orchestrator.service.diagnostics.health import MissingTask, Vitals, spoken
from orchestrator.tasks.runtime import Runtime
from orchestrator.tasks.standalone import configure_broker, new_app
from orchestrator.wording import counted

T = TypeVar("T")

TIMEOUT = 8.0  # Seconds for all checks together.
BROKER_TIMEOUT = 2.0  # Seconds for one exchange with the broker.
INSPECT_TIMEOUT = 1.0  # Seconds for which workers' answers are collected.
_TYPES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Finding:
    """The result of one check: database, schema, broker, workers, beat, backlog or jobs."""

    check: str
    ok: bool
    detail: str


@dataclass(frozen=True, slots=True)
class _Worker:
    queues: frozenset[str]
    tasks: frozenset[str]


class _WrongSchema(Unavailable):
    """The database answers, but cannot be used as it is."""


def examine(client: Client, app: Celery | None = None) -> list[Finding]:
    """Every check, in a fixed order, within `TIMEOUT` seconds whichever server is down.

    With `app`, its broker is asked instead of the client's, and its tasks' own queues are checked too.
    """
    store, deadline = store_of(client), monotonic() + TIMEOUT
    broker = _broker_of(store, app)
    reading = _in_thread(lambda: _read_vitals(store))
    inspecting = _in_thread(lambda: _inspect_workers(broker)) if broker else None

    findings, vitals = _database(store, reading, deadline)
    runtime = Runtime(app, None) if app else None
    workers = None
    if inspecting is None:
        findings += [Finding("broker", True, "None is set, as `orchestrator dev` needs none."), _embedded(vitals)]
    else:
        try:
            place, workers = _outcome(inspecting, deadline, "The broker")
            findings += [Finding("broker", True, f"The broker at {place} answers."), _workers(workers, runtime)]
        except OrchestratorError as error:
            findings += [Finding("broker", False, str(error)), _unchecked("workers", "broker")]
    if vitals is None:
        return [*findings, *(_unchecked(check, "database") for check in ("beat", "backlog", "jobs"))]
    return [*findings, _beat(vitals, embedded=broker is None), _backlog(vitals), _jobs(vitals, workers, runtime)]


def _in_thread(probe: Callable[[], T]) -> Future[T]:
    # Not an executor: its thread could wait on a frozen server forever, and so keep the program from exiting.
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(probe())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, name="doctor", daemon=True).start()
    return future


def _outcome(future: Future[T], deadline: float, subject: str) -> T:
    try:
        return future.result(max(0, deadline - monotonic()))
    except TimeoutError:
        raise Unavailable(f"{subject} did not answer within {TIMEOUT:.0f} s.") from None


def _unchecked(check: str, needed: str) -> Finding:
    return Finding(check, False, f"Not checked, because the {needed} cannot be used.")


# The database


def _read_vitals(store: Store) -> tuple[Vitals, Finding]:
    try:
        store.require_usable()
        return health.vitals(store), store.peek(lambda tx: _schema(store, tx))
    except Unavailable as error:
        if statistics.is_reachable(store):
            raise _WrongSchema(str(error)) from None
        raise


def _schema(store: Store, tx: Transaction) -> Finding:
    if (found := schema.revision(tx.connection)) != schema.HEAD:
        return Finding("schema", True, f"It is {found}, which still admits this release's {schema.HEAD}.")
    if missing := store.database.missing_indexes(tx.connection):
        return Finding("schema", False, f"The index {missing[0].name} is not built. Run `orchestrator db upgrade`.")
    return Finding("schema", True, f"It is {found}, as this release needs.")


def _database(
    store: Store, reading: Future[tuple[Vitals, Finding]], deadline: float
) -> tuple[list[Finding], Vitals | None]:
    answers = Finding("database", True, f"{'SQLite' if store.sqlite else 'PostgreSQL'} at {store.place} answers.")
    try:
        vitals, of_schema = _outcome(reading, deadline, f"The database at {store.place}")
    except _WrongSchema as error:
        return [answers, Finding("schema", False, str(error))], None
    except Unavailable as error:
        return [Finding("database", False, str(error)), _unchecked("schema", "database")], None
    return [answers, of_schema], vitals


def _beat(vitals: Vitals, *, embedded: bool) -> Finding:
    last = "It has never ticked" if vitals.beat_age is None else f"It last ticked {spoken(vitals.beat_age)} ago"
    if vitals.beat_fails:
        return Finding("beat", False, "Its tick is failing, so timers or recovery wait. Beat's log has the cause.")
    if vitals.beat_runs:
        return Finding("beat", True, f"{last}.")
    command = "orchestrator dev" if embedded else "celery -A orchestrator.tasks beat"
    return Finding("beat", False, f"{last}, so no timer fires. Start `{command}`.")


def _backlog(vitals: Vitals) -> Finding:
    parts = [
        f"{counted(pile.count, noun)}, the oldest for {spoken(pile.age(vitals.at))}"
        for pile, noun in ((vitals.engine_backlog, "engine task"), (vitals.job_backlog, "job"))
        if pile.count
    ]
    detail = f"Waiting for a worker: {'; '.join(parts)}." if parts else "Nothing is waiting for a worker."
    return Finding("backlog", vitals.engine_keeps_up and vitals.jobs_keep_up, detail)


def _jobs(vitals: Vitals, workers: list[_Worker] | None, runtime: Runtime | None) -> Finding:
    if workers:
        missing = vitals.missing_tasks({task for worker in workers for task in worker.tasks})
    else:
        missing = vitals.missing_tasks(set(runtime.job_types()) if runtime else None)
    if not missing:
        return Finding("jobs", True, "No job type is known to lack a task.")
    types = [f'"{each.type}" ({_need_for(each)})' for each in missing[:_TYPES_SHOWN]]
    more = f" and {len(missing) - _TYPES_SHOWN:,} more" if len(missing) > _TYPES_SHOWN else ""
    return Finding("jobs", False, f"No worker has a task named {', '.join(types)}{more}.")


def _need_for(task: MissingTask) -> str:
    return counted(task.open_jobs, "open job") if task.open_jobs else f'in process "{task.process_ids[0]}"'


# The broker


def _broker_of(store: Store, app: Celery | None) -> Celery | None:
    if app is not None and (url := broker_url_of(app)):
        return None if url.startswith("memory:") else app
    settings = store.settings
    return configure_broker(new_app(settings.broker_url), settings) if settings.broker_url else None


def _inspect_workers(app: Any) -> tuple[str, list[_Worker]]:
    """Where the broker is, and the workers that answer through it."""
    place, connection = "its URL", None
    try:
        connection = brokers.with_timeout(brokers.connection_of(app), BROKER_TIMEOUT)
        # With a prefix such as redis+socket, kombu's host is the whole URL.
        place = connection.host.rpartition("@")[2].partition("?")[0].removesuffix(":None")
        connection.ensure_connection(max_retries=0)
        queues = app.control.inspect(timeout=INSPECT_TIMEOUT, connection=connection).active_queues() or {}
        again = app.control.inspect(list(queues), timeout=INSPECT_TIMEOUT, connection=connection)
        tasks = (again.registered() if queues else None) or {}
    except Exception as error:  # Each transport has errors of its own, and their text may quote the URL.
        raise Unavailable(f"The broker at {place} cannot be used ({brokers.cause_of(error)}).") from None
    finally:
        if connection is not None:
            with suppress(Exception):
                connection.release()
    # A task is listed with some of its options: "charge [rate_limit=10]".
    return place, [
        _Worker(
            frozenset(queue["name"] for queue in taken),
            frozenset(task.partition(" [")[0] for task in tasks.get(name, ())),
        )
        for name, taken in queues.items()
    ]


def _workers(workers: list[_Worker], runtime: Runtime | None) -> Finding:
    routed = runtime.job_queues() if runtime else {JOB_QUEUE}
    consumers = {queue: sum(queue in each.queues for each in workers) for queue in sorted({ENGINE_QUEUE, *routed})}
    detail = ", ".join(f"{counted(count, 'worker')} on {queue}" for queue, count in consumers.items())
    if idle := [queue for queue, count in consumers.items() if not count]:
        return Finding("workers", False, f"{detail}. Start a Celery worker that takes {' and '.join(idle)}.")
    return Finding("workers", True, f"{detail}.")


def _embedded(vitals: Vitals | None) -> Finding:
    """Without a broker, workers cannot be asked. So this judges them by beat and the backlog."""
    if vitals is None:
        return _unchecked("workers", "database")
    if vitals.beat_runs and vitals.engine_keeps_up:
        return Finding("workers", True, "Beat ticks and the engine's work is being done.")
    return Finding("workers", False, "Nothing does the work. Start `orchestrator dev`, or set ORCHESTRATOR_BROKER_URL.")
