"""Jobs: which Celery task does the work of an element, how often it is tried, and with which headers."""

import re
from collections.abc import Mapping

from orchestrator.bpmn.definitions import RESERVED_PREFIXES, JobDefinition, SignatureCall
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import (
    expression,
    is_marked,
    name_or_expression,
    text_or_expression,
    unwrapped,
    without_java,
)
from orchestrator.bpmn.reading.mappings import variable_name, whole_result_variable
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, ORCH, ZEEBE, Tag
from orchestrator.bpmn.reading.triggers import exception_named
from orchestrator.bpmn.retry_cycles import RetryCycle
from orchestrator.expressions import Expression, constant

_CONNECTOR_PREFIX = "io.camunda:"
_EXTERNAL_TYPES = ("", "external", "external-worker", "dmn")


def names_worker(*tags: Tag) -> bool:
    """Whether an element says who performs it. An operation alone does not."""
    return any(_own_type(tag) or _built_in(tag) for tag in tags)


def job_of(tag: Tag, definition: Tag | None = None, headers: Mapping[str, str] | None = None) -> JobDefinition:
    """The job of a task, or of a throw event, for which the classic dialect describes it on the event `definition`."""
    tags = [tag, definition] if definition else [tag]
    declared = next(filter(None, map(_own_type, tags)), "")
    named = job_type(tag, declared or _operation(tags) or tag.id)
    literal = named.literal or ""
    built_in = next(filter(None, map(_built_in, tags)), "a connector" if literal.startswith(_CONNECTOR_PREFIX) else "")
    if built_in:
        tag.warn(
            f"it uses {built_in}, which is not executed. It is a job: write a Celery task named {quoted(literal)}."
        )
    return JobDefinition(
        type=named,
        attempts=attempts_in(tag, zeebe.get("retries") if (zeebe := tag.zeebe("taskDefinition")) else ""),
        retry_cycle=retry_cycle_of(tag),
        exception_codes=_exception_codes(tag),
        headers={**(headers or {}), **headers_of(tag)},
        result_variable=whole_result_variable(tag) or next(filter(None, map(result_variable_of, tags)), None),
        signature=_signature(tag),
    )


def job_type(tag: Tag, text: str) -> Expression:
    named = name_or_expression(tag, "its job type", text)
    if (named.literal or "").startswith(RESERVED_PREFIXES):
        tag.error(f"the job type {quoted(text)} is reserved for Celery and the engine. Choose another prefix.")
    return named


def _signature(tag: Tag) -> SignatureCall | None:
    for each in tag.extensions([ORCH], "signature"):
        call, previous, failure = (
            variable_name(tag, f"its {name} variable", each.get(name)) for name in ("call", "previous", "failure")
        )
        if not call:
            tag.error("its signature names no call variable. Name the one that has its arguments.")
        return SignatureCall(call=call or "", previous=previous, failure=failure)
    return None


def headers_of(tag: Tag) -> dict[str, str]:
    holders = tag.extensions([ZEEBE], "taskHeaders")
    pairs = [
        (header.get("key"), header.raw("value")) for holder in holders for header in holder.parts([ZEEBE], "header")
    ]
    return {key: value for key, value in pairs if key}


def result_variable_of(tag: Tag) -> str | None:
    name = tag.classic("resultVariable") or tag.classic("resultVariableName")
    return variable_name(tag, "its result variable", name)


def _own_type(tag: Tag) -> str:
    definition = tag.zeebe("taskDefinition")
    if definition and definition.get("type"):
        return definition.get("type")
    return tag.classic("topic") or declared_type(tag.classic("delegateExpression"), tag.classic("class"))


def declared_type(delegate: str, java_class: str) -> str:
    # ${chargeCard} names a bean, not a variable, so the name itself is the type.
    return (unwrapped(delegate) if re.fullmatch(r"[\w.$-]+", unwrapped(delegate)) else delegate) or java_class


def _built_in(tag: Tag) -> str:
    """What another engine would run by itself here, in words."""
    if connectors := tag.extensions(CLASSIC_PREFIXES, "connector"):
        connectors[0].pass_over()
        return "a connector"
    if (kind := tag.classic("type")).lower() not in _EXTERNAL_TYPES:
        return f"the built-in task type {quoted(kind)}"
    if (call := tag.classic("expression")) and (tag.kind == "messageEventDefinition" or not without_java(tag, call)):
        return f"the expression {quoted(call)}"
    return ""


def _operation(tags: list[Tag]) -> str:
    for tag in tags:
        if operation := tag.follow(tag.get("operationRef") or tag.child_text("operationRef"), "operation"):
            return operation.get("name") or operation.id
    return ""


def attempts_in(tag: Tag, text: str) -> Expression | None:
    if is_marked(text):
        return expression(tag, "its retries", text)
    count = tag.whole_number("retries", text, minimum=0)
    if count == 0:
        tag.warn("retries counts all attempts, so 0 is taken as 1. Write 1.")
    return None if count is None else constant(max(count, 1))


def retry_cycle_of(tag: Tag) -> Expression | None:
    """That of a loop is for its iterations."""
    holders = [*tag.children("multiInstanceLoopCharacteristics"), tag]
    cycles = [each for holder in holders for each in holder.extensions(CLASSIC_PREFIXES, "failedJobRetryTimeCycle")]
    cycle = text_or_expression(tag, "its retry cycle", next((each.text for each in cycles if each.text), ""))
    if cycle and cycle.literal is not None:
        try:
            RetryCycle.parse(cycle.literal)
        except ScheduleError as error:
            tag.warn(f"its retry cycle is not used: {error}")
            return None
    return cycle


def _exception_codes(tag: Tag) -> dict[str, str]:
    mapped = tag.extensions(CLASSIC_PREFIXES, "mapException")
    for each in mapped:
        each.get("includeChildExceptions")  # They always are.
    return {
        exception_named(each.text or "Exception"): each.get("errorCode") for each in mapped if each.get("errorCode")
    }
