"""Event definitions: what an event catches or throws. Each kind is one function and one line in a table."""

import re
from collections.abc import Callable

from orchestrator.bpmn.definitions import (
    Cancel,
    Compensation,
    Condition,
    Error,
    Escalation,
    EventDefinition,
    Link,
    Signal,
    Terminate,
)
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, formal, name_or_expression, text_or_expression
from orchestrator.bpmn.reading.layout import ACTIVITIES, Layout, trigger_of
from orchestrator.bpmn.reading.messages import caught_message, thrown_message
from orchestrator.bpmn.reading.tags import ORCH, Tag
from orchestrator.bpmn.reading.timers import timer
from orchestrator.expressions import Expression

_ANY_EXCEPTION = ("java.lang.Throwable", "java.lang.Exception", "java.lang.RuntimeException")


def caught(definition: Tag, layout: Layout) -> EventDefinition:
    return _CATCHES[trigger_of(definition)](definition, layout)


def thrown(definition: Tag, layout: Layout) -> EventDefinition:
    return _THROWS[trigger_of(definition)](definition, layout)


def _message(definition: Tag, layout: Layout) -> EventDefinition:
    node = definition.at(definition.owner)
    return caught_message(definition, starts_process=node.kind == "startEvent" and not layout.parent(node))


def _signal(definition: Tag, layout: Layout) -> Signal:
    if not definition.get("signalRef"):
        definition.error("it names no signal. Choose one for it.")
    signal = definition.follow(definition.get("signalRef"), "signal")
    if not signal:
        return Signal(name=NULL)
    return Signal(name=name_or_expression(signal, "the name of its signal", signal.get("name") or signal.id))


def _condition(definition: Tag, layout: Layout) -> Condition:
    condition = formal(definition.child("condition"), "its condition")
    if not condition:
        definition.error("it has no condition. Write one, such as =total > 100.")
    zeebe = definition.zeebe("conditionalFilter")
    names = (zeebe.get("variableNames") if zeebe else "") or definition.classic("variableName")
    event = definition.at(definition.owner)
    repeats = not (event.flag("cancelActivity", default=True) and event.flag("isInterrupting", default=True))
    if repeats and definition.source.is_classic:
        definition.warn("it fires when its condition turns true, and not at each change while that stays true.")
    return Condition(expression=condition or NULL, watched=tuple(filter(None, map(str.strip, names.split(",")))))


def _code(definition: Tag, kind: str, *, throws: bool) -> Expression | None:
    """Without a code a catch takes everything, and a throw goes by the id of what it throws."""
    reference = definition.get(f"{kind}Ref")
    if kind == "error" and reference and definition.source.is_classic and not definition.find(reference, [kind]):
        definition.warn(f"the file has no error {quoted(reference)}, so that is taken as the code. Declare the error.")
        code = reference
    elif declared := definition.follow(reference, kind):
        code = declared.get(f"{kind}Code") or (declared.id if throws else "")
    else:
        code = ""
    return name_or_expression(definition, f"its {kind} code", code) if code else None


def _error_catch(definition: Tag, layout: Layout) -> Error:
    code = _code(definition, "error", throws=False)
    _message_of(definition)  # It is for throws, which may share the error.
    return Error(
        code=code,
        exception=exception_named(code.literal) if code and code.literal and definition.source.is_classic else None,
        code_variable=definition.classic("errorCodeVariable") or definition.classic("errorVariableName") or None,
        message_variable=definition.classic("errorMessageVariable") or None,
    )


def exception_named(java_class: str) -> str:
    """The name of the Python class that stands for it."""
    return "Exception" if java_class in _ANY_EXCEPTION else re.split(r"[.$]", java_class)[-1]


def _error_throw(definition: Tag, layout: Layout) -> Error:
    message = text_or_expression(definition, "its error message", _message_of(definition))
    return Error(code=_code(definition, "error", throws=True), message=message)


def _message_of(definition: Tag) -> str:
    declared = definition.find(definition.get("errorRef"), ["error"])
    return declared.classic("errorMessage") if declared else ""


def _escalation_catch(definition: Tag, layout: Layout) -> Escalation:
    return Escalation(
        code=_code(definition, "escalation", throws=False),
        code_variable=definition.classic("escalationCodeVariable") or None,
    )


def _compensation_throw(definition: Tag, layout: Layout) -> Compensation:
    reference = definition.get("activityRef")
    activity = layout.node(reference)
    if reference and (not activity or activity.kind not in ACTIVITIES):
        definition.error(f"it undoes {quoted(reference)}, which is no activity of this process. Correct activityRef.")
    if not definition.flag("waitForCompletion", default=True):
        definition.warn("it waits for its handlers although waitForCompletion is false. Throw it on a parallel branch.")
    return Compensation(
        activity_id=activity.id if activity else None,
        include_interrupted=definition.flag(f"{{{ORCH}}}includeInterrupted"),
    )


_Reader = Callable[[Tag, Layout], EventDefinition]

_CATCHES: dict[str, _Reader] = {
    "message": _message,
    "signal": _signal,
    "timer": lambda definition, _: timer(definition),
    "conditional": _condition,
    "error": _error_catch,
    "escalation": _escalation_catch,
    "compensate": lambda *_: Compensation(),
    "cancel": lambda *_: Cancel(),
    "link": lambda *_: Link(),
}
_THROWS: dict[str, _Reader] = {
    "message": lambda definition, _: thrown_message(definition),
    "signal": _signal,
    "error": _error_throw,
    "escalation": lambda definition, _: Escalation(code=_code(definition, "escalation", throws=True)),
    "compensate": _compensation_throw,
    "cancel": lambda *_: Cancel(),
    "terminate": lambda definition, _: Terminate(ends_instance=definition.flag(f"{{{ORCH}}}endsInstance")),
    "link": lambda definition, layout: Link(target_id=layout.link_targets.get(definition.at(definition.owner).id)),
}
