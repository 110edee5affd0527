"""What each behaviour remembers between operations: one small record per behaviour.

A track has a `TrackState`, a waiter has a `WaiterState`, and a completed activity that can be compensated has an
`Undo`. `models/instances/state_codec.py` says how each field is stored.

A record that holds element ids has a `rename` method, which passes each of them through a function. A migration
uses it to rewrite them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from orchestrator.engine.agenda import Operation, Verb

R = TypeVar("R")

Rename = Callable[[str], str]  # From the id of an element, sequence flow or process to its new id.
Unknown = tuple[tuple[str, Any], ...]  # The keys and values that a later release has stored. They are written back.


class JobIdentity(NamedTuple):
    """What a job's idempotency key is made of."""

    waiter: int
    tick: int


# Tracks


class StartTrigger(NamedTuple):
    """The element whose event started a scope, and which of its event definitions that was."""

    element_id: str
    event: int | None = None


@dataclass(slots=True)
class ScopeState:
    """Of a process or sub-process."""

    trigger: StartTrigger | None = None  # Until the scope has begun.
    interrupted: bool = False  # No event sub-process may start in it any more.
    target: str | None = None  # Until the scope has begun: the element inside it that a track is being moved to.

    def rename(self, new_id: Rename) -> None:
        self.target = self.target and new_id(self.target)
        if self.trigger:
            self.trigger = self.trigger._replace(element_id=new_id(self.trigger.element_id))


@dataclass(slots=True)
class AdHocState:
    remaining: list[str] | None = None  # The elements that have yet to run. None until the sub-process has begun.
    done: bool = False  # Its completion condition has held.

    def rename(self, new_id: Rename) -> None:
        if self.remaining:
            self.remaining = [new_id(each) for each in self.remaining]


@dataclass(slots=True)
class CatchState:
    caught_event: int | None = None  # At a start event that needs all its events: the one that started the instance.
    partly_armed: bool = False  # Arming failed, and left one subscription open until the retry.


@dataclass(slots=True)
class ThrowState:
    thrown: int = 0  # How many of the event's definitions it has thrown.
    cancelling: bool = False  # One of them cancels the transaction.


@dataclass(slots=True)
class LoopState:
    """Of the track that stands for a whole loop. The counts are of iterations."""

    visit: int | None = None  # Tells this pass through the loop from earlier ones. None once the loop is decided.
    total: int | None = None  # None for a standard loop.
    begun: int = 0
    finished: int = 0
    cancelled: int = 0
    spilled: bool = False  # Some results have moved from the track to records.


@dataclass(slots=True)
class IterationState:
    index: int | None = None  # From 0. None for the stand-in of an iteration that an operator has cancelled.


@dataclass(slots=True)
class SeriesState:
    """Of a track that starts a finite series, of iterations or of compensation handlers."""

    first_steps: int | None = None  # The count towards `max_steps` at which each round begins.


@dataclass(slots=True)
class VariablesState:
    private: tuple[str, ...] = ()  # An ended iteration's locals, which this track must not publish.
    unchanged: tuple[str, ...] = ()  # Those in a call's result that the called process did not change.
    corrected: tuple[str, ...] = ()  # Those that an operator has set in this track, or in an iteration of it.
    corrected_tracks: tuple[int, ...] = ()  # On a process's track: the tracks that have such names.


@dataclass(slots=True)
class WorkState:
    """Of a track at an element that has a job."""

    attempted: bool = False  # A worker has begun the job, so it may have had an effect.
    repeats: JobIdentity | None = None  # The next job takes this one's idempotency key.


@dataclass(slots=True)
class ArrivalState:
    flow_id: str | None = None  # The flow by which the track came to the join that it waits at.

    def rename(self, new_id: Rename) -> None:
        self.flow_id = self.flow_id and new_id(self.flow_id)


@dataclass(slots=True)
class JoinsState:
    """Of a scope, about the joins directly inside it."""

    waiting: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # Track ids, by join and incoming flow.
    resetting: dict[str, list[str]] = field(default_factory=dict)  # The flows used by each join that fired early.
    positions: dict[str, int] = field(default_factory=dict)  # How many of the scope's tracks are at each element.
    check_queued: bool = False  # The agenda has a REJOIN for this scope.
    late: dict[str, list[str]] = field(default_factory=dict)  # The flows whose tokens each skipped parallel join drops.

    def rename(self, new_id: Rename) -> None:
        self.waiting = {
            new_id(join): {new_id(flow): tracks for flow, tracks in flows.items()}
            for join, flows in self.waiting.items()
        }
        self.resetting = {new_id(join): [new_id(flow) for flow in flows] for join, flows in self.resetting.items()}
        self.late = {new_id(join): [new_id(flow) for flow in flows] for join, flows in self.late.items()}
        self.positions = {new_id(element): count for element, count in self.positions.items()}


@dataclass(slots=True)
class OutlivingState:
    """See `detaching.py`."""

    outlives_parent: bool = False  # The track's parent completes without waiting for it.
    children: int | None = None  # How many of its children outlive it. None if it never had one.


@dataclass(slots=True)
class CancellationState:
    """Of a process that is cancelled with compensation. See `unwinding.py`."""

    track: int | None = None  # The one that throws the compensation.
    clearing: bool = False  # Its other tracks are still being cancelled.


@dataclass(slots=True)
class ListenersState:
    """See `listeners.py`."""

    running: str | None = None  # The phase whose listeners the track waits for.
    done: tuple[str, ...] = ()  # The phases whose listeners have begun.
    has_caught: bool = False  # The element has its event already, so after its start listeners it completes.
    # Whom an open user task was given to, while the listeners for that have yet to end. An empty name is a release.
    assignments: tuple[str, ...] = ()
    # The people of a user task, while it has no waiter.
    assignee: str | None = None
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


@dataclass(slots=True)
class DeferredState:
    operations: tuple[Operation, ...] = ()  # What the track does when its tree is resumed; see `suspension.py`.

    def rename(self, new_id: Rename) -> None:
        self.operations = tuple(
            each._replace(arguments=tuple(name and new_id(name) for name in each.arguments))
            if each.verb in (Verb.ENTER, Verb.ARM)
            else each
            for each in self.operations
        )


@dataclass(frozen=True, slots=True)
class Undo:
    """How to compensate one completed activity. See `compensation.py`."""

    activity_id: str  # The activity, or the sub-process around it that lies directly in the record's scope.
    handler_id: str
    start_id: str | None = None  # If the handler is an event sub-process: its start event.
    inner: int | None = None  # And the owner of the records that such a handler may compensate.
    private: tuple[str, ...] = ()  # An ended iteration's locals, which the handler must not publish.
    interrupted: bool = False  # The activity, or a scope around it, was cancelled.
    owed: bool = False  # An interrupted throw did not finish it, so the next throw must not skip it.
    job: int | None = None  # A cancelled job that is still running, for which the handler must wait.
    within: tuple[int, ...] = ()  # The detached scopes that it comes from.
    repeats: JobIdentity | None = None  # The job of the handler's interrupted run.
    unknown: Unknown = ()

    def renamed(self, new_id: Rename) -> "Undo":
        return replace(
            self,
            activity_id=new_id(self.activity_id),
            handler_id=new_id(self.handler_id),
            start_id=self.start_id and new_id(self.start_id),
        )


class TakenUndo(NamedTuple):
    """The record that a running handler was made from. It is put back if the handler is interrupted."""

    owner: int
    position: int
    undo: Undo


class UndoFilter(NamedTuple):
    """Which records a throw compensates."""

    activity_id: str | None  # None for every activity.
    include_interrupted: bool
    before: int  # Only those at lower positions.


class UndoRequest(NamedTuple):
    """What a compensation throw asks for."""

    owners: list[int]
    activity_id: str | None
    include_interrupted: bool


@dataclass(slots=True)
class CompensationState:
    # Of a scope
    has_records: bool = False
    inner: int | None = None  # Of a compensation event sub-process: the owner of the records that it may compensate.
    heir: int | None = None  # Of a detached scope: the scope that took over its records.
    owed: list[UndoFilter] | None = None  # Its interrupted throws. Empty if only scopes inside it had any.
    throws: list[int] = field(default_factory=list)  # The throwing tracks, of which only the first runs.
    # Of a throwing track
    request: UndoRequest | None = None
    before: int = 0  # It has dealt with the records from this position on.
    queued_in: int | None = None  # The scope that has it in `throws`.
    # Of a handler's track
    taken: TakenUndo | None = None

    def rename(self, new_id: Rename) -> None:
        if self.owed:
            self.owed = [each._replace(activity_id=each.activity_id and new_id(each.activity_id)) for each in self.owed]
        if self.request and self.request.activity_id:
            self.request = self.request._replace(activity_id=new_id(self.request.activity_id))
        if self.taken:
            self.taken = self.taken._replace(undo=self.taken.undo.renamed(new_id))


# Waiters


@dataclass(slots=True)
class JobState:
    attempt: int = 0  # The running or last one. 0 until a worker claims the job.
    attempts: int = 0  # How many it may have.
    uncounted: int = 0  # How many were given back, as when their worker was restarted.
    granted: int = 0  # How many more than `attempts` its task has asked for.
    excused: int = 0  # The attempt whose worker has been told to stop. It is given back if its lease runs out.
    running: bool = False
    outdated: bool = False  # A migration has changed its type while an attempt was running.
    error: str | None = None  # Of the last failed attempt.
    grace_until: datetime | None = None  # The end of the extra time that a late lease renewal was given.
    repeats: JobIdentity | None = None  # The job whose idempotency key it has.
    route: str | None = None  # Its signature's options for where and how it runs, or its priority's level, as JSON.

    @property
    def counted(self) -> int:
        """The number of the running or last attempt, as users see it."""
        return self.attempt - self.uncounted


class RecordPlace(NamedTuple):
    owner: int
    position: int


@dataclass(slots=True)
class CancelledJobState:
    undo_record: RecordPlace | None = None  # Of a handler's job: the record that is dropped if the job succeeds.
    awaited_by: list[int] = field(default_factory=list)  # The throwing tracks that wait for its end.


class Cycle(NamedTuple):
    text: str
    armed_at: datetime


class Schedule(NamedTuple):
    due_at: datetime
    cycle: Cycle | None


@dataclass(slots=True)
class TimerState:
    clone_id: str | None = None
    cycle: Cycle | None = None
    planned: datetime | None = None  # When this occurrence of a cycle was due before an operator moved it.
    if_offered: Schedule | None = None  # Replaces its schedule if its step opens a job or user task that it guards.


@dataclass(slots=True)
class SubscriptionState:
    suspended_at: datetime | None = None  # Of the suspension in which it was opened. No message has expired since.


@dataclass(slots=True)
class ConditionState:
    holds: bool = False  # At its last test.


@dataclass(slots=True)
class UserTaskState:
    assignee: str | None = None
    form_key: str | None = None
    candidate_users: tuple[str, ...] = ()
    candidate_groups: tuple[str, ...] = ()
    priority: int = 50  # From 0 to 100, the most urgent.
    form: int | None = None  # The key of the deployed form that it was opened with. Its draft is the waiter's frame.


# The records of one track or waiter


class Part(Generic[R]):
    """An attribute whose record is made on first use, because most tracks need none or one."""

    def __init__(self, record_type: type[R]) -> None:
        self.record_type = record_type

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, state: Any, owner: type | None = None) -> R:
        record = state.__dict__[self.name] = self.record_type()
        return record

    if TYPE_CHECKING:  # At run time, a descriptor with this method would be asked on every read.

        def __set__(self, state: Any, record: R) -> None: ...


class TrackState:
    """What a track remembers about its current element. It starts empty at each element."""

    scope = Part(ScopeState)
    ad_hoc = Part(AdHocState)
    catch = Part(CatchState)
    throw = Part(ThrowState)
    loop = Part(LoopState)
    iteration = Part(IterationState)
    series = Part(SeriesState)
    variables = Part(VariablesState)
    work = Part(WorkState)
    arrival = Part(ArrivalState)
    joins = Part(JoinsState)
    outliving = Part(OutlivingState)
    compensation = Part(CompensationState)
    cancellation = Part(CancellationState)
    deferred = Part(DeferredState)
    listeners = Part(ListenersState)
    unknown: Unknown = ()

    def rename(self, new_id: Rename) -> None:
        for record in (self.scope, self.ad_hoc, self.arrival, self.joins, self.compensation, self.deferred):
            record.rename(new_id)


class WaiterState:
    """What a waiter remembers. None of it is an element id."""

    job = Part(JobState)
    cancelled_job = Part(CancelledJobState)
    timer = Part(TimerState)
    subscription = Part(SubscriptionState)
    condition = Part(ConditionState)
    user_task = Part(UserTaskState)
    unknown: Unknown = ()
