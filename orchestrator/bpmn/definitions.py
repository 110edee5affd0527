"""What a model says, free of XML and of vendor dialects.

Definitions are frozen, cached, and shared by every instance and thread. What belongs to one instance lives on its
tracks, frames and waiters. Definitions compare by identity, so they are cheap to use as keys.

Deployments store these classes by name and field; `models/deployments/definition_codec.py` says which changes are safe.

A text that a model may either write out or compute (a name, a code, a type) is an `Expression`; a literal one is a
constant expression.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self, TypeVar, dataclass_transform

from orchestrator.expressions import Expression
from orchestrator.forms.definitions import Form

T = TypeVar("T")

BUILDER_NAMESPACE = (
    "urn:orchestrator:process:"  # With its id, the target namespace of a process that the builder wrote.
)


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False, field_specifiers=(field,))
def definition(cls: type[T]) -> type[T]:
    return dataclass(frozen=True, kw_only=True, eq=False)(cls)


# Data


@definition
class Assignment:
    """One input or output mapping. A target of several parts merges into the object that its first part names."""

    target: tuple[str, ...]
    source: Expression
    of_result: bool = False  # An output whose source sees nothing but the result.
    required: bool = False  # An input that fails, instead of giving null, when none of its variables exists.
    narrows: bool = False  # An input whose source still sees the whole object that its target is a part of.
    local: bool = False  # An output that only later outputs see, or a passed variable that is read from the locals.


@definition
class KeyRule:
    """How to find the value of one correlation key, in a payload or in variables: one expression per part."""

    key: str
    parts: tuple[Expression, ...]


@definition
class MessageKeys:
    """The keys that one file derives from the payloads of one message name."""

    iteration: tuple[KeyRule, ...] = ()
    conversation: tuple[KeyRule, ...] = ()


# Event definitions


@definition
class Message:
    name: Expression
    key: Expression | None = None  # A catch's own key, or the key that a throw sends.
    iteration_key: str | None = None  # The correlation key that derives the envelope's side of `key`.
    only_inputs: bool = False  # A throw without input mappings sends an empty payload, and not every variable.
    needs_key: bool = False  # A throw whose `key` gives none is an incident.


@definition
class Signal:
    name: Expression


class ResultShape(StrEnum):
    """How Camunda 7 maps a decision's rows to a variable."""

    SINGLE_ENTRY = "singleEntry"
    SINGLE_RESULT = "singleResult"
    COLLECT_ENTRIES = "collectEntries"
    RESULT_LIST = "resultList"


class TimerKind(StrEnum):
    DURATION = "duration"
    DATE = "date"
    CYCLE = "cycle"


class CronDialect(StrEnum):
    """How cron with six fields differs from the standard's."""

    QUARTZ = "quartz"  # Weekdays count from Sunday as 1.
    SPRING = "spring"  # A day must match both the day of the month and the weekday.


@definition
class Timer:
    """In a model this is a template. Only its clones are ever armed."""

    id: str
    kind: TimerKind
    expression: Expression
    cron: CronDialect | None = None  # Of a computed cycle.

    def clone(self, fresh_id: str) -> Self:
        return replace(self, id=fresh_id)


@definition
class Condition:
    expression: Expression
    watched: tuple[str, ...] = ()  # Only their changes have it tested again. By default, those that it reads.


@definition
class Error:
    code: Expression | None = None  # None on a catch takes every error.
    code_variable: str | None = None
    message_variable: str | None = None
    message: Expression | None = None  # Of a throw.
    exception: str | None = None  # The name of an exception class that it also catches from a job.


@definition
class Escalation:
    code: Expression | None = None  # None on a catch takes every escalation.
    code_variable: str | None = None


@definition
class Compensation:
    activity_id: str | None = None  # On a throw: undo only this activity.
    include_interrupted: bool = False


@definition
class Link:
    target_id: str | None = None  # On a throw: the catch event that it jumps to.


@definition
class Cancel:
    pass


@definition
class Terminate:
    ends_instance: bool = False  # Otherwise it ends only its own scope.


EventDefinition = Message | Signal | Timer | Condition | Error | Escalation | Compensation | Link | Cancel | Terminate


# Parts of activities

RESERVED_PREFIXES = ("celery.", "orchestrator.")  # Of tasks that cannot be jobs.
JOB_FAILED = "orchestrator.job_failed"  # The error code that catches a job whose attempts are used up.

# What marks the model of a canvas.
CANVAS_TAG = "canvas:"  # Its version tag begins with this.
CANVAS_RESULT = "result"  # The variable that its last step writes.
SIDE_PATH = "callback."  # The ids of the elements of its callbacks and errbacks begin with this.


@definition
class SignatureCall:
    """A job whose task is called as in a Celery canvas. Each field names a variable."""

    call: str  # An object with `args`, `kwargs` and the signature's options.
    previous: str | None = None  # The result that comes before the `args`.
    failure: str | None = None  # For an errback, in place of `previous`.


@definition
class JobDefinition:
    """Work for the Celery task that `type` names."""

    type: Expression
    attempts: Expression | None = None  # All of them, the first included. None is the default number.
    headers: Mapping[str, str] = field(default_factory=dict)
    result_variable: str | None = None  # Where the result goes as a whole, instead of being merged.
    signature: SignatureCall | None = None
    retry_cycle: Expression | None = None  # Such as R3/PT10M. It gives the pauses, and by default the attempts.
    exception_codes: Mapping[str, str] = field(default_factory=dict)  # The error that each exception class stands for.
    priority: Expression | None = None  # Any whole number. A higher one goes first.

    @property
    def states_attempts(self) -> bool:
        return bool(self.attempts or self.retry_cycle)


@definition
class FormReference:
    """A form that is deployed from a file of its own. With no binding it is the latest version."""

    form_id: Expression
    by_file: bool = False  # `form_id` is the name of that file.
    version: int | None = None
    version_tag: str | None = None
    same_deployment: bool = False  # The version that was the latest when the process was deployed, or else the first.


@definition
class IterationEvent:
    """An event that a multi-instance activity throws as its iterations finish."""

    event: EventDefinition
    first_only: bool = False
    condition: Expression | None = None


@definition
class MultiInstance:
    """One iteration per element of `collection`, or else `cardinality` of them."""

    sequential: bool
    collection: Expression | None = None
    cardinality: Expression | None = None
    item: str | None = None
    index_variable: str | None = None  # A further name for the iteration's position, counted from 0.
    output_element: Expression | None = None
    output_collection: str | None = None
    completion_condition: Expression | None = None
    events: tuple[IterationEvent, ...] = ()
    first_counter: int = 1  # The first iteration's `loopCounter`.
    shows_counts: bool = False  # Iterations see `nrOfInstances` and its kin.
    shows_outputs_up_to: int = 0  # With at most so many iterations, they see the output collection as it fills.
    shares_variables: bool = False  # Parallel iterations write to the variables around them at once.


@definition
class StandardLoop:
    """Repeats while `condition` holds, at most `maximum` times. With only a maximum it runs that often."""

    condition: Expression | None = None
    test_before: bool = False
    maximum: int | None = None


# Flow nodes


@definition
class Flow:
    id: str
    source_id: str
    target_id: str
    line: int = 0
    condition: Expression | None = None
    is_default: bool = False


class Phase(StrEnum):
    """When listeners run."""

    START = "start"  # After the inputs.
    OFFER = "offer"  # Before a user task opens.
    ASSIGNED = "assigned"  # Then, if it has an assignee.
    RESULT = "result"  # Before the outputs.
    END = "end"  # After them.


def phase_of_flow(flow_id: str) -> str:
    return f"take:{flow_id}"


def flow_of_phase(phase: str) -> str:
    return phase.partition(":")[2]


@definition
class Node:
    id: str
    label: str  # How messages name it: its type and its name or id, as in `timer "Wait for payment"`.
    name: str | None = None
    line: int = 0
    scope_id: str | None = None  # The sub-process around it; None directly in the process.
    incoming: tuple[Flow, ...] = ()
    outgoing: tuple[Flow, ...] = ()  # In the order in which conditions are tried.
    inputs: tuple[Assignment, ...] = ()  # In order; each sees those before it.
    outputs: tuple[Assignment, ...] = ()
    keeps_result: bool = False  # The whole payload or result is written as well as `outputs`.
    into: str | None = None  # The payload or result becomes this one variable. A job has its `result_variable`.
    discards_result: bool = False  # Even without `outputs`, the payload or result is not written.
    maps_when_left: bool = False  # `outputs` also apply when an error or escalation leaves it.
    listeners: Mapping[str, str] = field(default_factory=dict)  # The first of each phase. Flows lead to the others.
    is_listener: bool = False  # Its `scope_id` is the element that it listens to.
    local_result: bool = False  # Of a listener: its result becomes a local of that element.


@definition
class Event(Node):
    events: tuple[EventDefinition, ...] = ()
    needs_all: bool = False  # A parallel multiple catch.


@definition
class StartEvent(Event):
    interrupting: bool = True  # In an event sub-process.
    form: Form | None = None
    form_reference: FormReference | None = None


@definition
class CatchEvent(Event):
    pass


@definition
class BoundaryEvent(Event):
    attached_to: str
    interrupting: bool = True
    outlives_scope: bool = False  # The sub-process around it completes without waiting for its path.
    fails_activity: bool = False  # It has no path. Its activity fails as a job does, and `retry` begins that again.


@definition
class ThrowEvent(Event):
    """An intermediate throw event. With a `job`, that does the sending and `events` holds no message."""

    job: JobDefinition | None = None


@definition
class EndEvent(ThrowEvent):
    pass


@definition
class Activity(Node):
    loop: MultiInstance | StandardLoop | None = None
    boundary_ids: tuple[str, ...] = ()
    compensation_id: str | None = None  # The activity that its compensation boundary event is associated with.
    for_compensation: bool = False
    start_quantity: int = 1
    completion_quantity: int = 1


@definition
class Task(Activity):
    """A plain or manual task: nothing to do."""


@definition
class JobTask(Activity):
    """Any task that a worker performs: service, send, business rule, or a script in another language."""

    job: JobDefinition


@definition
class SendTask(Activity):
    """A send task whose message the engine sends itself."""

    message: Message


@definition
class ReceiveTask(Activity):
    message: Message
    instantiates: bool = False


@definition
class ScriptTask(Activity):
    expression: Expression
    result_variable: str | None = None
    required: bool = False  # As for an `Assignment`.


@definition
class DecisionTask(Activity):
    """Evaluates a deployed decision."""

    decision_id: Expression
    job: JobDefinition  # The engine opens no job here, but an older store may still have one open.
    version: int | None = None
    same_deployment: bool = False
    result_variable: str | None = None
    result_shape: ResultShape | None = None
    computed_version: Expression | None = None
    lists_hits: bool = False  # A table whose policy allows several hits gives its rows, whatever the shape.


@definition
class UserTask(Activity):
    assignee: Expression | None = None
    candidate_users: Expression | None = None  # A list, or text with commas.
    candidate_groups: Expression | None = None
    due: Expression | None = None  # A date and time, or a duration from now.
    form_key: Expression | None = None
    form: Form | None = None
    form_reference: FormReference | None = None
    priority: Expression | None = None
    documentation: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@definition
class CallActivity(Activity):
    """`outputs` read the called process's variables when it has ended."""

    process_id: Expression
    version: int | None = None
    version_tag: str | None = None
    computed_version: Expression | None = None
    computed_version_tag: Expression | None = None
    same_deployment: bool = False  # The version that came in the caller's file, where there is one.
    business_key: Expression | None = None
    inherits_business_key: bool = False
    passed: tuple[Assignment, ...] = ()  # Variables that only the called process gets.
    passes_locals: bool = True  # It gets what `inputs` make, and an iteration's own variables.
    passes_all: bool = True  # It also gets every other variable that the caller sees.
    returns_all: bool = True  # Without `outputs`, all its variables are the result.


@definition
class Contents:
    """What lies directly in a process or sub-process."""

    node_ids: tuple[str, ...] = ()
    start_ids: tuple[str, ...] = ()  # Where tracks begin when it is entered plainly, without an event.
    event_sub_process_ids: tuple[str, ...] = ()


@definition
class SubProcess(Activity):
    """Its own data objects are among `inputs`, so that they are local to it."""

    contents: Contents


@definition
class EventSubProcess(SubProcess):
    """`contents.start_ids` are its start events, which hold the triggers."""


@definition
class Transaction(SubProcess):
    pass


@definition
class AdHocSubProcess(SubProcess):
    """Runs those of `contents.start_ids` that `active_elements` lists, or else all of them."""

    active_elements: Expression | None = None
    sequential: bool = False
    completion_condition: Expression | None = None
    cancels_remaining: bool = True


@definition
class ExclusiveGateway(Node):
    pass


@definition
class ParallelGateway(Node):
    pass


@definition
class InclusiveGateway(Node):
    pass


@definition
class ComplexGateway(Node):
    activation_condition: Expression | None = None


@definition
class EventGateway(Node):
    """Its outgoing flows lead to catch events and receive tasks, the arms."""

    instantiates: bool = False
    needs_all: bool = False  # An instantiating parallel gateway: the first arm starts, and the others then wait.


# Processes


@definition
class Process:
    id: str
    name: str | None = None
    line: int = 0
    executable: bool = True
    version_tag: str | None = None
    contents: Contents
    nodes: Mapping[str, Node]  # At every depth, in document order.
    defaults: tuple[Assignment, ...] = ()  # Initial values of data objects, for variables that the start did not give.
    message_keys: Mapping[str, MessageKeys] = field(default_factory=dict)  # By message name.
    data_keys: tuple[KeyRule, ...] = ()  # Conversation keys that an instance learns from its own variables.
    # The nodes at which an event starts an instance: start events with a message, signal or timer, instantiating
    # receive tasks, and the arms of instantiating gateways.
    entry_ids: tuple[str, ...] = ()
    searchable: tuple[str, ...] = ()  # The variables, or dotted paths into them, by which instances can be found.
    listeners: Mapping[str, str] = field(default_factory=dict)  # As of a node.
    initiator: str | None = None  # The variable that gets the name of whoever starts it.


def events_of(node: Node) -> tuple[EventDefinition, ...]:
    """What a node catches or throws."""
    if isinstance(node, ReceiveTask | SendTask):
        return (node.message,)
    return node.events if isinstance(node, Event) else ()


def is_canvas(process: Process) -> bool:
    return (process.version_tag or "").startswith(CANVAS_TAG)


def fans_out(node: Node) -> bool:
    """Whether a node's iterations run side by side."""
    return isinstance(node, Activity) and isinstance(node.loop, MultiInstance) and not node.loop.sequential


def isolates_iterations(node: Node) -> bool:
    loop = node.loop if isinstance(node, Activity) else None
    return isinstance(loop, MultiInstance) and not (loop.sequential or loop.shares_variables)


def job_types_of(process: Process) -> frozenset[str]:
    """Those that are not computed."""
    jobs = (each.job for each in process.nodes.values() if isinstance(each, JobTask | ThrowEvent))
    return frozenset(job.type.literal for job in jobs if job and job.type.literal)


def is_plain_scope(node: Node) -> bool:
    """One that runs once, and so can be entered or left in the middle."""
    return type(node) in (SubProcess, Transaction) and isinstance(node, SubProcess) and node.loop is None


def scopes_around(process: Process, node: Node) -> list[str]:
    """The ids of its sub-processes, the outermost first."""
    around: list[str] = []
    while node.scope_id:
        around.insert(0, node.scope_id)
        node = process.nodes[node.scope_id]
    return around
