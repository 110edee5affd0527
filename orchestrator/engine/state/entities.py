"""Everything that belongs to a running instance. Ids are numbers, unique in their tree, and grow with time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from orchestrator.engine.agenda import Operation
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.state.element_state import TrackState, Undo, WaiterState
from orchestrator.values import Document


class Value:
    """One variable's value. It never changes, so frames and snapshots share it, and the store can load it late."""

    __slots__ = ("_data",)

    def __init__(self, data: Any) -> None:
        self._data = data

    def get(self) -> Any:
        return self._data


class InlineValue(Value):
    """A value that is stored in its row, whatever its size."""

    __slots__ = ()


Frame = dict[str, Value]


def frame_of(document: Mapping[str, Any]) -> Frame:
    return {name: Value(data) for name, data in document.items()}


def document_of(frame: Frame) -> Document:
    return {name: value.get() for name, value in frame.items()}


class InstanceState(StrEnum):
    ACTIVE = "active"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


ROOT = 1  # The number of a tree's first instance.
ERASED = 0  # In place of that, in what is left of an erased tree.
OPERATOR = "an operator"  # In place of an element, as what has cancelled a track or closed a waiter.


@dataclass(slots=True, eq=False)
class Instance:
    number: int  # Also the id of its process track.
    id: str
    deployed: DeployedProcess
    started_at: datetime
    business_key: str | None = None
    start_key: str | None = None  # The key of the message that started it.
    caller_id: str | None = None
    call_depth: int = 0
    state: InstanceState = InstanceState.ACTIVE
    ended_at: datetime | None = None
    conversation: dict[str, str] = field(default_factory=dict)
    trace_context: str | None = None  # Of the span that started it.
    outcome: str | None = None  # While it is active, the one that it has so far; see `outcomes.py`.


class Role(StrEnum):
    PROCESS = "process"  # Holds an instance's variables, and is the parent of its top-level tracks.
    ENDED = "ended"  # A process track that only keeps the final variables.
    FLOW = "flow"  # Follows sequence flows. At a loop it is the parent of the iterations.
    ITERATION = "iteration"  # Runs its activity once.
    BOUNDARY_PATH = "handler"  # Keeps the payload of a non-interrupting boundary event for the tracks on its path.
    UNDO = "undo"  # Runs one compensation handler.
    DETACHED = "detached"  # A sub-process that has completed, kept as the scope of paths that outlive it.
    CANCELLATION = "cancellation"  # Compensates an instance that is being cancelled. Its element is the process.
    LISTENER = "listener"  # Runs the listeners of one phase of its parent's element.


@dataclass(slots=True, eq=False)
class Track:
    id: int
    instance: int
    parent: int | None
    role: Role
    element_id: str
    depth: int
    active: bool = False  # The element has started and not yet completed.
    children: int = 0
    waiters: list[int] = field(default_factory=list)
    incidents: list[int] = field(default_factory=list)
    # An iteration's variables, a boundary event's payload, an undo's snapshot, or a called process's arguments.
    own: Frame = field(default_factory=dict)
    local: Frame = field(default_factory=dict)  # The variables of the activity, scope or process.
    result: Frame = field(default_factory=dict)  # A payload or result that has arrived and is not written yet.
    state: TrackState = field(default_factory=TrackState)


class Kind(StrEnum):
    MESSAGE = "message"
    SIGNAL = "signal"
    TIMER = "timer"
    CONDITION = "condition"
    JOB = "job"
    USER_TASK = "user_task"
    JOIN = "join"
    CANCELLED_JOB = "cancelled_job"  # Still running on a worker; compensation waits for its end.


class Pin(NamedTuple):
    """The conversation value under which a subscription is indexed. In a route, None stands for any value."""

    key: str
    value: str | None


@dataclass(slots=True, eq=False)
class Waiter:
    id: int
    instance: int
    track: int
    element_id: str
    kind: Kind
    since: datetime
    tick: int  # When the step that opened it began; see `Moment`.
    rank: int = 0  # Of two subscriptions that accept a message, the higher rank wins. Inner scopes rank higher.
    event: int = 0  # Which of the element's event definitions.
    name: str | None = None
    key: str | None = None
    pin: Pin | None = None
    due_at: datetime | None = None  # For a job: the end of its lease or backoff.
    frame: Frame = field(default_factory=dict)  # A job's snapshot, or the payloads that a multiple catch has so far.
    state: WaiterState = field(default_factory=WaiterState)


class Shelf(StrEnum):
    ITEMS = "items"  # Pages of a loop's input collection.
    OUTPUTS = "outputs"  # One element of a loop's output collection.
    RESULTS = "results"  # What finished iterations will publish.
    UNDO = "undo"  # A completed activity that can be compensated.
    DEFERRED = "deferred"  # A track that has operations to do when its tree is resumed.


@dataclass(slots=True, eq=False)
class Record:
    """Data that grows with a fan-out, kept apart from its owner so that a step loads only its own share."""

    owner: int
    shelf: Shelf
    position: int
    frame: Frame
    undo: Undo | None = None  # On the shelf UNDO.


class Code(StrEnum):
    AMBIGUOUS_SUBSCRIPTION = "ambiguous_subscription"
    BAD_KEY = "bad_key"
    EXPRESSION_FAILED = "expression_failed"
    NO_FLOW_TAKEN = "no_flow_taken"
    JOB_FAILED = "job_failed"
    BAD_RESULT = "bad_result"
    UNCAUGHT_ERROR = "uncaught_error"
    UNKNOWN_PROCESS = "unknown_process"
    UNKNOWN_DECISION = "unknown_decision"
    RUNAWAY_LOOP = "runaway_loop"
    STEP_CRASHED = "step_crashed"


class Fault(Exception):
    """An expected failure. An operation raises it before it changes anything, so that it can be run again."""

    def __init__(self, code: Code, message: str, element_id: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.element_id = element_id  # Set if the failing element is not the one that the track is at.


@dataclass(frozen=True, slots=True)
class Incident:
    id: int
    instance: int
    element_id: str
    code: Code
    message: str
    since: datetime
    operation: Operation  # What `retry` runs.


class Entry(NamedTuple):
    """One line of an instance's history."""

    track: int
    element_id: str
    event: str
    detail: str | None = None
