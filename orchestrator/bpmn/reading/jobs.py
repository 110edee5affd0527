"""Jobs: which Celery task does the work of an element, how often it is tried, and with which headers."""

import re
from collections.abc import Mapping

from orchestrator.bpmn.definitions import RESERVED_PREFIXES, JobDefinition, SignatureCall
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import expression, is_marked, name_or_expression, unwrapped, without_java
from orchestrator.bpmn.reading.mappings import variable_name, whole_result_variable
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, ORCH, ZEEBE, Tag
from orchestrator.expressions import Expression, constant

_CONNECTOR_PREFIX = "io.camunda:"
_EXTERNAL_TYPES = ("", "external", "external-worker", "dmn")


def names_worker(*tags: Tag) -> bool:
    """Whether an element says who performs it. An operation alone does not."""
    return any(_declared_type(tag) or _built_in(tag) for tag in tags)


def job_of(tag: Tag, definition: Tag | None = None, headers: Mapping[str, str] | None = None) -> JobDefinition:
    """The job of a task, or of a throw event, for which the classic dialect describes it on the event `definition`."""
    tags = [tag, definition] if definition else [tag]
    declared = next(filter(None, map(_declared_type, tags)), "")
    job_type = name_or_expression(tag, "its job type", declared or _operation(tags) or tag.id)
    literal = job_type.literal or ""
    if literal.startswith(RESERVED_PREFIXES):
        tag.error(f"the job type {quoted(literal)} is reserved for Celery and the engine. Choose another prefix.")
    built_in = next(filter(None, map(_built_in, tags)), "a connector" if literal.startswith(_CONNECTOR_PREFIX) else "")
    if built_in:
        tag.warn(
            f"it uses {built_in}, which is not executed. It is a job: write a Celery task named {quoted(literal)}."
        )
    return JobDefinition(
        type=job_type,
        attempts=_attempts(tag),
        headers={**(headers or {}), **headers_of(tag)},
        result_variable=whole_result_variable(tag) or next(filter(None, map(result_variable_of, tags)), None),
        signature=_signature(tag),
    )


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


def _declared_type(tag: Tag) -> str:
    definition = tag.zeebe("taskDefinition")
    if definition and definition.get("type"):
        return definition.get("type")
    delegate = tag.classic("delegateExpression")
    # ${chargeCard} names a bean, not a variable, so the name itself is the type.
    bean = unwrapped(delegate) if re.fullmatch(r"[\w.$-]+", unwrapped(delegate)) else delegate
    return tag.classic("topic") or bean or tag.classic("class")


def _built_in(tag: Tag) -> str:
    """What another engine would run by itself here, in words."""
    if connectors := tag.extensions(CLASSIC_PREFIXES, "connector"):
        connectors[0].pass_over()
        return "a connector"
    if (kind := tag.classic("type")).lower() not in _EXTERNAL_TYPES:
        return f"the built-in task type {quoted(kind)}"
    if (call := tag.classic("expression")) and (tag.kind == "messageEventDefinition" or not without_java(call)):
        return f"the expression {quoted(call)}"
    return ""


def _operation(tags: list[Tag]) -> str:
    for tag in tags:
        if operation := tag.follow(tag.get("operationRef") or tag.child_text("operationRef"), "operation"):
            return operation.get("name") or operation.id
    return ""


def _attempts(tag: Tag) -> Expression | None:
    definition = tag.zeebe("taskDefinition")
    text = definition.get("retries") if definition else ""
    if is_marked(text):
        return expression(tag, "its retries", text)
    count = tag.whole_number("retries", text, minimum=0)
    for cycle in tag.extensions(CLASSIC_PREFIXES, "failedJobRetryTimeCycle"):
        if repeats := re.match(r"R([0-9]{1,9})/", cycle.text):
            count = int(repeats[1])
        tag.warn(f"the intervals of its retry cycle {quoted(cycle.text)} are not used: the engine's backoff applies.")
    if count == 0:
        tag.warn("retries counts all attempts, so 0 is taken as 1. Write 1.")
    return None if count is None else constant(max(count, 1))
