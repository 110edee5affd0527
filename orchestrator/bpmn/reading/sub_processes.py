"""Sub-processes of every kind."""

from orchestrator.bpmn.definitions import AdHocSubProcess, EventSubProcess, SubProcess, Transaction
from orchestrator.bpmn.reading.data import declared_variables
from orchestrator.bpmn.reading.fields import ActivityFields, activity_fields
from orchestrator.bpmn.reading.formulas import expression, formal
from orchestrator.bpmn.reading.layout import Layout, is_event_sub_process
from orchestrator.bpmn.reading.mappings import Mappings
from orchestrator.bpmn.reading.starts import contents_of
from orchestrator.bpmn.reading.tags import Tag


def sub_process(tag: Tag, layout: Layout) -> SubProcess:
    fields = _fields(tag, layout)
    if not is_event_sub_process(tag):
        return SubProcess(**fields, contents=contents_of(tag, layout))
    if fields["loop"]:
        tag.warn("an event sub-process runs once for each event, so its loop is ignored. Loop a sub-process inside it.")
        fields["loop"] = None
    return EventSubProcess(**fields, contents=contents_of(tag, layout))


def transaction(tag: Tag, layout: Layout) -> Transaction:
    return Transaction(**_fields(tag, layout), contents=contents_of(tag, layout))


def ad_hoc_sub_process(tag: Tag, layout: Layout) -> AdHocSubProcess:
    zeebe = tag.zeebe("adHoc")
    return AdHocSubProcess(
        **_fields(tag, layout),
        contents=contents_of(tag, layout),
        active_elements=expression(tag, "its active elements", zeebe.get("activeElementsCollection") if zeebe else ""),
        sequential=tag.get("ordering").lower() == "sequential",
        completion_condition=formal(tag.child("completionCondition"), "its completion condition"),
        cancels_remaining=tag.flag("cancelRemainingInstances", default=True),
    )


def _fields(tag: Tag, layout: Layout) -> ActivityFields:
    return activity_fields(tag, layout, Mappings(declared_variables(tag)))
