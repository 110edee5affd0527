"""Job priorities. A job has that of its element, or else that of its process."""

import re
from dataclasses import replace

from orchestrator.bpmn.definitions import DecisionTask, JobTask, Process, ThrowEvent
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import is_marked, text_or_expression
from orchestrator.bpmn.reading.layout import Layout
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.expressions import Expression, constant


def with_priorities(process: Process, layout: Layout) -> Process:
    if layout.process.source.of_schema_0001:
        return process
    tags = dict[str | None, Tag]([(None, layout.process), *layout.nodes.items()])
    general = {key: _stated(tag, _job_priority(tag)) for key, tag in tags.items()}
    external = {key: _stated(tag, _classic(tag, "taskPriority")) for key, tag in tags.items()}
    if not any([*general.values(), *external.values()]):
        return process

    nodes = dict(process.nodes)
    for node in process.nodes.values():
        if isinstance(node, JobTask | DecisionTask | ThrowEvent) and node.job:
            owner = node.scope_id if node.is_listener else node.id
            stated = [general[owner], general[None]]
            if not node.is_listener and _classic(tags[owner], "topic"):
                stated = [external[owner], external[None], *stated]
            nodes[node.id] = replace(node, job=replace(node.job, priority=next(filter(None, stated), constant(0))))
    return replace(process, nodes=nodes)


def _job_priority(tag: Tag) -> str:
    zeebe = tag.zeebe("jobPriorityDefinition")
    holders = [tag, *tag.children("multiInstanceLoopCharacteristics")]
    classic = [each.classic("jobPriority") for each in holders]
    return (zeebe.get("priority") if zeebe else "") or next(filter(None, classic), "")


def _classic(tag: Tag, attribute: str) -> str:
    """A throw event describes its job on its event definition."""
    return next(filter(None, (each.classic(attribute) for each in (tag, *tag.children("messageEventDefinition")))), "")


def _stated(tag: Tag, text: str) -> Expression | None:
    if text and not is_marked(text) and not re.fullmatch(r"[-+]?[0-9]{1,19}", text):
        tag.warn(f"its job priority is {quoted(text)}, so it is not used. Write a whole number.")
        return None
    return text_or_expression(tag, "its job priority", text)
