"""Where things are drawn: the planes of BPMN DI, as read from a file and as written to one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lxml import etree

from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.layout import SCOPES
from orchestrator.diagrams.elements import Elements, descendants, flag, id_of, kind_of
from orchestrator.diagrams.geometry import Box, Point, number

NAMESPACES = {
    "bpmndi": "http://www.omg.org/spec/BPMN/20100524/DI",
    "dc": "http://www.omg.org/spec/DD/20100524/DC",
    "di": "http://www.omg.org/spec/DD/20100524/DI",
}
_BPMNDI, _DC, _DI = (f"{{{namespace}}}" for namespace in NAMESPACES.values())
_MAX_COORDINATE = 1e7  # A coordinate beyond this, or one that is not a number, is a fault of the tool that wrote it.


@dataclass(frozen=True, slots=True)
class Shape:
    element: Element
    box: Box
    label: Box | None = None
    expanded: bool = False
    horizontal: bool = True

    def moved(self, x: float, y: float) -> "Shape":
        return replace(self, box=self.box.moved(x, y), label=self.label and self.label.moved(x, y))


@dataclass(frozen=True, slots=True)
class Edge:
    element: Element
    points: tuple[Point, ...]
    label: Box | None = None
    envelope: str | None = None  # On a message flow that shows its message: initiating or non_initiating.

    def moved(self, x: float, y: float) -> "Edge":
        points = tuple(Point(point.x + x, point.y + y) for point in self.points)
        return replace(self, points=points, label=self.label and self.label.moved(x, y))


@dataclass(slots=True)
class Plane:
    """One drawing. `subject` is the process, sub-process or collaboration that it shows."""

    subject: Element | None
    shapes: list[Shape] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def include(self, other: "Plane", x: float, y: float) -> None:
        self.shapes += (shape.moved(x, y) for shape in other.shapes)
        self.edges += (edge.moved(x, y) for edge in other.edges)

    def connect(self, elements: Elements, *kinds: str) -> None:
        """Give a straight edge to each connection of those kinds that has both its ends here and no edge yet."""
        boxes: dict[Element | None, Box] = {shape.element: shape.box for shape in self.shapes}
        drawn = {edge.element for edge in self.edges}
        for connection in descendants(elements.root, *kinds):
            source, target = (boxes.get(end) for end in elements.ends(connection))
            if source and target and connection not in drawn:
                self.edges.append(Edge(connection, _shortest_line(source, target)))


def _shortest_line(source: Box, target: Box) -> tuple[Point, Point]:
    narrow, wide = sorted((source, target), key=lambda box: box.width)
    x = narrow.centre.x
    if wide.x < x < wide.right and source.bottom <= target.y:
        return Point(x, source.bottom), Point(x, target.y)
    if wide.x < x < wide.right and target.bottom <= source.y:
        return Point(x, source.y), Point(x, target.bottom)
    return source.border_towards(target.centre), target.border_towards(source.centre)


def read_planes(elements: Elements) -> list[Plane]:
    """The file's own drawings, leaving out shapes and edges that lack coordinates or an element."""
    planes = []
    for source in elements.root.iter(f"{_BPMNDI}BPMNPlane"):
        shapes = list(_read_shapes(source, elements))
        plane = Plane(elements.find(source.get("bpmnElement")), shapes, list(_read_edges(source, elements)))
        if shapes:
            planes.append(plane)
    return planes


def _read_shapes(plane: Element, elements: Elements) -> Iterator[Shape]:
    placed = [
        (source, element, box)
        for source in plane.iter(f"{_BPMNDI}BPMNShape")
        if (element := elements.find(source.get("bpmnElement"))) is not None and (box := _read_bounds(source))
    ]
    filled = {element.getparent() for _, element, _ in placed if kind_of(element) not in ("dataInput", "dataOutput")}
    for source, element, box in placed:
        can_open = kind_of(element) in SCOPES | {"callActivity"}
        expanded = can_open and flag(source, "isExpanded", default=element in filled)
        horizontal = flag(source, "isHorizontal", default=box.width >= box.height)
        yield Shape(element, box, _read_bounds(source.find(f"{_BPMNDI}BPMNLabel")), expanded, horizontal)


def _read_edges(plane: Element, elements: Elements) -> Iterator[Edge]:
    for source in plane.iter(f"{_BPMNDI}BPMNEdge"):
        element = elements.find(source.get("bpmnElement"))
        points = [Point(*xy) for each in source.iterchildren(f"{_DI}waypoint") if (xy := _numbers(each, "x", "y"))]
        points = [point for point, before in zip(points, [None, *points], strict=False) if point != before]
        if element is not None and len(points) > 1:
            label = _read_bounds(source.find(f"{_BPMNDI}BPMNLabel"))
            envelope = source.get("messageVisibleKind") if element.get("messageRef") else None
            yield Edge(element, tuple(points), label, envelope)


def _read_bounds(holder: Element | None) -> Box | None:
    bounds = None if holder is None else holder.find(f"{_DC}Bounds")
    values = [] if bounds is None else _numbers(bounds, "x", "y", "width", "height")
    return Box(*values) if values and min(values[2:]) > 0 else None


def _numbers(element: Element, *names: str) -> list[float]:
    try:
        values = [float(element.get(name, "")) for name in names]
    except ValueError:
        return []
    return values if all(abs(value) < _MAX_COORDINATE for value in values) else []


def write_plane(root: Element, plane: Plane) -> None:
    """Add a drawing to a file's `definitions`."""
    diagram = etree.SubElement(root, f"{_BPMNDI}BPMNDiagram", nsmap=NAMESPACES)
    target = etree.SubElement(diagram, f"{_BPMNDI}BPMNPlane")
    if plane.subject is not None:
        diagram.set("id", f"{id_of(plane.subject)}.diagram")
        target.attrib.update({"id": f"{id_of(plane.subject)}.plane", "bpmnElement": id_of(plane.subject)})
    for shape in plane.shapes:
        written = _write_reference(target, "BPMNShape", shape.element)
        if shape.expanded:
            written.set("isExpanded", "true")
        if kind_of(shape.element) in ("participant", "lane"):
            written.set("isHorizontal", str(shape.horizontal).lower())
        if kind_of(shape.element) == "exclusiveGateway":
            written.set("isMarkerVisible", "true")
        _write_bounds(written, shape.box)
        _write_label(written, shape.label)
    for edge in plane.edges:
        written = _write_reference(target, "BPMNEdge", edge.element)
        for point in edge.points:
            etree.SubElement(written, f"{_DI}waypoint", x=number(point.x), y=number(point.y))
        _write_label(written, edge.label)


def _write_reference(plane: Element, kind: str, element: Element) -> Element:
    return etree.SubElement(plane, _BPMNDI + kind, id=f"{id_of(element)}.di", bpmnElement=id_of(element))


def _write_label(holder: Element, label: Box | None) -> None:
    if label:
        # A modeler wraps text at these bounds with its own font, and would break a word that only just fits.
        roomy = Box(label.x - 3, label.y, label.width + 6, label.height)
        _write_bounds(etree.SubElement(holder, f"{_BPMNDI}BPMNLabel"), roomy)


def _write_bounds(holder: Element, box: Box) -> None:
    sizes = {"x": box.x, "y": box.y, "width": box.width, "height": box.height}
    etree.SubElement(holder, f"{_DC}Bounds", {name: number(value) for name, value in sizes.items()})
