"""The calls of `Process` that start it, wait for an event or throw one."""

from orchestrator.builder import arguments, triggers
from orchestrator.builder.arguments import Span, feel, optional, text
from orchestrator.builder.labels import plain, title
from orchestrator.builder.markup import ONLY_INPUTS, REQUIRED
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import (
    Compensate,
    Condition,
    Error,
    Escalation,
    Node,
    SentMessage,
    Signal,
    Terminate,
    Timer,
    Trigger,
)
from orchestrator.builder.step import Mappings, Step
from orchestrator.builder.triggers import When

_CATCH, _THROW = "intermediateCatchEvent", "intermediateThrowEvent"


class Events(Step):
    # Starts

    def start_on_message(
        self, message: str, *, outputs: Mappings = None, into: str | None = None, id: str | None = None
    ) -> None:
        """Start an instance for each such message that no waiting instance accepts. One runs at a time for each key."""
        trigger = triggers.message(message)
        self._start(trigger.name, title(trigger.name), trigger, id).result = arguments.result(outputs, into)

    def start_on_signal(
        self, signal: str, *, outputs: Mappings = None, into: str | None = None, id: str | None = None
    ) -> None:
        """Start an instance for each such signal."""
        signal = text(signal, "The signal")
        self._start(signal, title(signal), Signal(signal), id).result = arguments.result(outputs, into)

    def start_every(
        self, interval: Span | None = None, *, times: int | None = None, cron: str | None = None, id: str | None = None
    ) -> None:
        """Start an instance after each interval, at most `times` times, or whenever `cron` matches."""
        timer, label = triggers.repeating(interval, times, cron)
        self._start("schedule", label, timer, id)

    def start_at(self, date: When, *, id: str | None = None) -> None:
        """Start one instance at a date."""
        timer, label = triggers.once(date, None)
        self._start("date", f"At {label}", timer, id)

    def start_on_request(self, *, id: str | None = None) -> None:
        """Let `Client.start` and `call` start it too. A process without other starts has this one anyway."""
        self._start("", None, None, id)

    # Waits

    def sleep(self, duration: Span, *, id: str | None = None) -> None:
        """Wait for some time."""
        span = arguments.duration(duration)
        self._event(_CATCH, "sleep", f"Wait {plain(span)}", Timer("timeDuration", span), id)

    def sleep_until(self, date: When | None = None, *, cron: str | None = None, id: str | None = None) -> None:
        """Wait until a date, or until the next time that `cron` matches. A date in the past does not wait."""
        timer, label = triggers.once(date, cron)
        self._event(_CATCH, "sleep until", f"Wait until {label}", timer, id)

    def wait_until(self, condition: str, *, id: str | None = None) -> None:
        """Wait until a condition on the variables holds."""
        trigger = Condition(feel(condition, "The condition"))
        self._event(_CATCH, "wait until", f"Wait until {trigger.text.removeprefix('=')}", trigger, id)

    def receive_signal(
        self,
        signal: str,
        *,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> None:
        """Wait for the next such signal."""
        signal, result = text(signal, "The signal"), arguments.result(outputs, into)
        self._event(_CATCH, signal, optional(name, "name") or title(signal), Signal(signal), id).result = result

    # Throws

    def send(
        self,
        message: str,
        payload: Mappings = None,
        *,
        key: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> None:
        """Send a message to another instance or track, and go on. `payload` maps its fields to expressions."""
        words = f"send {(message := text(message, 'The message'))}"
        own = None if key is None else feel(key, "key")
        node = self._event("sendTask", words, optional(name, "name") or title(words), SentMessage(message), id, payload)
        node.attributes[ONLY_INPUTS] = "true"
        if own:
            node.extensions["publishMessage"] = {"correlationKey": own, REQUIRED: "true"}

    def signal(self, signal: str, payload: Mappings = None, *, name: str | None = None, id: str | None = None) -> None:
        """Send a signal to all who wait for it, and go on."""
        words = f"signal {(signal := text(signal, 'The signal'))}"
        self._event(_THROW, words, optional(name, "name") or title(words), Signal(signal), id, payload)

    def escalate(self, code: str, payload: Mappings = None, *, id: str | None = None) -> None:
        """Tell the nearest enclosing `on_escalation`, if there is one, and go on."""
        code = text(code, "The code")
        self._event(_THROW, f"escalate {code}", title(code), Escalation(code), id, payload)

    def throw(self, code: str, payload: Mappings = None, *, id: str | None = None) -> None:
        """Raise an error, which the nearest enclosing `on_error` catches."""
        code = text(code, "The code")
        self._event("endEvent", f"throw {code}", title(code), Error(code), id, payload)

    def compensate(self, *, id: str | None = None) -> None:
        """Undo the steps that have run in this process, block or iteration, the latest first."""
        self._event(_THROW, "compensate", "Undo", Compensate(), id)

    def end(self, name: str | None = None, *, instance: bool = False, id: str | None = None) -> None:
        """End the instance. In a block or iteration, where `leave` might be meant, pass `instance=True`."""
        name = optional(name, "The name")
        self._event("endEvent", name or "stop", name, Terminate("instance" if instance else "unspecified"), id)

    def leave(self, name: str | None = None, *, id: str | None = None) -> None:
        """Leave the innermost block, iteration or process-level handler, and cancel what else runs in it."""
        name = optional(name, "The name")
        self._event("endEvent", name or "leave", name, Terminate("scope"), id)

    def _event(
        self, kind: str, words: str, name: str | None, trigger: Trigger, id: str | None, payload: Mappings = None
    ) -> Node:
        inputs = arguments.inputs(payload, "payload")
        return self._draft.add(
            Node(kind=kind, id=self._draft.new_id(words, id), name=name, trigger=trigger, inputs=inputs)
        )

    def _start(self, words: str, name: str | None, trigger: Trigger | None, id: str | None) -> Node:
        draft = self._draft
        if draft.body.statements or not draft.is_at_top:
            caller().refuse("A start comes before the first step, at the top level. Move it there.")
        if any(each.trigger == trigger for each in draft.starts):
            caller().refuse("The process has this start already. Remove one of the two.")
        draft.starts.append(Node(kind="startEvent", id=draft.new_id(f"start {words}", id), name=name, trigger=trigger))
        return draft.starts[-1]
