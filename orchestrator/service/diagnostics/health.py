"""How the engine is doing, as far as the database can tell."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime

from orchestrator.engine.state.entities import Kind
from orchestrator.models.messages.messages import State
from orchestrator.models.queries import statistics
from orchestrator.models.queries.statistics import Pile, ReadyJobs
from orchestrator.models.scheduling import workers
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction

# Seconds. A job's queue is allowed longer than the engine's, because a busy worker is no fault.
ENGINE_TIMEOUT = 30
JOB_TIMEOUT = 300
DECLINED_TIMEOUT = 2  # A job is also put back, briefly, while its tree is in a long step.


@dataclass(frozen=True, slots=True)
class MissingTask:
    type: str
    open_jobs: int
    process_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Vitals:
    """Whether work is being done."""

    at: datetime
    beat_age: float | None  # None if beat has never ticked.
    beat_failure_age: float | None  # None unless some beat's latest tick has failed.
    beat_timeout: float
    engine_backlog: Pile
    job_backlog: Pile
    ready_jobs: tuple[ReadyJobs, ...]
    deployed_types: dict[str, tuple[str, ...]]  # The job types that need a task, with their processes' ids.
    served_types: frozenset[str] | None  # None if no worker runs.

    @property
    def beat_fails(self) -> bool:
        return self.beat_failure_age is not None and self.beat_failure_age <= self.beat_timeout

    @property
    def beat_runs(self) -> bool:
        return self.beat_age is not None and self.beat_age <= self.beat_timeout and not self.beat_fails

    @property
    def engine_keeps_up(self) -> bool:
        return self.engine_backlog.age(self.at) <= ENGINE_TIMEOUT

    @property
    def jobs_keep_up(self) -> bool:
        return self.job_backlog.age(self.at) <= JOB_TIMEOUT

    def unserved_jobs(self) -> list[MissingTask]:
        """As `missing_tasks`. While no worker runs, it is every type that has an open job and needs a task."""
        if self.served_types is not None:
            return self.missing_tasks()
        return [each for each in self.missing_tasks(frozenset()) if each.open_jobs]

    def missing_tasks(self, served: Set[str] | None = None) -> list[MissingTask]:
        """The job types that are not `served`, by default by the workers that run. Those with open jobs come first."""
        served = self.served_types if served is None else served
        if served is None:  # Only a job that a worker has put back shows that its task is missing.
            declined = (each for each in self.ready_jobs if each.declined and each.pile.age(self.at) > DECLINED_TIMEOUT)
            return [MissingTask(each.type, each.pile.count, ()) for each in declined]
        open_jobs = {each.type: each.pile.count for each in self.ready_jobs}
        return [
            MissingTask(name, open_jobs.get(name, 0), self.deployed_types.get(name, ()))
            for name in open_jobs | self.deployed_types
            if name not in served
        ]


@dataclass(frozen=True, slots=True, kw_only=True)
class Census:
    """What the store holds. A count of messages stops at `statistics.MOST`."""

    vitals: Vitals
    overdue_timers: Pile
    waiters: dict[str, Pile]  # By kind.
    incidents: dict[str, Pile]  # By code.
    messages: dict[str, int]  # By state.


# Neither uses `Store.read`, whose ban on sequential scans would only slow a pass over a whole table.


def vitals(store: Store) -> Vitals:
    return store.peek(_vitals)


def census(store: Store) -> Census:
    return store.peek(_census)


def _vitals(tx: Transaction) -> Vitals:
    beat, failure = statistics.last_beat(tx), statistics.last_beat_failure(tx)
    return Vitals(
        at=tx.now,
        beat_age=None if beat is None else Pile(1, beat).age(tx.now),
        beat_failure_age=None if failure is None else Pile(1, failure).age(tx.now),
        beat_timeout=3 * tx.settings.sweep_interval + 3,  # Beat leaves its sign once a sweep.
        engine_backlog=statistics.engine_backlog(tx),
        job_backlog=statistics.job_backlog(tx),
        ready_jobs=tuple(statistics.ready_jobs(tx)),
        deployed_types=_deployed_types(tx),
        served_types=workers.served_types(tx),
    )


def _deployed_types(tx: Transaction) -> dict[str, tuple[str, ...]]:
    users: dict[str, set[str]] = defaultdict(set)
    for deployed in map(tx.catalog.process, statistics.processes_in_use(tx)):
        for name in deployed.job_types:
            users[name].add(deployed.process.id)
    return {name: tuple(sorted(users[name])) for name in sorted(users.keys() - workers.done_by_clients(tx, users))}


def _census(tx: Transaction) -> Census:
    return Census(
        vitals=_vitals(tx),
        overdue_timers=statistics.overdue_timers(tx),
        waiters={kind.value: Pile() for kind in Kind} | statistics.waiters_by_kind(tx),
        incidents=statistics.incidents_by_code(tx),
        messages=statistics.messages_by_state(tx, [state.value for state in State]),
    )


def spoken(seconds: float) -> str:
    """A length of time in its largest unit that gives at least two, rounded down."""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size):,} {unit}"
    return f"{int(seconds)} s"
