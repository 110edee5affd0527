"""Call activities: which process they call, and which variables go in and come back."""

from dataclasses import replace

from orchestrator.bpmn.definitions import Activity, CallActivity
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.bindings import binding_of
from orchestrator.bpmn.reading.fields import activity_fields
from orchestrator.bpmn.reading.formulas import name_or_expression, text_or_expression, unwrapped
from orchestrator.bpmn.reading.layout import Layout
from orchestrator.bpmn.reading.mappings import Mappings, passed_variables
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, Tag
from orchestrator.bpmn.reading.tasks import TASK_READERS


def call_activity(tag: Tag, layout: Layout) -> Activity:
    zeebe = tag.zeebe("calledElement")
    reference = tag.get("calledElement")
    body = None if zeebe else tag.find(reference, TASK_READERS)
    if body and body.element.getparent() is tag.source.root.element:
        tag.source.followed.setdefault(body.element, body)
        return TASK_READERS[body.kind](tag, body, layout)

    prefix, _, local_name = reference.partition(":")
    called = (zeebe.get("processId") if zeebe else "") or (local_name if prefix in tag.element.nsmap else reference)
    if tag.classic("calledElementType") not in ("", "key"):
        tag.warn("calledElement is taken as the id in the model, whatever calledElementType says. Name that id.")
    target = tag.find(called, ["process"])
    if case := tag.classic("caseRef"):
        tag.error(f"it calls the CMMN case {quoted(case)}, and cases are not executed. Model the case as a process.")
    elif not called:
        tag.error("it names no process to call. Set the id of one.")
    elif target and target.get("isExecutable").lower() in ("false", "0"):
        tag.warn(
            f"it calls {target.label}, which is not executable and so is not deployed with it. Mark it executable."
        )

    ins, outs = (tag.extensions(CLASSIC_PREFIXES, kind) for kind in ("in", "out"))
    business_keys = [transfer.get("businessKey") for transfer in ins]
    for transfer in outs:
        transfer.get("variables")  # With `local`, output parameters see them all anyway.
    inherits = tag.classic("inheritVariables")
    whole = [transfer.flag("local") for transfer in ins if transfer.get("variables") == "all"]
    if zeebe:
        passes_all = zeebe.flag("propagateAllParentVariables", default=True)
        returns_all = zeebe.flag("propagateAllChildVariables", default=True)
    elif ins or outs or inherits or tag.source.is_classic:
        outward = outs if tag.source.of_schema_0001 else [each for each in outs if not each.flag("local")]
        returning = [transfer.get("variables") == "all" for transfer in outward]
        passes_all, returns_all = not all(whole) or inherits == "true", any(returning)
    else:
        passes_all = returns_all = True

    binding = binding_of(tag, zeebe, "calledElement")
    returned = tuple(replace(each, of_result=True) for each in passed_variables(outs))
    fields = activity_fields(tag, layout, Mappings((), returned, returns_all))
    business_key = next(filter(None, business_keys), tag.classic("businessKey"))
    hands_down = unwrapped(business_key) in ("execution.processBusinessKey", "execution.businessKey")
    passed = passed_variables(ins)
    fields["keeps_result"] &= returns_all
    return CallActivity(
        **fields,
        process_id=name_or_expression(tag, "the process that it calls", called),
        version=binding.version,
        version_tag=binding.version_tag,
        computed_version=binding.computed_version,
        computed_version_tag=binding.computed_version_tag,
        same_deployment=binding.same_deployment,
        business_key=None if hands_down else text_or_expression(tag, "its business key", business_key),
        inherits_business_key=hands_down or tag.classic("inheritBusinessKey") == "true",
        passed=passed,
        passes_locals=any(whole) or not passed,
        passes_all=passes_all,
        returns_all=returns_all,
    )
