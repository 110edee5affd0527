"""One process. Adding an element is one function and one line in the table below."""

import re
from collections.abc import Callable

from orchestrator.bpmn.definitions import Message, Node, Process, events_of
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading import calls, events, gateways, sub_processes, tasks
from orchestrator.bpmn.reading.connections import connect
from orchestrator.bpmn.reading.correlation import Correlation
from orchestrator.bpmn.reading.data import declared_variables
from orchestrator.bpmn.reading.formulas import NULL
from orchestrator.bpmn.reading.layout import TASKS, Layout, layout_of
from orchestrator.bpmn.reading.listeners import with_listeners
from orchestrator.bpmn.reading.mappings import variable_name
from orchestrator.bpmn.reading.priorities import with_priorities
from orchestrator.bpmn.reading.starts import contents_of, entries_of
from orchestrator.bpmn.reading.tags import ORCH, Tag
from orchestrator.bpmn.reading.unexecuted import report_unexecuted

_READERS: dict[str, Callable[[Tag, Layout], Node]] = {
    "startEvent": events.start_event,
    "intermediateCatchEvent": events.catch_event,
    "boundaryEvent": events.boundary_event,
    "intermediateThrowEvent": events.throw_event,
    "endEvent": events.throw_event,
    **dict.fromkeys(TASKS, tasks.task),
    "callActivity": calls.call_activity,
    "subProcess": sub_processes.sub_process,
    "transaction": sub_processes.transaction,
    "adHocSubProcess": sub_processes.ad_hoc_sub_process,
    "exclusiveGateway": gateways.exclusive_gateway,
    "parallelGateway": gateways.parallel_gateway,
    "inclusiveGateway": gateways.inclusive_gateway,
    "complexGateway": gateways.complex_gateway,
    "eventBasedGateway": gateways.event_gateway,
}


def read_process(tag: Tag, correlation: Correlation, associations: dict[str, list[str]]) -> Process:
    if not tag.bounded("its id", tag.id):
        tag.error("it has no id, so it could not be started. Give it one.")
    layout = layout_of(tag)
    connect(layout, associations)
    nodes = {node_id: _READERS[node.kind](node, layout) for node_id, node in layout.nodes.items()}
    version_tag = zeebe.get("value") if (zeebe := tag.zeebe("versionTag")) else tag.classic("versionTag")
    initiators = [each.classic("initiator") for each in layout.members[None] if each.kind == "startEvent"]
    process = Process(
        id=tag.id,
        name=tag.get("name") or None,
        line=tag.line,
        executable=tag.flag("isExecutable", default=True),
        version_tag=tag.bounded("its version tag", version_tag) or None,
        contents=contents_of(None, layout),
        nodes=nodes,
        defaults=tuple(declared for declared in declared_variables(tag) if declared.source is not NULL),
        message_keys=correlation.message_keys,
        data_keys=correlation.data_keys(tag),
        entry_ids=entries_of(nodes, layout),
        searchable=_searchable(tag),
        initiator=variable_name(tag, "its initiator", next(filter(None, initiators), "")),
    )

    process = with_priorities(with_listeners(process, layout), layout)
    messages = (event for node in nodes.values() for event in events_of(node) if isinstance(event, Message))
    tag.source.problems += correlation.problems_with(dict.fromkeys(message.name.literal or "" for message in messages))
    for owner in (tag, *layout.nodes.values(), *layout.flow_tags, *tag.source.followed.values()):
        report_unexecuted(owner)
    tag.source.followed.clear()
    return process


def _searchable(tag: Tag) -> tuple[str, ...]:
    paths = dict.fromkeys(tag.get(f"{{{ORCH}}}searchable").replace(",", " ").split())
    for path in paths:
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", tag.bounded("a searchable variable", path)):
            tag.error(f"orch:searchable has {quoted(path)}. List names or paths, as in region, customer.email.")
    return tuple(paths)
