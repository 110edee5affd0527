"""The standard notation of flows and associations."""

import math
from itertools import pairwise

from orchestrator.bpmn.reading.layout import ACTIVITIES
from orchestrator.diagrams.elements import Elements, children, id_of, kind_of
from orchestrator.diagrams.geometry import Box, Point
from orchestrator.diagrams.pen import Pen
from orchestrator.diagrams.planes import Edge
from orchestrator.diagrams.shapes import draw_envelope, write_label
from orchestrator.diagrams.text_wrap import wrap_label

# Each is drawn at one end of an edge, with x pointing from there along the edge.
_ARROW = "M1 0L10 -4V4Z"
_OPEN_ARROW = "M9 -4.5L1 0L9 4.5"
_DEFAULT_SLASH = "M7 5L13 -5"
_CONDITION_DIAMOND = "M0 0L8 -4.5L16 0L8 4.5Z"


def draw_edge(pen: Pen, edge: Edge, elements: Elements) -> None:
    element, points = edge.element, edge.points
    kind = kind_of(element)
    tail, head = points[:2], points[:-3:-1]
    if kind == "sequenceFlow":
        pen.line(*points)
        _at_end(pen, *head).path(_ARROW, "ink")
        source = elements.ends(element)[0]
        if source is not None and source.get("default", "").strip() == id_of(element):
            _at_end(pen, *tail).path(_DEFAULT_SLASH, stroke_width=1.5)
        elif kind_of(source) in ACTIVITIES and children(element, "conditionExpression"):
            _at_end(pen, *tail).path(_CONDITION_DIAMOND, "paper")
    elif kind == "messageFlow":
        pen.line(*points, stroke_width=1.2, stroke_dasharray="7 5")
        pen.circle(points[0], 3.5, "paper", stroke_width=1.1)
        _at_end(pen, *head).path(_ARROW, "paper")
        if edge.envelope:
            draw_envelope(pen, _middle(*_longest_segment(points)), 24, shaded=edge.envelope == "non_initiating")
    elif kind == "conversationLink":
        pen.line(*points, stroke_width=4)
    else:
        pen.line(*points, stroke_dasharray="0.5 4.5")
        direction = element.get("associationDirection", "None") if kind == "association" else "One"
        for end in {"One": [head], "Both": [head, tail]}.get(direction, []):
            _at_end(pen, *end).path(_OPEN_ARROW)
    if text := elements.label(element):
        write_label(pen, text, edge.label or label_place(text, points))


def label_place(text: str, points: tuple[Point, ...]) -> Box:
    """Above the first horizontal segment with room for the text, or else beside the longest segment."""
    paragraph = wrap_label(text)
    width, height = paragraph.width, paragraph.height
    for start, end in pairwise(points):
        if abs(start.y - end.y) < 1 and abs(end.x - start.x) >= width + 16:
            x = start.x + 8 if start.x < end.x else start.x - 8 - width
            return Box(x, start.y - height - 4, width, height)
    start, end = _longest_segment(points)
    x, y = _middle(start, end)
    if abs(start.x - end.x) > abs(start.y - end.y):
        return Box(x - width / 2, y - height - 4, width, height)
    return Box(x + 5, y - height / 2, width, height)


def _longest_segment(points: tuple[Point, ...]) -> tuple[Point, Point]:
    return max(pairwise(points), key=lambda stretch: math.dist(*stretch))


def _middle(start: Point, end: Point) -> Point:
    return Point((start.x + end.x) / 2, (start.y + end.y) / 2)


def _at_end(pen: Pen, end: Point, towards: Point) -> Pen:
    return pen.at(end, turn=math.degrees(math.atan2(towards.y - end.y, towards.x - end.x)))
