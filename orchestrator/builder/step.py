"""A step, and the handlers for what happens while it runs."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from orchestrator.bpmn.definitions import JOB_FAILED
from orchestrator.builder import arguments, triggers
from orchestrator.builder.arguments import Span, feel, optional, text
from orchestrator.builder.draft import Draft
from orchestrator.builder.labels import plain, title
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import (
    Body,
    Condition,
    Error,
    Escalation,
    EventHandler,
    Node,
    Result,
    Signal,
    Timer,
    Trigger,
)
from orchestrator.builder.triggers import When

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
        return self._handle("timeout", f"After {plain(span)}", Timer("timeDuration", span), interrupts=True, id=id)

    def deadline(self, date: When | None = None, *, cron: str | None = None, id: str | None = None) -> Block:
        """Interrupt at a date, or at the next time that `cron` matches."""
        timer, label = triggers.once(date, cron)
        return self._handle("deadline", f"At {label}", timer, interrupts=True, id=id)

    def every(
        self, interval: Span | None = None, *, times: int | None = None, cron: str | None = None, id: str | None = None
    ) -> Block:
        """Run the block after each interval, at most `times` times, or whenever `cron` matches. It never interrupts."""
        timer, label = triggers.repeating(interval, times, cron)
        return self._handle("reminder", label, timer, interrupts=False, id=id)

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
        trigger, result = triggers.message(message, key, payload_key), arguments.result(outputs, into)
        return self._handle(trigger.name, title(trigger.name), trigger, result, interrupts=interrupt, id=id)

    def on_signal(
        self,
        signal: str,
        *,
        interrupt: bool = True,
        outputs: Mappings = None,
        into: str | None = None,
        id: str | None = None,
    ) -> Block:
        """Handle a signal."""
        signal, result = text(signal, "The signal"), arguments.result(outputs, into)
        return self._handle(signal, title(signal), Signal(signal), result, interrupts=interrupt, id=id)

    def on_condition(self, condition: str, *, interrupt: bool = True, id: str | None = None) -> Block:
        """Handle a condition on the variables becoming true."""
        trigger = Condition(feel(condition, "The condition"))
        return self._handle("condition", trigger.text.removeprefix("="), trigger, interrupts=interrupt, id=id)

    def on_escalation(
        self,
        code: str | None = None,
        *,
        interrupt: bool = False,
        outputs: Mappings = None,
        into: str | None = None,
        id: str | None = None,
    ) -> Block:
        """Handle an `escalate` from anywhere inside, with this code or with any."""
        if self._node.body is None and self._node.kind != "callActivity":
            caller().refuse(
                "Nothing escalates in this step. Call on_escalation() on a block, loop, call or the process."
            )
        code, result = optional(code, "The code"), arguments.result(outputs, into)
        words = code or "escalation"
        return self._handle(words, title(words), Escalation(code), result, interrupts=interrupt, id=id)

    def on_error(
        self, code: str | None = None, *, outputs: Mappings = None, into: str | None = None, id: str | None = None
    ) -> Block:
        """Handle a `BpmnError` or `throw` with this code, or with any."""
        code, result = optional(code, "The code"), arguments.result(outputs, into)
        return self._handle(code or "error", title(code or "error"), Error(code), result, interrupts=True, id=id)

    def on_failure(self, *, into: str | None = None, id: str | None = None) -> Block:
        """Handle a job, here or anywhere inside, that has used up its attempts and would otherwise become an incident.

        The variable `into` gets its `job` type, its `element_id` and the last attempt's `message`.
        """
        if self._node.kind in ("receiveTask", "sendTask", "userTask", "businessRuleTask"):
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
