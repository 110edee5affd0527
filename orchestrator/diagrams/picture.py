"""A model as one SVG picture: which planes it shows, in what order things are painted, and how marks look."""

import os
from collections import defaultdict
from dataclasses import replace

from lxml import etree

from orchestrator.bpmn.document import Element, load, refuse
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.layout import FLOW_NODES
from orchestrator.bpmn.reading.tags import BPMN
from orchestrator.diagrams.edges import draw_edge
from orchestrator.diagrams.elements import Elements, children, id_of, kind_of, noun_of
from orchestrator.diagrams.geometry import Box, Point, around, centred, number
from orchestrator.diagrams.layout import lay_out
from orchestrator.diagrams.marks import Marks, as_shown
from orchestrator.diagrams.pen import INK, SVG, Fill, Pen
from orchestrator.diagrams.planes import Edge, Plane, Shape, read_planes
from orchestrator.diagrams.shapes import Figure, draw_shape
from orchestrator.diagrams.text_wrap import Paragraph, wrap
from orchestrator.errors import NotFound
from orchestrator.settings import Limits

_MARGIN = 20
_COLOURS = {"visited": "#1a7f37", "waiting": "#0b62d6", "incident": "#cf222e"}
_ROOT = {
    "class": "bpmn",
    "role": "graphics-document",
    "color": INK,
    "fill": "none",
    "stroke-width": "1.5",
    "stroke-linecap": "round",
    "stroke-linejoin": "round",
    "font-family": "Arial, Helvetica, 'Liberation Sans', sans-serif",
}


def draw(source: str | os.PathLike[str] | bytes, *, process_id: str | None = None, marks: Marks | None = None) -> str:
    """A BPMN file as SVG, which stands alone and is also safe to put inside an HTML page.

    It follows the file's own layout, and lays out a process that has none. Several drawings are stacked; `process_id`
    keeps those that show that process. A stylesheet can set `color` on the classes `bpmn`, `bpmn-visited`,
    `bpmn-waiting` and `bpmn-incident`, and `fill` on `bpmn-paper`. Each element's group has its id in `data-element`.

    Raises `ModelError` for what is not BPMN, and `NotFound` for a process that the file does not have.
    """
    document = load(source, Limits.from_environment())
    if document.root.tag != f"{{{BPMN}}}definitions":
        refuse(document.file, 1, "The file is not BPMN 2.0, so it cannot be drawn.")
    elements = Elements(document.root)
    processes = [each for each in children(document.root, "process") if process_id in (None, id_of(each))]
    if process_id is not None and not processes:
        raise NotFound(f"The file has no process {quoted(process_id)}.")
    planes = _planes(elements, processes, everything=process_id is None)

    svg = etree.Element(f"{{{SVG}}}svg", _ROOT, nsmap={None: SVG})  # type: ignore[dict-item]  # The stubs lack None.
    page = Pen(svg, [])
    title = ", ".join(filter(None, (elements.label(each) or id_of(each) for each in processes)))
    page.add("title").text = f"Diagram of {title}" if title else "Diagram"
    paper = page.add("rect", "paper")
    width, height = 2.0 * _MARGIN, 0.0 if planes else 2.0 * _MARGIN
    for plane in planes:
        pen = Pen(page.add("g"), [])
        _draw_plane(pen, plane, elements, as_shown(marks or Marks(), elements, {each.element for each in plane.shapes}))
        if len(planes) > 1 and plane.subject is not None:
            _write_heading(pen, elements.label(plane.subject))
        used = around(pen.covered).grown(_MARGIN)
        pen.group.set("transform", f"translate({number(-used.x)} {number(height - used.y)})")
        width, height = max(width, used.width), height + used.height

    for element in (svg, paper):
        element.attrib.update({"width": str(round(width)), "height": str(round(height))})
    svg.set("viewBox", f"0 0 {round(width)} {round(height)}")
    return etree.tostring(svg, encoding="unicode")


def _planes(elements: Elements, processes: list[Element], *, everything: bool) -> list[Plane]:
    """The file's own planes, and an automatic one for the processes that they do not show completely."""
    own = read_planes(elements)
    shown = {shape.element for plane in own for shape in plane.shapes}
    undrawn = [each for each in processes if not shown.issuperset(children(each, *FLOW_NODES))]
    drawn = set(processes).difference(undrawn)
    planes = []
    for plane in own:
        owners = {owner for shape in plane.shapes for owner in shape.element.iterancestors(f"{{{BPMN}}}process")}
        if owners & drawn or (everything and not owners):
            plane.connect(elements, "sequenceFlow")  # Any other edge may have been left out on purpose.
            planes.append(plane)
    return [*planes, lay_out(elements, undrawn)] if undrawn else planes


def _write_heading(pen: Pen, text: str) -> None:
    used, paragraph = around(pen.covered), wrap(text, 600, 14)
    centre = Point(used.x + paragraph.width / 2, used.y - 10 - paragraph.height / 2)
    pen.inner(font_weight="bold").write(paragraph, centre, align_left=True)


def _draw_plane(pen: Pen, plane: Plane, elements: Elements, marks: Marks) -> None:
    nodes = [shape for shape in plane.shapes if kind_of(shape.element) in FLOW_NODES]
    events: dict[Element | None, list[Box]] = defaultdict(list)
    for node in nodes:
        events[elements.find(node.element.get("attachedToRef"))].append(node.box)
    parts: list[Shape | Edge] = [*plane.shapes, *plane.edges]
    for shape in sorted(parts, key=_depth):
        if isinstance(shape, Edge):
            draw_edge(_group_for(pen, shape.element, elements, marks), shape, elements)
            continue
        if kind_of(shape.element) == "participant":
            shape = replace(shape, expanded=any(shape.box.holds(node.box.centre) for node in nodes))
        fills: tuple[Fill, ...] = ("paper", "tint") if _state(shape.element, marks) else ("paper",)
        group = _group_for(pen, shape.element, elements, marks)
        draw_shape(Figure(group, shape, elements, fills, events[shape.element]))
    for shape in plane.shapes:
        _draw_counts(pen, shape, marks)
        _draw_note(pen, shape, marks)


def _depth(part: Shape | Edge) -> tuple[int, float]:
    """The painting order: containers, then sequence flows, then other shapes, so that no flow covers a label.

    Larger shapes come first, so that none hides an event on its border. Other edges come last, as they may end inside
    a shape.
    """
    if isinstance(part, Edge):
        return (1 if kind_of(part.element) == "sequenceFlow" else 3), 0
    is_holder = part.expanded or kind_of(part.element) in ("participant", "lane", "group")
    return (0 if is_holder else 4 if kind_of(part.element) == "message" else 2), -part.box.width * part.box.height


def _state(element: Element, marks: Marks) -> str | None:
    states = {"incident": marks.incidents, "waiting": marks.waiting, "visited": marks.visited}
    return next((state for state, ids in states.items() if id_of(element) in ids), None)


def _group_for(pen: Pen, element: Element, elements: Elements, marks: Marks) -> Pen:
    element_id, state = id_of(element), _state(element, marks)
    looks = {"class_": f"bpmn-element bpmn-{state}", "color": _COLOURS[state]} if state else {"class_": "bpmn-element"}
    pen = pen.inner(data_element=element_id, stroke="currentColor", **looks)
    noun = " ".join([*elements.triggers(element), noun_of(element)]).capitalize()
    facts = [f"{noun}: {' '.join(elements.label(element).split()) or element_id}"]
    nouns = ("waiting instance", "stopped instance") if marks.of_instances else ("waiter", "incident")
    for what, counts in zip(nouns, (marks.waiting, marks.incidents), strict=True):
        if count := counts.get(element_id):
            facts.append(f"{count:,} {what}{'' if count == 1 else 's'}")
    facts += [marks.notes[element_id]] if element_id in marks.notes else []
    pen.add("title").text = ", ".join([*facts, "visited"] if state == "visited" else facts)
    return pen


def _draw_counts(pen: Pen, shape: Shape, marks: Marks) -> None:
    """Badges on the top right corner. The incidents' badge also has a "!", for colour-blind readers."""
    element_id, right = id_of(shape.element), shape.box.right + 10
    for state, counts, sign in (("incident", marks.incidents, "! "), ("waiting", marks.waiting, "")):
        if count := counts.get(element_id):
            text = Paragraph((f"{sign}{count:,}",), 11)
            width = max(20, text.width + 12)
            box = centred(Point(right - width / 2, shape.box.y - 2), width, 20)
            badge = pen.inner(class_=f"bpmn-count bpmn-{state}", color=_COLOURS[state], font_weight="bold")
            badge.group.attrib.update({"data-count-of": element_id, "aria-hidden": "true"})
            badge.rectangle(box, "ink", rx=10)
            badge.write(text, box.centre, fill="paper")
            right = box.x - 3


def _draw_note(pen: Pen, shape: Shape, marks: Marks) -> None:
    """Above the shape and its badges, since labels, markers and boundary events are below."""
    if note := marks.notes.get(element_id := id_of(shape.element)):
        text = Paragraph((note,), 10)
        box = centred(Point(shape.box.centre.x, shape.box.y - 22), text.width + 10, 16)
        label = pen.inner(class_="bpmn-note", stroke="currentColor", stroke_width="0.5")
        label.group.attrib.update({"data-note-of": element_id, "aria-hidden": "true"})
        label.rectangle(box, "paper", rx=4)
        label.write(text, box.centre)
