"""Which element and flow of the new version stands for each of the old one. It depends on no instance."""

from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import cached_property

from orchestrator.bpmn import definitions as bpmn
from orchestrator.bpmn.definitions import Flow, Node, Process, events_of
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.migration import numbered, reachability

_KINDS: dict[type, str] = {
    bpmn.JobTask: "a job",
    bpmn.UserTask: "a user task",
    bpmn.ReceiveTask: "a wait for a message",
    bpmn.ScriptTask: "a script",
    bpmn.DecisionTask: "a decision",
    bpmn.SendTask: "a send task",
    bpmn.Task: "a plain task",
    bpmn.CallActivity: "a call",
    bpmn.SubProcess: "a sub-process",
    bpmn.Transaction: "a sub-process",
    bpmn.EventSubProcess: "an event sub-process",
    bpmn.AdHocSubProcess: "an ad-hoc sub-process",
    bpmn.ExclusiveGateway: "an exclusive gateway",
    bpmn.ParallelGateway: "a parallel gateway",
    bpmn.InclusiveGateway: "an inclusive gateway",
    bpmn.ComplexGateway: "a complex gateway",
    bpmn.EventGateway: "an event-based gateway",
    bpmn.StartEvent: "a start event",
    bpmn.BoundaryEvent: "a boundary event",
}


def kind_of(node: Node) -> str:
    """In words. A track can go over only to an element of its own kind, because its state would fit no other."""
    events = " or ".join(type(each).__name__.lower() for each in events_of(node))
    if isinstance(node, bpmn.CatchEvent):
        return f"a wait for a {events}" if events else "a plain event"
    if isinstance(node, bpmn.ThrowEvent):
        return f"an event that {'runs a job' if node.job else 'throws ' + (events or 'nothing')}"
    loop = node.loop if isinstance(node, bpmn.Activity) else None
    if isinstance(loop, bpmn.MultiInstance):
        return f"{_KINDS[type(node)]} for each item, {'in turn' if loop.sequential else 'in parallel'}"
    return f"{_KINDS[type(node)]}{' in a loop' if loop else ''}"


class Counterparts:
    """`given` is the caller's mapping. `built` says that the builder wrote both versions, and so numbered some ids."""

    def __init__(self, old: DeployedProcess, new: DeployedProcess, given: Mapping[str, str], *, built: bool) -> None:
        self.old, self.new, self.given = old, new, given
        before, after = old.process.nodes, new.process.nodes
        found = numbered.match(old.process, new.process) if built else {each: each for each in before if each in after}
        self._flows: dict[str, Flow | None] = {}
        claimed = set(given.values())
        self._nodes = {one: other for one, other in found.items() if other not in claimed}
        self._nodes |= {one: other for one, other in given.items() if one in before and other in after}

    def node(self, old_id: str) -> Node | None:
        new_id = self._nodes.get(old_id)
        return self.new.process.nodes[new_id] if new_id else None

    def new_id(self, old_id: str) -> str:
        """Of an element or flow. One without a counterpart keeps its id."""
        flow = self.flow(old_id) if old_id in self._old_flows else None
        return flow.id if flow else self._nodes.get(old_id, old_id)

    def flow(self, old_id: str) -> Flow | None:
        if old_id not in self._flows:
            self._flows[old_id] = self._find_flow(old_id)
        return self._flows[old_id]

    def _find_flow(self, old_id: str) -> Flow | None:
        """The flow into the same element, from the same one if there is such, or else from the same branch."""
        old = self._old_flows[old_id]
        target, source = self.node(old.target_id), self._nodes.get(old.source_id)
        if target is None:
            return None
        if old_id in self.given:
            return next((each for each in target.incoming if each.id == self.given[old_id]), None)
        siblings = [each for each in self.old.process.nodes[old.target_id].incoming if each is not old]
        others = {self._nodes.get(each.source_id) for each in siblings} - {source}
        free = [each for each in target.incoming if each.source_id not in others]
        direct = [each for each in free if each.source_id == source]
        twins = [each for each in self.old.process.nodes[old.target_id].incoming if each.source_id == old.source_id]
        if len(direct) == len(twins) > 1 and all(each.id != old_id for each in direct):
            return direct[twins.index(old)]
        branch = self._branch(old, siblings)
        behind = [each for each in free if branch & reachability.leading_to(self.new.process, each)]
        named = [each for each in direct or free if each.id == old_id]
        renamed = free if len(target.incoming) == len(siblings) + 1 else []
        return next((each[0] for each in (direct, behind, named, renamed) if len(each) == 1), None)

    def _branch(self, flow: Flow, siblings: list[Flow]) -> set[str]:
        """The counterparts of the elements that lead only to this one of a join's flows."""
        own = reachability.leading_to(self.old.process, flow)
        own = own.difference(*(reachability.leading_to(self.old.process, each) for each in siblings))
        return {self._nodes[each] for each in own if each in self._nodes}

    def likely(self, old: Node) -> str | None:
        """For an element without a counterpart: the new one of its kind that is most like it, and has none either."""
        taken = set(self._nodes.values())
        free = [
            each for each in self.new.process.nodes.values() if each.id not in taken and kind_of(each) == kind_of(old)
        ]
        neighbours = {self._nodes.get(each) for each in _neighbours(old)}

        def likeness(node: Node) -> float:
            shared = len(neighbours & _neighbours(node)) + (repr(events_of(node)) == repr(events_of(old)))
            return shared + SequenceMatcher(None, f"{old.id} {old.name}", f"{node.id} {node.name}").ratio()

        return max(free, key=likeness).id if free else None

    def unknown_ids(self) -> tuple[list[str], list[str]]:
        """Those in the caller's mapping that the old version lacks, and those that the new one lacks."""
        before = {*self.old.process.nodes, *self._old_flows}
        after = {*self.new.process.nodes, *_flows(self.new.process)}
        return [each for each in self.given if each not in before], [
            each for each in self.given.values() if each not in after
        ]

    @cached_property
    def _old_flows(self) -> dict[str, Flow]:
        return _flows(self.old.process)


def _flows(process: Process) -> dict[str, Flow]:
    return {flow.id: flow for node in process.nodes.values() for flow in node.outgoing}


def _neighbours(node: Node) -> set[str]:
    return {*(each.source_id for each in node.incoming), *(each.target_id for each in node.outgoing)}
