"""The structure of one process: which nodes it has, in which scopes, and how flows and boundary events join them."""

from collections import defaultdict
from dataclasses import dataclass, field

from orchestrator.bpmn.definitions import Flow
from orchestrator.bpmn.reading.tags import Tag

SCOPES = frozenset({"subProcess", "adHocSubProcess", "transaction"})
TASKS = frozenset(
    {"task", "manualTask", "serviceTask", "sendTask", "receiveTask", "userTask", "scriptTask", "businessRuleTask"}
)
ACTIVITIES = SCOPES | TASKS | {"callActivity"}
EVENTS = frozenset({"startEvent", "intermediateCatchEvent", "boundaryEvent", "intermediateThrowEvent", "endEvent"})
GATEWAYS = frozenset({"exclusiveGateway", "inclusiveGateway", "parallelGateway", "eventBasedGateway", "complexGateway"})
FLOW_NODES = ACTIVITIES | EVENTS | GATEWAYS
EVENT_DEFINITIONS = frozenset(
    f"{kind}EventDefinition"
    for kind in (
        *("message", "signal", "timer", "conditional", "error"),
        *("escalation", "compensate", "link", "cancel", "terminate"),
    )
)


@dataclass
class Layout:
    """Everything is keyed by node id. The scope None is the process itself."""

    process: Tag
    nodes: dict[str, Tag] = field(default_factory=dict)
    scope_of: dict[str, str | None] = field(default_factory=dict)
    members: dict[str | None, list[Tag]] = field(default_factory=lambda: defaultdict(list))
    flow_tags: list[Tag] = field(default_factory=list)
    incoming: dict[str, list[Flow]] = field(default_factory=lambda: defaultdict(list))
    outgoing: dict[str, list[Flow]] = field(default_factory=lambda: defaultdict(list))
    host_of: dict[str, str] = field(default_factory=dict)
    boundaries: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    handler_of: dict[str, str] = field(default_factory=dict)
    handlers: set[str] = field(default_factory=set)
    link_targets: dict[str, str] = field(default_factory=dict)

    def node(self, reference: str) -> Tag | None:
        """The node that an id or a qualified name refers to."""
        return self.nodes.get(reference) or self.nodes.get(reference.partition(":")[2])

    def parent(self, tag: Tag) -> Tag | None:
        scope_id = self.scope_of[tag.id]
        return None if scope_id is None else self.nodes[scope_id]

    def are_siblings(self, one: Tag, other: Tag) -> bool:
        return self.scope_of[one.id] == self.scope_of[other.id]

    def is_for_compensation(self, tag: Tag) -> bool:
        return tag.id in self.handlers or tag.flag("isForCompensation")


def layout_of(process: Tag) -> Layout:
    """Find the nodes and flows at every depth, in document order."""
    layout = Layout(process)
    limits = process.source.limits
    taken: set[str] = set()
    stack: list[tuple[Tag, str | None, int]] = [(child, None, 1) for child in reversed(process.children())]
    while stack:
        child, scope_id, depth = stack.pop()
        tag = child.as_owner()
        if tag.kind == "sequenceFlow" and (not tag.id or _claim_id(tag, taken)):
            layout.flow_tags.append(tag)
        elif tag.kind in FLOW_NODES and _claim_id(tag, taken):
            layout.nodes[tag.id] = tag
            layout.scope_of[tag.id] = scope_id
            layout.members[scope_id].append(tag)
            if tag.kind in SCOPES:
                if depth == limits.max_depth + 1:
                    tag.error(f"it is nested deeper than {limits.describe('max_depth')}. Flatten the model.")
                stack.extend((inner, tag.id, depth + 1) for inner in reversed(tag.children()))
    return layout


def _claim_id(tag: Tag, taken: set[str]) -> bool:
    if not tag.id:
        tag.error("it has no id. Give it one.")
        return False
    if tag.id in taken:
        tag.error("another element of the process has the same id. Give each its own.")
        return False
    taken.add(tag.bounded("its id", tag.id))
    return True


def definitions_in(event: Tag) -> list[Tag]:
    """An event's definitions, both those written in it and those that it refers to."""
    found = []
    for child in event.children():
        if child.kind in EVENT_DEFINITIONS:
            found.append(child)
        elif child.kind == "eventDefinitionRef" and (
            referred := child.follow(child.text, "event definition", EVENT_DEFINITIONS)
        ):
            found.append(referred)
    return found


def trigger_of(definition: Tag) -> str:
    return definition.kind.removesuffix("EventDefinition")


def triggers_of(event: Tag) -> set[str]:
    return {trigger_of(definition) for definition in definitions_in(event)}


def is_event_sub_process(tag: Tag | None) -> bool:
    return tag is not None and tag.kind == "subProcess" and tag.flag("triggeredByEvent")
