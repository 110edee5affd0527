"""Message subscriptions that can be open at once although no key tells them apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from orchestrator.bpmn.checking.graph import Finding, Graph, postorder
from orchestrator.bpmn.definitions import (
    Activity,
    AdHocSubProcess,
    BoundaryEvent,
    CatchEvent,
    EventGateway,
    EventSubProcess,
    ExclusiveGateway,
    Message,
    Node,
    ReceiveTask,
    StartEvent,
    SubProcess,
    Timer,
    TimerKind,
    events_of,
    fans_out,
)
from orchestrator.bpmn.quoting import quoted

_REMEDY = "Give it a key with zeebe:subscription or orch:iterationCorrelation."
# Each compared catch costs every node one bit, so their number is bounded to keep the check linear.
_MOST_COMPARED = 2000


def keyless_in_fan_out(graph: Graph) -> Iterator[Finding]:
    """Catches that can be open several times over."""
    repeated_by: dict[str, Node] = {}
    seen: set[str] = set()
    for node in graph.order:
        if isinstance(node, BoundaryEvent | StartEvent) and _triggers_repeatedly(node):
            path = postorder(graph.successors(node), graph.successors, seen)
            repeated_by.update((each.id, node) for each in path)
    for node in graph.nodes.values():  # A scope comes before what it holds.
        if fans_out(node):
            repeated_by[node.id] = node
        elif node.scope_id in repeated_by:
            repeated_by[node.id] = repeated_by[node.scope_id]

    for node, message in _subscriptions(graph):
        if message.key is None and (cause := repeated_by.get(node.id)):
            each = "each iteration" if cause is node else f"each {_repetition(cause)} of {cause.label}"
            yield Finding(
                node,
                f"it waits for message {_name(message)} without a key, once for {each}. A second such wait is the "
                f"incident ambiguous_subscription. {_REMEDY}",
            )


def rival_subscriptions(graph: Graph) -> Iterator[Finding]:
    """Different catches of one message that can be open together."""
    rivals = _Rivals(graph)
    if rivals.catches:
        rivals.compare()
    for node, message, other in rivals.found.values():
        yield Finding(
            node,
            f"it waits for message {_name(message)} without a key while {other.label} can wait for it too, which is "
            f"the incident ambiguous_subscription. {_REMEDY}",
        )


def _subscriptions(graph: Graph) -> Iterator[tuple[Node, Message]]:
    entry_ids = set(graph.process.entry_ids)
    for node in graph.nodes.values():
        if isinstance(node, CatchEvent | BoundaryEvent | ReceiveTask | StartEvent) and node.id not in entry_ids:
            yield from ((node, event) for event in events_of(node) if isinstance(event, Message))


def _name(message: Message) -> str:
    return quoted(message.name.literal or message.name.text)


def _repetition(cause: Node) -> str:
    return "iteration" if isinstance(cause, Activity) else "occurrence"


def _triggers_repeatedly(node: BoundaryEvent | StartEvent) -> bool:
    once = all(isinstance(event, Timer) and event.kind is not TimerKind.CYCLE for event in node.events)
    return not node.interrupting and not once


class _Rivals:
    """Sets of catches are bit masks. Two catches are rivals if only different branches of one fork lead to them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        by_name = defaultdict(list)
        for node, message in _subscriptions(graph):
            if message.name.literal is not None:
                by_name[message.name.literal].append((node, message))
        contested = [group for group in by_name.values() if group[1:] and any(each.key is None for _, each in group)]
        self.catches = [catch for group in contested for catch in group][:_MOST_COMPARED]
        self.found: dict[int, tuple[Node, Message, Node]] = {}

        self._own: dict[str, int] = defaultdict(int)
        self._namesakes: dict[str | None, int] = defaultdict(int)
        self._unreported = 0  # The keyless catches without a finding so far.
        for bit, (node, message) in enumerate(self.catches):
            self._own[node.id] |= 1 << bit
            self._namesakes[message.name.literal] |= 1 << bit
            self._unreported |= (message.key is None) << bit
        self._within: dict[str | None, int] = defaultdict(int)  # All that a node holds, itself included.
        self._ahead: dict[str, int] = defaultdict(int)  # All that a track can still meet from a node on.

    def compare(self) -> None:
        graph = self._graph
        for node in reversed(list(graph.nodes.values())):
            self._within[node.id] |= self._own[node.id]
            self._within[node.scope_id] |= self._within[node.id]
        for node in reversed(graph.order):
            following = (each for each in graph.successors(node) if not graph.leads_back(node, each))
            self._ahead[node.id] = self._within[node.id] | self._ahead_of(following)
        for node in graph.order:
            self._compare_at(node)
        for scope_id in (None, *(node.id for node in graph.nodes.values() if isinstance(node, SubProcess))):
            self._compare_in(scope_id)

    def _compare_at(self, node: Node) -> None:
        graph = self._graph
        if isinstance(node, EventGateway):
            self._together(self._own[arm.id] for arm in graph.onward(node))
        elif not isinstance(node, ExclusiveGateway):
            self._together(self._ahead[flow.target_id] for flow in node.outgoing if not flow.is_default)
        boundaries = graph.boundaries(node)
        self._together(self._own[event.id] for event in boundaries)
        for event in boundaries:
            if not event.interrupting:
                going_on = self._within[node.id] | self._own[event.id] | self._ahead_of(graph.onward(node))
                self._together([going_on, self._ahead_of(graph.onward(event))])

    def _compare_in(self, scope_id: str | None) -> None:
        graph = self._graph
        scope, contents = graph.scope(scope_id), graph.contents(scope_id)
        if not isinstance(scope, EventSubProcess) and not (isinstance(scope, AdHocSubProcess) and scope.sequential):
            self._together(self._ahead[start_id] for start_id in contents.start_ids)
        triggers = [
            graph.nodes[each] for id_ in contents.event_sub_process_ids for each in graph.contents(id_).start_ids
        ]
        self._together(self._own[trigger.id] for trigger in triggers)

        main = 0
        for node in (graph.nodes[node_id] for node_id in contents.node_ids):
            main |= 0 if isinstance(node, EventSubProcess) else self._within[node.id]
        beside = (each for each in triggers if isinstance(each, StartEvent) and not each.interrupting)
        self._together([main, *(self._ahead_of(graph.onward(trigger)) for trigger in beside)])

    def _ahead_of(self, nodes: Iterable[Node]) -> int:
        mask = 0
        for node in nodes:
            mask |= self._ahead[node.id]
        return mask

    def _together(self, branches: Iterable[int]) -> None:
        earlier = 0
        for branch in branches:
            # What both sides lead to lies beyond the place where they meet again.
            only_earlier, only_here = earlier & ~branch, branch & ~earlier
            if only_earlier and only_here:
                self._note(only_earlier, only_here)
                self._note(only_here, only_earlier)
            earlier |= branch

    def _note(self, catches: int, others: int) -> None:
        catches &= self._unreported
        while catches:
            bit = catches.bit_length() - 1
            catches ^= 1 << bit
            node, message = self.catches[bit]
            if rivals := others & self._namesakes[message.name.literal]:
                self.found[bit] = node, message, self.catches[rivals.bit_length() - 1][0]
                self._unreported ^= 1 << bit
