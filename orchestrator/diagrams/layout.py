"""The automatic layout: scopes from the inside out, then lanes and pools around them."""

from collections.abc import Mapping, Sequence

from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.layout import EVENTS, FLOW_NODES, GATEWAYS, SCOPES
from orchestrator.diagrams.arrangement import BOUNDARY_PITCH, EVENT, Arrangement, Block
from orchestrator.diagrams.elements import CONNECTIONS, Elements, children, descendants, flag, kind_of
from orchestrator.diagrams.geometry import Box
from orchestrator.diagrams.grid import Link
from orchestrator.diagrams.planes import Plane, Shape
from orchestrator.diagrams.shapes import HEADER
from orchestrator.diagrams.text_wrap import wrap

_PADDING = 36
_SIZES = {
    **dict.fromkeys(EVENTS, (EVENT, EVENT)),
    **dict.fromkeys(GATEWAYS, (50, 50)),
    "dataObjectReference": (36, 50),
    "dataStoreReference": (50, 50),
}
_TASK = (100, 80)
_ANNOTATION_WIDTH = 160


def lay_out(elements: Elements, processes: Sequence[Element]) -> Plane:
    """One plane that shows the processes above each other, each in its pool if it has one."""
    participants = descendants(elements.root, "participant")
    pools = {elements.find(each.get("processRef")): each for each in participants}
    pooled = [pools[each] for each in processes if each in pools]
    plane = Plane(pooled[0].getparent() if pooled else processes[0])
    layout = _Layout(elements)
    arranged = [(process, *layout.process(process)) for process in processes]
    width = max(block.width + (HEADER if lanes else 0) for _, block, lanes in arranged) + HEADER
    y = 0.0
    for process, block, lanes in arranged:
        left = HEADER if process in pools else 0
        if process in pools:
            plane.shapes.append(Shape(pools[process], Box(0, y, width, block.height)))
        plane.shapes += (Shape(lane, Box(left, y + top, width - left, end - top)) for lane, top, end in lanes)
        plane.include(block.inside or Plane(None), left + (HEADER if lanes else 0), y)
        y += block.height + 50
    for participant in participants if pooled else []:
        if elements.find(participant.get("processRef")) is None:
            plane.shapes.append(Shape(participant, Box(0, y, width, 60)))
            y += 110
    plane.connect(elements, *CONNECTIONS)
    return plane


class _Layout:
    def __init__(self, elements: Elements) -> None:
        self._elements = elements
        self._associations: dict[Element | None, list[Element]] = {}
        for association in descendants(elements.root, "association"):
            self._associations.setdefault(elements.ends(association)[0], []).append(association)

    def process(self, process: Element) -> tuple[Block, list[tuple[Element, float, float]]]:
        """A process's contents, and its innermost lanes, each with its top and bottom."""
        lanes = [
            lane
            for lane_set in children(process, "laneSet")[:1]
            for lane in descendants(lane_set, "lane")
            if not descendants(lane, "lane")
        ]
        lane_of = {
            node: index
            for index, lane in enumerate(lanes)
            for reference in children(lane, "flowNodeRef")
            if (node := self._elements.find(reference.text)) is not None
        }
        block, tops = self._scope(process, 0, lane_of, len(lanes))
        return block, list(zip(lanes, tops, [*tops[1:-1], block.height], strict=False))

    def _scope(
        self, scope: Element, top: float, lanes: Mapping[Element, int], lane_count: int
    ) -> tuple[Block, list[float]]:
        members = children(scope, *FLOW_NODES)
        hosts = self._hosts(members)
        blocks = {node: self._block(node) for node in members if node not in hosts}
        for event, host in hosts.items():
            block = blocks[host]
            block.boundaries.append(event)
            block.width = max(block.width, (len(block.boundaries) - 1) * BOUNDARY_PITCH + 60)
        links = self._links(scope, hosts, blocks)
        linked = {end for link in links for end in (link.source, link.target)}
        apart = [node for node, block in blocks.items() if flag(node, "triggeredByEvent") and not block.boundaries]
        shelf = {each: self._block(each) for each in children(scope, "dataObjectReference", "dataStoreReference")}
        shelf |= {each: self._block(each) for each in children(scope, "textAnnotation")}
        shelf |= {node: blocks.pop(node) for node in apart if node not in linked}

        arrangement = Arrangement(self._elements, blocks, links, lanes, lane_count)
        inside = Plane(scope)
        inside.include(arrangement.plane, _PADDING, top)
        width, height = _place_unconnected(inside, shelf, top + arrangement.lane_tops[-1], arrangement.width)
        return Block(width + 2 * _PADDING, max(height + top, _TASK[1]), inside), arrangement.lane_tops

    def _hosts(self, members: list[Element]) -> dict[Element, Element]:
        """The boundary events that sit on a node of their scope, each with that node."""
        seats = {node for node in members if kind_of(node) != "boundaryEvent"}
        found = ((node, self._elements.find(node.get("attachedToRef"))) for node in members if node not in seats)
        return {event: host for event, host in found if host is not None and host in seats}

    def _links(self, scope: Element, hosts: Mapping[Element, Element], blocks: Mapping[Element, Block]) -> list[Link]:
        associations = [each for event in hosts for each in self._associations.get(event, ())]
        links = []
        for connection in [*children(scope, "sequenceFlow"), *associations]:
            source, target = self._elements.ends(connection)
            if source is not None and target is not None and target in blocks:
                if source in hosts:
                    links.append(Link(connection, hosts[source], target, source))
                elif source in blocks:
                    links.append(Link(connection, source, target))
        return links

    def _block(self, element: Element) -> Block:
        kind = kind_of(element)
        if kind in SCOPES and children(element, *FLOW_NODES):
            return self._scope(element, 16, {}, 0)[0]
        if kind == "textAnnotation":
            text = wrap(self._elements.label(element), _ANNOTATION_WIDTH)
            return Block(text.width + 10, text.height + 10)
        return Block(*_SIZES.get(kind, _TASK))


def _place_unconnected(plane: Plane, blocks: Mapping[Element, Block], top: float, width: float) -> tuple[float, float]:
    """Put the elements without flows in rows below the others, and return the total width and height."""
    x, bottom = 0.0, top
    for element, block in blocks.items():
        if x and x + block.width > width:
            x, top = 0, bottom
        box = Box(_PADDING + x, top + 10, block.width, block.height)
        plane.shapes.append(Shape(element, box, expanded=block.inside is not None))
        if block.inside:
            plane.include(block.inside, box.x, box.y)
        room = 20 if block.inside else 60  # A data element's label is below it, and wider than it.
        width, bottom = max(width, x + block.width), max(bottom, box.bottom + room)
        x += block.width + room + 10
    return width, bottom
