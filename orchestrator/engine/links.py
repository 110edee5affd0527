"""The messages, signals and calls through which a process can affect others, or be affected by them."""

from collections.abc import Iterable, Iterator
from enum import StrEnum, auto
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from orchestrator.bpmn.definitions import (
    Activity,
    AdHocSubProcess,
    BoundaryEvent,
    CallActivity,
    Compensation,
    Condition,
    EventSubProcess,
    JobTask,
    Message,
    MultiInstance,
    Node,
    Process,
    ReceiveTask,
    SendTask,
    Signal,
    StartEvent,
    SubProcess,
    ThrowEvent,
    Transaction,
    UserTask,
    events_of,
)
from orchestrator.bpmn.definitions import Link as Jump
from orchestrator.engine.state.entities import Kind


class Use(StrEnum):
    AWAITS = auto()
    STARTS_ON = auto()
    THROWS = auto()
    CALLS = auto()
    WAITS_ONCE = auto()  # Of the process itself: see `waits_once`.


class Link(NamedTuple):
    use: Use
    kind: Kind | None  # None where the name is that of a process.
    name: str | None  # None if it is computed, and so may be any.


def links_of(process: Process) -> set[Link]:
    links = {link for node in process.nodes.values() for link in _links_of(process, node)}
    return links | ({Link(Use.WAITS_ONCE, None, process.id)} if waits_once(process) else set())


def waits_once(process: Process) -> bool:
    """Whether no message can lead to a wait for a message. In doubt the answer is no."""
    nodes = process.nodes.values()
    links = [link for node in nodes for link in _links_of(process, node)]
    catches = [link.use for link in links if link.kind is Kind.MESSAGE and link.use is not Use.THROWS]
    if any(link.use is Use.CALLS for link in links) or catches not in ([], [Use.AWAITS]):
        return False
    if not catches:
        return True
    if any(map(_may_repeat, nodes)) or any(link.use is Use.THROWS for link in links):  # It may start an instance.
        return False
    sources = {node.id: [flow.source_id for flow in node.incoming] for node in nodes}
    sources |= {node.id: [node.attached_to] for node in nodes if isinstance(node, BoundaryEvent)}
    try:
        TopologicalSorter(sources).prepare()
    except CycleError:
        return False
    return True


@lru_cache(maxsize=1000)
def may_subscribe_later(process: Process, message_name: str) -> bool:
    """Whether a wait's end can lead to a new subscription to this name. In doubt the answer is yes."""
    nodes = process.nodes.values()
    if any(_may_repeat(each) or isinstance(each, CallActivity) for each in nodes):
        return True
    later = [*_behind(process, _catches(process, nodes)), *catches_behind_work(process)]
    wanted = {Link(Use.AWAITS, Kind.MESSAGE, name) for name in (message_name, None)}
    return any(link in wanted for each in later for link in _links_of(process, each))


@lru_cache(maxsize=1000)
def catches_behind_work(process: Process) -> list[Node]:
    """The catches that may be reached only once a job, a user task or a called instance has ended."""
    nodes = process.nodes.values()
    work = [each for each in nodes if isinstance(each, JobTask | UserTask | CallActivity)]
    return _catches(process, nodes if work and any(map(_may_repeat, nodes)) else _behind(process, work))


def _catches(process: Process, nodes: Iterable[Node]) -> list[Node]:
    return [each for each in nodes if events_of(each) and _use(process, each) is Use.AWAITS]


def _behind(process: Process, sources: Iterable[Node]) -> list[Node]:
    entered: dict[str, Node] = {}
    frontier = [target for each in sources for target in _following(process, each)]
    while frontier:
        if (node := process.nodes[frontier.pop()]).id not in entered:
            entered[node.id] = node
            frontier += _following(process, node)
            frontier += node.boundary_ids if isinstance(node, Activity) else ()
            frontier += node.contents.node_ids if isinstance(node, SubProcess) else ()
    return list(entered.values())


def _following(process: Process, node: Node) -> list[str]:
    """The elements behind a node, and behind the sub-processes around it."""
    targets = [flow.target_id for flow in node.outgoing]
    while node.scope_id:
        node = process.nodes[node.scope_id]
        targets += [flow.target_id for flow in node.outgoing]
    return targets


def _may_repeat(node: Node) -> bool:
    """Whether it can take a track back, or start one, other than along the flows."""
    loop = node.loop if isinstance(node, Activity) else None
    if loop and not (isinstance(loop, MultiInstance) and not loop.sequential and not loop.events):
        return True
    jumps = any(isinstance(each, Condition | Compensation | Jump) for each in events_of(node))
    return jumps or isinstance(node, EventSubProcess | AdHocSubProcess | Transaction)


def _links_of(process: Process, node: Node) -> Iterator[Link]:
    events = [(_use(process, node), event) for event in events_of(node)]
    if isinstance(node, Activity) and isinstance(node.loop, MultiInstance):
        events += [(Use.THROWS, each.event) for each in node.loop.events]
    for use, event in events:
        if isinstance(event, Message | Signal):
            yield Link(use, Kind.MESSAGE if isinstance(event, Message) else Kind.SIGNAL, event.name.literal)
    if isinstance(node, CallActivity):
        yield Link(Use.CALLS, None, node.process_id.literal)


def _use(process: Process, node: Node) -> Use:
    if isinstance(node, ThrowEvent | SendTask):
        return Use.THROWS
    # The other entries can also wait: for the rest of their events, or when a flow leads back to them.
    only_starts = not node.needs_all if isinstance(node, StartEvent) else isinstance(node, ReceiveTask)
    return Use.STARTS_ON if only_starts and node.id in process.entry_ids and not node.incoming else Use.AWAITS
