"""The builder's public classes. Each call checks its arguments and adds one statement to the draft."""

import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager

from orchestrator.bpmn.definitions import JOB_FAILED
from orchestrator.builder import arguments
from orchestrator.builder.arguments import Span, Task, feel, mappings, optional, text
from orchestrator.builder.draft import Draft
from orchestrator.builder.markup import REQUIRED
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import (
    Body,
    Choice,
    Compensate,
    ConversationKey,
    Error,
    EventHandler,
    Loop,
    Message,
    Node,
    Parallel,
    Result,
    Terminate,
    Timer,
    Trigger,
    While,
)
from orchestrator.builder.writing import write

Block = AbstractContextManager[None]
Mappings = Mapping[str, str] | None


class Step:
    """A job, wait, call or block. It can have handlers for what happens while it runs, such as a timeout.

    Each method begins the `with` block of one handler. A handler that interrupts works like `except`: the step is
    cancelled, the handler runs, and the process goes on after the step. Any other handler runs in parallel with the
    step. Later steps do not wait for it, but the instance stays active until it is done.
    """

    def __init__(self, draft: Draft, node: Node) -> None:
        self._draft = draft
        self._node = node

    @property
    def id(self) -> str:
        """Its id in the model, which waiters, incidents and the history give as `element_id`."""
        return self._node.id

    def timeout(self, duration: Span, *, id: str | None = None) -> Block:
        """Interrupt once this much time has passed."""
        span = arguments.duration(duration)
        return self._handle("timeout", f"After {_plain(span)}", Timer("timeDuration", span), interrupts=True, id=id)

    def every(self, interval: Span, *, times: int | None = None, id: str | None = None) -> Block:
        """Run the block after each interval, at most `times` times, without interrupting."""
        span, repeats = arguments.duration(interval), f"R{arguments.count(times, 'times') or ''}/"
        cycle = f'="{repeats}" + string({span[1:]})' if span.startswith("=") else repeats + span
        name = f"Every {_plain(span).removeprefix('1 ')}"
        return self._handle("reminder", name, Timer("timeCycle", cycle), interrupts=False, id=id)

    def on_message(
        self,
        message: str,
        *,
        key: str | None = None,
        payload_key: str | None = None,
        interrupt: bool = True,
        outputs: Mappings = None,
        into: str | None = None,
        id: str | None = None,
    ) -> Block:
        """Handle a message. The keys, `outputs` and `into` are those of `Process.receive`."""
        trigger, result = _message(message, key, payload_key), arguments.result(outputs, into)
        return self._handle(trigger.name, _title(trigger.name), trigger, result, interrupts=interrupt, id=id)

    def on_error(
        self, code: str | None = None, *, outputs: Mappings = None, into: str | None = None, id: str | None = None
    ) -> Block:
        """Handle a `BpmnError` or `throw` with this code, or with any."""
        code, result = optional(code, "The code"), arguments.result(outputs, into)
        return self._handle(code or "error", _title(code or "error"), Error(code), result, interrupts=True, id=id)

    def on_failure(self, *, into: str | None = None, id: str | None = None) -> Block:
        """Handle a job, here or anywhere inside, that has used up its attempts and would otherwise become an incident.

        The variable `into` gets its `job` type, its `element_id` and the last attempt's `message`.
        """
        if self._node.kind in ("receiveTask", "userTask", "businessRuleTask"):
            caller().refuse("This step runs no job. Call on_failure() on a job, block, loop, call or the process.")
        return self._handle("failed", "Failed", Error(JOB_FAILED), arguments.result(None, into), interrupts=True, id=id)

    def _handle(
        self, words: str, name: str, trigger: Trigger, result: Result | None = None, *, interrupts: bool, id: str | None
    ) -> Block:
        draft, guards_all = self._draft, self._node is self._draft.root
        if guards_all and not draft.is_at_top:
            caller().refuse("This handler guards the whole process. Write it at the top level, or call it on a step.")
        event_id = draft.new_id(words if guards_all else f"{self.id} {words}", id)
        event = Node(kind="startEvent" if guards_all else "boundaryEvent", id=event_id, name=name, trigger=trigger)
        event.result = result or Result()
        handler = EventHandler(event, interrupts, Body())
        self._node.handlers.append(handler)
        return draft.writing(handler.body, None)


class Process(Step):
    """A process, written from top to bottom. As a `Step` it can have handlers, which apply to the whole instance.

    Conditions, collections, keys and mappings are FEEL. Any other text is literal, unless it begins with `=`.
    """

    def __init__(self, id: str, *, name: str | None = None) -> None:
        id = arguments.element_id(id, "A process's id")
        draft = Draft(id, optional(name, "name") or _title(id))
        super().__init__(draft, draft.root)

    def to_bpmn(self) -> bytes:
        """The model with its layout, for `deploy` or for a file.

        What `check` finds is reported at the line that caused it: errors as `ModelError`, the rest as warnings.
        """
        return write(self._draft)

    def conversation_key(self, variable: str, *, payload: str | Mapping[str, str] | None = None) -> None:
        """Take only messages whose payload has this variable's value.

        `payload` says where, for all messages or by message name. The default is the variable's own path.
        """
        own = feel(variable, "The variable")
        paths = mappings(payload, "payload") if isinstance(payload, Mapping) else feel(payload or own, "payload")
        self._draft.keys.append(ConversationKey(own, paths, caller()))

    # Steps

    def job(
        self,
        task: str | Task,
        *,
        undo: str | Task | None = None,
        attempts: int | None = None,
        inputs: Mappings = None,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Run a Celery task. `undo` is the task that `compensate` runs for it."""
        node = self._job(arguments.job_type(task, "The task"), arguments.count(attempts, "attempts"), name, id)
        return self._step(node, inputs, outputs, into, undo)

    def receive(
        self,
        message: str,
        *,
        key: str | None = None,
        payload_key: str | None = None,
        undo: str | Task | None = None,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Wait for a message. With `key`, only for one sent with that key, or which has it at `payload_key`.

        Each field of the payload becomes a variable, unless `outputs` picks some or `into` names one for the whole.
        """
        trigger = _message(message, key, payload_key)
        node = self._named("receiveTask", trigger.name, name, id)
        node.trigger = trigger
        return self._step(node, None, outputs, into, undo)

    def user_task(
        self,
        name: str,
        *,
        assignee: str | None = None,
        candidate_groups: str | Iterable[str] = (),
        undo: str | Task | None = None,
        outputs: Mappings = None,
        into: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Wait until a person completes a task."""
        node = self._named("userTask", text(name, "The name"), name, id)
        groups = arguments.listed(candidate_groups, "A group")
        if assignee is not None or groups:
            assignment = {"assignee": optional(assignee, "assignee"), "candidateGroups": groups}
            node.extensions["assignmentDefinition"] = assignment
        return self._step(node, None, outputs, into, undo)

    def decide(self, decision_id: str, *, into: str, name: str | None = None, id: str | None = None) -> Step:
        """Evaluate a deployed DMN decision, and keep its result in a variable."""
        node = self._named("businessRuleTask", decision_id := text(decision_id, "The decision's id"), name, id)
        node.extensions["calledDecision"] = {"decisionId": decision_id, "resultVariable": arguments.variable(into)}
        return self._step(node)

    def call(
        self,
        process_id: str,
        *,
        undo: str | Task | None = None,
        inputs: Mappings = None,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Run another deployed process, and wait for its end."""
        node = self._named("callActivity", process_id := text(process_id, "The process's id"), name, id)
        node.extensions["calledElement"] = {"processId": process_id}
        return self._step(node, inputs, outputs, into, undo)

    def assign(self, variable: str, expression: str, *, id: str | None = None) -> None:
        """Set a variable, or one field of it with a path such as `order.status`."""
        node = self._named("scriptTask", f"set {text(variable, 'The variable')}", None, id)
        value = arguments.source(expression, "The value", variable)
        required = "true" if value.required else None
        if "." in variable:  # Only an output mapping can have a path as its target.
            node.result, variable = Result({variable: "=value"}), "value"
        node.extensions["script"] = {"expression": value.text, "resultVariable": variable, REQUIRED: required}
        self._draft.add(node)

    def sleep(self, duration: Span, *, id: str | None = None) -> None:
        """Wait for some time."""
        span = arguments.duration(duration)
        self._event("intermediateCatchEvent", "sleep", f"Wait {_plain(span)}", Timer("timeDuration", span), id)

    def compensate(self, *, id: str | None = None) -> None:
        """Undo the steps that have run in this process, block or iteration, the latest first."""
        self._event("intermediateThrowEvent", "compensate", "Undo", Compensate(), id)

    def throw(self, code: str, *, id: str | None = None) -> None:
        """Raise an error, which the nearest enclosing `on_error` catches."""
        code = text(code, "The code")
        self._event("endEvent", f"throw {code}", _title(code), Error(code), id)

    def end(self, name: str | None = None, *, instance: bool = False, id: str | None = None) -> None:
        """End the instance. In a block or iteration, where `leave` might be meant, pass `instance=True`."""
        name = optional(name, "The name")
        self._event("endEvent", name or "stop", name, Terminate("instance" if instance else "unspecified"), id)

    def leave(self, name: str | None = None, *, id: str | None = None) -> None:
        """Leave the innermost block, iteration or process-level handler, and cancel what else runs in it."""
        name = optional(name, "The name")
        self._event("endEvent", name or "leave", name, Terminate("scope"), id)

    # Blocks

    def if_(self, condition: str) -> Block:
        """Run the block if the condition holds."""
        choice = self._draft.add(Choice(arms=[(feel(condition, "The condition"), Body())]))
        return self._draft.writing(choice.arms[0][1], None)

    def elif_(self, condition: str) -> Block:
        """Run the block if the condition holds, and none before it did."""
        return self._arm("elif_", feel(condition, "The condition"))

    def else_(self) -> Block:
        """Run the block if no condition before it held."""
        return self._arm("else_", None)

    def while_(self, condition: str) -> Block:
        """Repeat the block as long as the condition holds."""
        loop = self._draft.add(While(condition=feel(condition, "The condition"), body=Body()))
        return self._draft.writing(loop.body, None)

    def parallel(self) -> Block:
        """Begin all steps and `branch` blocks in the block at once, and go on when all are done."""
        return self._draft.writing(self._draft.add(Parallel(body=Body())).body, None)

    def branch(self) -> Block:
        """Steps that run in order, as one branch of `parallel`."""
        return self._draft.writing(self._draft.add(Body()), None)

    def for_each(
        self,
        item: str,
        collection: str,
        *,
        sequential: bool = False,
        collect: str | None = None,
        into: str | None = None,
        until: str | None = None,
        id: str | None = None,
    ) -> AbstractContextManager[Step]:
        """Run the block for every item of a list, all at once unless `sequential`.

        Each iteration's value of `collect` goes `into` a list. The rest are cancelled once `until` holds.
        """
        if (collect is None) != (into is None):
            caller().refuse('collect and into go together, as in collect="label", into="labels".')
        variables = {
            "inputElement": text(item, "The item"),
            "inputCollection": feel(collection, "The collection"),
            "outputElement": None if collect is None else feel(collect, "collect"),
            "outputCollection": None if into is None else arguments.variable(into),
        }
        node = self._named("subProcess", f"each {item}", None, id)
        node.loop = Loop(sequential, None if until is None else feel(until, "until"), variables)
        return self._scope(node)

    def block(self, name: str, *, id: str | None = None) -> AbstractContextManager[Step]:
        """Group several steps into one, so that a handler applies to all of them."""
        return self._scope(self._named("subProcess", text(name, "The name"), name, id))

    def _named(self, kind: str, words: str, name: str | None, id: str | None) -> Node:
        return Node(kind=kind, id=self._draft.new_id(words, id), name=optional(name, "name") or _title(words))

    def _job(self, job_type: str, attempts: str | None, name: str | None, id: str | None = None) -> Node:
        node = self._named("serviceTask", job_type.rpartition(".")[2] or job_type, name, id)
        node.extensions["taskDefinition"] = {"type": job_type, "retries": attempts}
        return node

    def _step(
        self,
        node: Node,
        inputs: Mappings = None,
        outputs: Mappings = None,
        into: str | None = None,
        undo: str | Task | None = None,
    ) -> Step:
        node.inputs, node.result = arguments.inputs(inputs), arguments.result(outputs, into)
        if undo is not None:
            node.undo = self._job(arguments.job_type(undo, "undo"), None, None)
        return Step(self._draft, self._draft.add(node))

    def _event(self, kind: str, words: str, name: str | None, trigger: Trigger, id: str | None) -> None:
        self._draft.add(Node(kind=kind, id=self._draft.new_id(words, id), name=name, trigger=trigger))

    def _scope(self, node: Node) -> AbstractContextManager[Step]:
        node.body = Body()
        return self._draft.writing(node.body, self._step(node))

    def _arm(self, method: str, condition: str | None) -> Block:
        choice = self._draft.last
        if not isinstance(choice, Choice) or choice.arms[-1][0] is None:
            caller().refuse(f"{method}() must come right after the block of an if_() or elif_().")
        choice.arms.append((condition, Body()))
        return self._draft.writing(choice.arms[-1][1], None)


def _message(name: str, key: str | None, payload_key: str | None) -> Message:
    if key is None and payload_key is not None:
        caller().refuse('payload_key needs a key to be compared with, as in key="item.sku", payload_key="sku".')
    own = None if key is None else feel(key, "key")
    return Message(text(name, "The message"), own, None if payload_key is None else feel(payload_key, "payload_key"))


def _title(words: str) -> str:
    spaced = " ".join(re.split(r"[_.\s-]+", words.lower() if words.isupper() else words)).strip() or words
    return spaced[0].upper() + spaced[1:]


def _plain(span: str) -> str:
    """A duration as it is written in a label."""
    units = {
        "P": {"Y": "year", "M": "month", "W": "week", "D": "day"},
        "PT": {"H": "hour", "M": "minute", "S": "second"},
    }
    match = re.fullmatch(r"(PT?)(\d+)([A-Z])", span)
    if match and (unit := units[match[1]].get(match[3])):
        return f"{match[2]} {unit}{'' if match[2] == '1' else 's'}"
    return span.removeprefix("=")
