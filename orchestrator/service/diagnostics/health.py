"""How the engine is doing, as far as the database can tell."""

from dataclasses import dataclass
from datetime import datetime

from orchestrator.engine.state.entities import Kind
from orchestrator.models.messages.messages import State
from orchestrator.models.queries import statistics
from orchestrator.models.queries.statistics import Pile, ReadyJobs
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction

# Seconds. A job's queue is allowed longer than the engine's, because a busy worker is no fault.
ENGINE_TIMEOUT = 30
JOB_TIMEOUT = 300
DECLINED_TIMEOUT = 2  # A job is also put back, briefly, while its tree is in a long step.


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

    @property
    def declined_jobs(self) -> list[ReadyJobs]:
        """The types that reach workers which have no task of that name."""
        return [each for each in self.ready_jobs if each.declined and each.pile.age(self.at) > DECLINED_TIMEOUT]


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
    )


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
