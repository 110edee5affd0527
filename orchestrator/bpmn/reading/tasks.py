"""Tasks. Each reader gets the node and its `body`: the node again, or the global task that a call activity names."""

import re
from collections.abc import Callable

from orchestrator.bpmn.definitions import (
    Activity,
    DecisionTask,
    JobTask,
    ReceiveTask,
    ResultShape,
    ScriptTask,
    SendTask,
    Task,
)
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.bindings import binding_of
from orchestrator.bpmn.reading.fields import activity_fields
from orchestrator.bpmn.reading.formulas import NULL, expression, is_marked, name_or_expression
from orchestrator.bpmn.reading.jobs import job_of, names_worker, result_variable_of
from orchestrator.bpmn.reading.layout import Layout
from orchestrator.bpmn.reading.mappings import Mappings, field_text, injected_fields, is_required, variable_name
from orchestrator.bpmn.reading.messages import caught_message, names_message, thrown_message
from orchestrator.bpmn.reading.starts import instantiates
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, Tag
from orchestrator.bpmn.reading.user_tasks import user_task
from orchestrator.expressions import ExpressionError, parse_expression


def _plain_task(tag: Tag, body: Tag, layout: Layout) -> Activity:
    return Task(**activity_fields(tag, layout))


def _service_task(tag: Tag, body: Tag, layout: Layout) -> Activity:
    if body.classic("type") == "case":
        body.error("it starts a CMMN case, and cases are not executed. Model the case as a process, and call that.")
    if body.classic("type") == "dmn":
        return _business_rule_task(tag, body, layout)
    if not names_worker(body) and (computed := expression(body, "its expression", body.classic("expression"))):
        return ScriptTask(**activity_fields(tag, layout), expression=computed, result_variable=result_variable_of(body))
    return JobTask(**activity_fields(tag, layout, Mappings(injected_fields(body))), job=job_of(body))


def _send_task(tag: Tag, body: Tag, layout: Layout) -> Activity:
    if names_message(body) and not names_worker(body) and not body.classic("expression"):
        return SendTask(**activity_fields(tag, layout), message=thrown_message(body))
    return _service_task(tag, body, layout)


def _receive_task(tag: Tag, body: Tag, layout: Layout) -> Activity:
    fields, starts = activity_fields(tag, layout), instantiates(tag, layout)
    if starts and fields["loop"]:
        tag.warn("its loop is ignored, because each of its messages starts an instance. Loop a task after it.")
        fields["loop"] = None
    return ReceiveTask(**fields, message=caught_message(body), instantiates=starts)


def _script_task(tag: Tag, body: Tag, layout: Layout) -> Activity:
    fields = activity_fields(tag, layout)
    if zeebe := body.zeebe("script"):
        computed = expression(body, "its script", zeebe.get("expression"))
        if not computed:
            body.error("its script has no expression. Write one, such as =total * 2.")
        result = variable_name(body, "its result variable", zeebe.get("resultVariable"))
        return ScriptTask(**fields, expression=computed or NULL, result_variable=result, required=is_required(zeebe))

    script, resource = body.child_text("script"), body.classic("resource")
    language = body.get("scriptFormat") or body.get("scriptLanguage")
    headers = {"scriptFormat": language, "script": script, "resource": resource}
    headers = {name: value for name, value in headers.items() if value}
    if names_worker(body):
        return JobTask(**fields, job=job_of(body, headers=headers))
    if not script and not resource:
        body.warn("it has no script, so it does nothing. Write one, or make it a plain task.")
        return Task(**fields)
    if script and (_is_feel(script, language) or (language.lower() == "juel" and not tag.source.of_schema_0001)):
        computed = expression(body, "its script", script)
        return ScriptTask(**fields, expression=computed or NULL, result_variable=result_variable_of(body))
    job = job_of(body, headers=headers)
    reason = "in another file" if not script else f"in {quoted(language)}" if language else "not FEEL"
    body.warn(
        f"its script is {reason}, so it is a job. "
        f"Write a Celery task named {quoted(body.id)}, or rewrite the script in FEEL."
    )
    return JobTask(**fields, job=job)


def _is_feel(script: str, language: str) -> bool:
    if language or is_marked(script):
        return not language or re.search(r"\bfeel\b", language, re.IGNORECASE) is not None
    try:
        return not parse_expression(script).unknown_functions
    except ExpressionError:
        return False


def _business_rule_task(tag: Tag, body: Tag, layout: Layout) -> Activity:
    zeebe = body.zeebe("calledDecision")
    if zeebe:
        decision = zeebe.get("decisionId")
        result = variable_name(body, "its result variable", zeebe.get("resultVariable"))
        shape = None
    elif decision := body.classic("decisionRef"):
        result = result_variable_of(body)
        written = body.classic("mapDecisionResult") or ResultShape.RESULT_LIST
        if (shape := next((each for each in ResultShape if each == written), None)) is None:
            body.error(f"mapDecisionResult is {quoted(written)}. Write one of {', '.join(ResultShape)}.")
    elif body.classic("type") == "dmn":
        decision, result, shape = _flowable_decision(body), None, ResultShape.SINGLE_RESULT
    else:
        return _service_task(tag, body, layout)
    if not decision:
        body.error("it names no decision. Set the decision's id.")
    if names_worker(body):
        body.warn("it evaluates its decision, so its job type is not used. Remove one of the two.")

    binding = binding_of(body, zeebe, "decisionRef")
    if binding.version_tag or binding.computed_version_tag:
        body.warn("decisions are not looked up by version tag, so it uses the latest. Bind it to the deployment.")
    return DecisionTask(
        **activity_fields(tag, layout),
        decision_id=name_or_expression(body, "its decision", decision),
        job=job_of(body),
        version=binding.version,
        computed_version=binding.computed_version,
        lists_hits=body.classic("type") == "dmn",
        same_deployment=binding.same_deployment,
        result_variable=result,
        result_shape=shape,
    )


def _flowable_decision(body: Tag) -> str:
    fields = {field.get("name"): field_text(field) for field in body.extensions(CLASSIC_PREFIXES, "field")}
    decision = fields.pop("decisionTableReferenceKey", "")
    for name, value in fields.items():
        if value not in ("", "false") and name != "fallbackToDefaultTenant":
            body.warn(f"its field {quoted(name)} is not executed. Remove it.")
    return decision


TASK_READERS: dict[str, Callable[[Tag, Tag, Layout], Activity]] = {
    "task": _plain_task,
    "manualTask": _plain_task,
    "serviceTask": _service_task,
    "sendTask": _send_task,
    "receiveTask": _receive_task,
    "scriptTask": _script_task,
    "businessRuleTask": _business_rule_task,
    "userTask": user_task,
    "globalTask": _plain_task,
    "globalManualTask": _plain_task,
    "globalScriptTask": _script_task,
    "globalBusinessRuleTask": _business_rule_task,
    "globalUserTask": user_task,
}


def task(tag: Tag, layout: Layout) -> Activity:
    return TASK_READERS[tag.kind](tag, tag, layout)
