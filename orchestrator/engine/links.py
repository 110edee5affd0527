"""The messages, signals and calls through which a process can affect others, or be affected by them."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import NamedTuple

from orchestrator.bpmn.definitions import (
    Activity,
    CallActivity,
    Message,
    MultiInstance,
    Node,
    Process,
    ReceiveTask,
    SendTask,
    Signal,
    StartEvent,
    ThrowEvent,
    events_of,
)
from orchestrator.engine.state.entities import Kind


class Use(StrEnum):
    AWAITS = auto()
    STARTS_ON = auto()
    THROWS = auto()
    CALLS = auto()


class Link(NamedTuple):
    use: Use
    kind: Kind | None  # None for a call.
    name: str | None  # None if it is computed, and so may be any.


def links_of(process: Process) -> set[Link]:
    return {link for node in process.nodes.values() for link in _links_of(process, node)}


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
