"""What queries return. Lists of states, kinds and codes may grow, and records may gain fields."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from orchestrator.errors import Problem

InstanceState = Literal["active", "completed", "cancelled"]
WaiterKind = Literal["message", "signal", "timer", "condition", "job", "user_task", "join", "cancelled_job"]
MessageState = Literal[
    "pending", "held", "delivered", "ambiguous", "expired", "rejected", "failed", "replayed", "erased"
]
HookEvent = Literal["incident_opened", "instance_ended", "message_expired"]
BatchState = Literal["running", "done", "stopped"]
BatchItemState = Literal["pending", "succeeded", "failed"]
IncidentCode = Literal[
    "ambiguous_subscription",
    "bad_key",
    "expression_failed",
    "no_flow_taken",
    "job_failed",
    "bad_result",
    "uncaught_error",
    "unknown_process",
    "unknown_decision",
    "runaway_loop",
    "step_crashed",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Instance:
    """One run of a process. `state` is active, completed or cancelled."""

    id: str
    process_id: str
    version: int
    business_key: str | None
    state: InstanceState
    started_at: datetime
    ended_at: datetime | None
    caller_id: str | None  # The instance whose call activity started this one.
    conversation: dict[str, str]  # The conversation keys that it has learned.
    variables: dict[str, Any]
    suspended: bool = False  # It is active, and its tree is held still until `resume`.
    outcome: str | None = None  # The id of the end event at which it has ended.


@dataclass(frozen=True, slots=True, kw_only=True)
class InstanceCount:
    """How many instances of a process have one state and outcome, and when the oldest of them started."""

    process_id: str
    state: InstanceState
    outcome: str | None
    value: str | None  # Of the variable or conversation key that they were counted `by`.
    count: int
    oldest: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class ElementDuration:
    """How often an element has completed, and how many seconds that took."""

    element_id: str
    count: int
    median: float
    p95: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiter:
    """Something that a track waits for.

    `kind` is message, signal, timer, condition, job, user_task, join or cancelled_job. `name` is the message's or
    signal's name, the job's type, the user task's name, or the flow by which a track reached its join.
    """

    id: str
    instance_id: str
    process_id: str
    version: int
    conversation: dict[str, str]  # The conversation keys that its instance has learned.
    track_id: str
    element_id: str
    kind: WaiterKind
    since: datetime
    name: str | None
    key: str | None  # A subscription's own key.
    due_at: datetime | None  # When a timer fires, a user task is due, or a failed job is tried again.
    timer_definition_id: str | None
    variables: dict[str, Any] | None  # What a job or user task sees.
    attempt: int | None = None  # How many attempts of a job have begun.
    running: bool = False
    last_error: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    assignee: str | None = None
    candidate_users: tuple[str, ...] = ()
    candidate_groups: tuple[str, ...] = ()
    form_key: str | None = None
    business_key: str | None = None  # Of its instance.
    priority: int | None = None  # Of a user task: from 0 to 100, the most urgent.
    documentation: str | None = None  # Of a user task.
    draft: dict[str, Any] | None = None  # What `save_draft` has kept.


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """An accepted envelope. `state` is its fate."""

    id: str
    name: str
    key: str | None
    business_key: str | None
    instance_id: str | None
    state: MessageState
    reason: str | None  # Why it was rejected or has failed.
    accepted_at: datetime
    expires_at: datetime
    receivers: tuple[str, ...]  # Instance ids.
    payload: dict[str, Any]
    payload_keys: dict[str, str] = field(default_factory=dict)  # The correlation keys that models find in the payload.
    replay_of: str | None = None  # The message that this is a copy of.
    replayed_as: str | None = None  # Its copy.


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """A fault that has stopped one track, until `retry` resumes it."""

    id: str
    instance_id: str
    track_id: str
    element_id: str
    code: IncidentCode
    message: str
    since: datetime
    business_key: str | None = None  # Of its instance.


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryEntry:
    """One thing that happened in an instance."""

    at: datetime
    track_id: str
    element_id: str
    event: str
    detail: str | None
    batch_id: str | None = None  # The batch that has made it happen.


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployed:
    """The current version of one process, decision or form in a deployed file."""

    id: str
    version: int
    changed: bool  # False if this content was already the latest version.


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment:
    """What `deploy` did. `problems` holds the warnings."""

    processes: tuple[Deployed, ...]
    decisions: tuple[Deployed, ...]
    forms: tuple[Deployed, ...] = ()
    problems: tuple[Problem, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckedProcess:
    """A process that `check` found, with its counts at every depth."""

    id: str
    flow_nodes: int
    sequence_flows: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """What `check` found in a file."""

    processes: tuple[CheckedProcess, ...]
    decisions: tuple[str, ...]
    tasks: tuple[str, ...] = ()  # The names of the Celery tasks that its jobs need, unless they are computed.
    forms: tuple[str, ...] = ()
    problems: tuple[Problem, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Process:
    """The latest version of a deployed process."""

    id: str
    name: str | None
    version: int
    deployed_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class WaiterCount:
    """How many waiters of one kind stand at one element, and since when the oldest has."""

    process_id: str
    element_id: str
    kind: WaiterKind
    count: int
    oldest: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class NearMiss:
    """A subscription that nearly got a message. A message start event has no `instance_id`.

    `cause` is different_key, different_name, waiter_closed, waiter_opened_too_late, waiter_has_no_key, key_missing or
    several_candidates.
    """

    instance_id: str | None
    element_id: str
    cause: str
    detail: str
    close: bool = True  # False for a mere guess, which is listed only where nothing is close.
    changes: dict[str, str] | None  # The arguments with which `replay` would reach it, if it is still open.
    waiter_id: str | None = None  # While it is open.
    business_key: str | None = None  # Of its instance, or else of that one's outermost caller.


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """Why a message met its fate. The closest miss comes first, and `repair` is the command that would mend it."""

    message_id: str
    state: MessageState
    reason: str
    near_misses: tuple[NearMiss, ...]
    repair: str | None
    more_misses: bool = False  # There are more than `near_misses` lists.


@dataclass(frozen=True, slots=True, kw_only=True)
class Iteration:
    """An iteration of a multi-instance activity. `number` counts from 1, and `item` is None if it has none."""

    instance_id: str
    element_id: str
    number: int
    item: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Track:
    """A track that waits or has stopped, with what an operator should know about it in `findings`."""

    id: str
    instance_id: str
    element_id: str
    iterations: tuple[int, ...]  # The loopCounter of each loop around it, in its callers too, the outermost first.
    variables: dict[str, Any]  # What it sees besides, or instead of, its instance's variables.
    waiters: tuple[Waiter, ...]
    incidents: tuple[Incident, ...]
    findings: tuple[str, ...]
    iteration: Iteration | None = None  # The one that `cancel_iteration` would cancel.


@dataclass(frozen=True, slots=True, kw_only=True)
class InstanceExplanation:
    """Why an instance is where it is. `tracks` includes those of the processes that it has called."""

    instance_id: str
    state: InstanceState
    reason: str
    tracks: tuple[Track, ...]
    next: str | None  # The `cursor` for further tracks.
    previous: str | None = None  # The `cursor` for the tracks before these.


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """A change that a migration makes, or a problem that stops it. `count` is how many tracks it concerns."""

    element_id: str
    message: str
    count: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Migration:
    """What `migrate` did, or would do. It is `ok` if it has no problems."""

    instance_id: str
    from_version: int
    version: int
    ok: bool
    changes: tuple[Finding, ...]
    problems: tuple[Finding, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchItem:
    """One instance, incident, waiter or message of a batch. `state` is pending, succeeded or failed."""

    id: str
    instance_id: str | None  # None for a message.
    state: BatchItemState
    reason: str | None  # Why it has failed.
    result_id: str | None  # The id of a replayed message's copy.


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchFinding:
    """A cause of failure, or a migration's change, with how many items have it and the id of one of them."""

    element_id: str | None
    message: str
    count: int
    example_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """One operation on everything that some filters have matched. `state` is running, done or stopped."""

    id: str
    operation: str
    state: BatchState
    total: int
    succeeded: int
    failed: int
    dry_run: bool
    filters: dict[str, Any]
    arguments: dict[str, Any]
    created_at: datetime
    ended_at: datetime | None
    causes: tuple[BatchFinding, ...]  # The most frequent first.
    changes: tuple[BatchFinding, ...]
    failures: tuple[BatchItem, ...]  # The first 100. `batch_items` has them all.


@dataclass(frozen=True, slots=True, kw_only=True)
class Pruned:
    """How much `prune` deleted, or would. A tree is a root instance with all that it called."""

    trees: int = 0
    messages: int = 0
    signals: int = 0
    batches: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Token:
    """A named token that is not revoked."""

    name: str
    role: str
    groups: tuple[str, ...]
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class NewToken:
    """A token's secret, which cannot be had again."""

    name: str
    token: str = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditEntry:
    """One change, and who has made it. `action` is the name of the client's call."""

    id: str
    at: datetime
    actor: str
    action: str
    instance_id: str | None
    target: str | None  # The waiter, incident, track, message, signal, batch, process or token.
    element_id: str | None
    batch_id: str | None  # The batch whose item this is.
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Hook:
    """A task that runs after each event, with the calls that are still owed to it."""

    event: HookEvent
    task: str
    process_id: str | None
    pending: int
    failing: int  # How many of those have failed.
    oldest: datetime | None  # When the oldest one's event happened.
    error: str | None  # Of one that has failed.
