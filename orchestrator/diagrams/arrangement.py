"""From the columns and rows of one scope to coordinates: the bounds of its nodes, and right-angled edges between."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.layout import ACTIVITIES, GATEWAYS
from orchestrator.diagrams.edges import label_place
from orchestrator.diagrams.elements import Elements, kind_of
from orchestrator.diagrams.geometry import Box, Point, centred
from orchestrator.diagrams.grid import Grid, Link, Row
from orchestrator.diagrams.planes import Edge, Plane, Shape
from orchestrator.diagrams.text_wrap import LABEL_WIDTH, Paragraph, wrap_label

EVENT = 36
BOUNDARY_PITCH = LABEL_WIDTH + 20  # Between boundary events, so that each has room for its label.
_COLUMN_GAP = 40
_ROW_GAP = 30


@dataclass(slots=True)
class Block:
    """Something of a known size, with what is drawn inside it relative to its top left corner."""

    width: float
    height: float
    inside: Plane | None = None
    boundaries: list[Element] = field(default_factory=list)


class Arrangement:
    """`plane` holds the result, and `lane_tops` the y at which each lane begins, with the whole height last."""

    def __init__(
        self,
        elements: Elements,
        blocks: Mapping[Element, Block],
        links: Sequence[Link],
        lanes: Mapping[Element, int],
        lane_count: int,
    ) -> None:
        self.plane = Plane(None)
        self._elements = elements
        self._blocks = blocks
        self._grid = Grid(list(blocks), links, lanes)
        self._boxes: dict[Element, Box] = {}
        self._rows_in: dict[int, list[Row]] = defaultdict(list)
        self._turns: dict[int, dict[Element, int]] = defaultdict(dict)
        self._ports: dict[tuple[Element, bool], bool] = {}  # (node, at its bottom) -> whether links leave there.
        self._measure_columns(links)
        self._measure_rows(links, lane_count)
        levels = {link.boundary: self._grid.level[link] for link in links}
        for node in blocks:
            self._place(node, levels)
        for link in sorted(links, key=self._grid.loops.__contains__):
            points = self._route(link)
            text = elements.label(link.element)
            self.plane.edges.append(Edge(link.element, points, label_place(text, points) if text else None))

    def _label(self, element: Element) -> Paragraph:
        """The label that stands outside an element."""
        return wrap_label("" if kind_of(element) in ACTIVITIES else self._elements.label(element))

    def _measure_columns(self, links: Sequence[Link]) -> None:
        column = self._grid.column
        self._widths = [0.0] * (max(column.values(), default=0) + 1)
        gaps = [float(_COLUMN_GAP)] * len(self._widths)
        for node, block in self._blocks.items():
            self._widths[column[node]] = max(self._widths[column[node]], block.width, self._label(node).width - 20)
            for event in block.boundaries:
                gaps[column[node]] = max(gaps[column[node]], self._label(event).width - 10)
        for link in links:
            gaps[column[link.source]] = max(gaps[column[link.source]], self._label(link.element).width + 24)
        self._lefts = [0.0, *accumulate(round(width + gap) for width, gap in zip(self._widths, gaps, strict=True))]
        self.width = self._lefts[-1] - gaps[-1]

    def _measure_rows(self, links: Sequence[Link], lane_count: int) -> None:
        above: dict[Row, float] = defaultdict(float, {Row(lane, 0): 20 for lane in range(lane_count)})
        below: dict[Row, float] = defaultdict(float, above)
        for node, block in self._blocks.items():
            row, label = self._grid.row[node], self._label(node).height + 5
            over, under = (label, 0.0) if kind_of(node) in GATEWAYS else (0.0, label)
            under = max([under, *(EVENT / 2 + self._label(event).height for event in block.boundaries)])
            above[row] = max(above[row], block.height / 2 + over)
            below[row] = max(below[row], block.height / 2 + under)
        for link in links:
            row = self._grid.level[link]
            above[row] = max(above[row], self._label(link.element).height)
        self._middles: dict[Row, float] = {}
        self._bottoms: dict[Row, float] = {}
        self.lane_tops: list[float] = []
        y = 0.0
        for row in sorted(above):
            if row.lane == len(self.lane_tops):
                self.lane_tops.append(y)
            self._middles[row] = round(y + _ROW_GAP / 2 + above[row])
            y = self._bottoms[row] = round(self._middles[row] + below[row] + _ROW_GAP / 2)
        self.lane_tops.append(y)

    def _place(self, node: Element, levels: Mapping[Element | None, Row]) -> None:
        block, column, row = self._blocks[node], self._grid.column[node], self._grid.row[node]
        centre = Point(round(self._lefts[column] + self._widths[column] / 2), self._middles[row])
        box = self._boxes[node] = centred(centre, block.width, block.height)
        self._rows_in[column].append(row)
        text = self._label(node)
        top = box.y - 5 - text.height if kind_of(node) in GATEWAYS else box.bottom + 5
        label = Box(centre.x - text.width / 2, top, text.width, text.height) if text.lines else None
        self.plane.shapes.append(Shape(node, box, label, expanded=block.inside is not None))
        if block.inside:
            self.plane.include(block.inside, box.x, box.y)
        # The event whose flow runs highest is furthest right, so that the flows do not cross.
        for index, event in enumerate(sorted(block.boundaries, key=lambda event: levels.get(event, row))):
            seat = self._boxes[event] = centred(
                Point(box.right - 22 - index * BOUNDARY_PITCH, box.bottom), EVENT, EVENT
            )
            text = self._label(event)
            label = Box(seat.centre.x + 8, seat.bottom + 2, text.width, text.height) if text.lines else None
            self.plane.shapes.append(Shape(event, seat, label))

    def _route(self, link: Link) -> tuple[Point, ...]:
        points = [*self._leave(link), *reversed(self._enter(link))]
        return tuple(point for point, before in zip(points, [None, *points], strict=False) if point != before)

    def _leave(self, link: Link) -> list[Point]:
        """The points from the source to the row in which the link runs horizontally."""
        node, level = link.source, self._grid.level[link]
        box, y = self._boxes[node], self._middles[level]
        if link.boundary is not None:
            start = Point(self._boxes[link.boundary].centre.x, self._boxes[link.boundary].bottom)
            if y > start.y and self._is_clear(node, level):
                return [start, Point(start.x, y)]
            x, under = self._gap(self._grid.column[node], link.boundary), self._bottoms[self._grid.row[node]] - 5
            return [start, Point(start.x, under), Point(x, under), Point(x, y)]
        side = Point(box.right, box.centre.y)
        if y == side.y:
            return [side]
        if self._can_connect_vertically(link, node):
            return [Point(box.centre.x, box.bottom if y > side.y else box.y), Point(box.centre.x, y)]
        x = self._gap(self._grid.column[node], node)
        return [side, Point(x, side.y), Point(x, y)]

    def _enter(self, link: Link) -> list[Point]:
        """The points from the target back to the row in which the link runs horizontally."""
        node = link.target
        box, y = self._boxes[node], self._middles[self._grid.level[link]]
        side = Point(box.x, box.centre.y)
        if y == side.y:
            return [side]
        if link.source is not node and self._can_connect_vertically(link, node):
            return [Point(box.centre.x, box.bottom if y > side.y else box.y), Point(box.centre.x, y)]
        x = self._gap(self._grid.column[node] - 1, node)
        return [side, Point(x, side.y), Point(x, y)]

    def _can_connect_vertically(self, link: Link, node: Element) -> bool:
        """Whether the link can meet a node at its top or bottom, where no label, event or other node is in the way.

        Several links can share that point only if all of them arrive there, or all of them leave there.
        """
        level = self._grid.level[link]
        is_gateway, is_below = kind_of(node) in GATEWAYS, level > self._grid.row[node]
        label_is_between = bool(self._label(node).lines) and is_gateway != is_below
        suits = is_gateway or link in self._grid.loops
        if not suits or label_is_between or self._blocks[node].boundaries or not self._is_clear(node, level):
            return False
        leaves = node is link.source
        return self._ports.setdefault((node, is_below), leaves) == leaves

    def _is_clear(self, node: Element, level: Row) -> bool:
        own = self._grid.row[node]
        upper, lower = sorted((own, level))
        return not any(upper <= row <= lower and row != own for row in self._rows_in[self._grid.column[node]])

    def _gap(self, column: int, owner: Element) -> float:
        """An x in the gap after a column. Links of different owners get different ones, so that they stay apart."""
        turns = self._turns[column]
        return self._lefts[column + 1] - (20, 28, 14)[turns.setdefault(owner, len(turns)) % 3]
