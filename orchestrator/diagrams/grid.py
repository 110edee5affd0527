"""Placing the nodes of one scope in columns and rows, so that flows run to the right and cross no node.

A node's column is the length of the longest path to it, ignoring loops. Rows are filled one chain of nodes at a time.
The longest path comes first, and then its branches, from the last to the first. Each goes below everything that is
already in its columns, which nests branches without crossings. Every link gets a row in which it runs horizontally.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.bpmn.document import Element


class Row(NamedTuple):
    lane: int
    position: int


@dataclass(frozen=True, slots=True, eq=False)
class Link:
    """A flow or association. If it leaves a `boundary` event, `source` is the activity that the event sits on."""

    element: Element
    source: Element
    target: Element
    boundary: Element | None = None


class Grid:
    def __init__(self, nodes: Sequence[Element], links: Sequence[Link], lanes: Mapping[Element, int]) -> None:
        self.column = dict.fromkeys(nodes, 0)
        self.row: dict[Element, Row] = {}
        self.level: dict[Link, Row] = {}
        self.loops: set[Link] = set()
        self._lanes = lanes
        self._leaving: dict[Element, list[Link]] = defaultdict(list)
        self._longest_path = dict.fromkeys(nodes, 0)  # The length of the longest path from a node.
        self._occupied: set[tuple[int, Row]] = set()
        self._depth: dict[tuple[int, int], int] = defaultdict(int)  # By lane and column: the first free row.
        for link in links:
            self._leaving[link.source].append(link)

        self._arriving = Counter(link.target for link in links)
        self._merging: set[Element] = set()  # The nodes from which a merge can be reached.
        roots = sorted(nodes, key=lambda node: node in self._arriving)
        self._assign_columns(roots)
        for root in sorted(roots, key=lambda node: (self.column[node], -self._longest_path[node])):
            if root not in self.row:
                self._place_from(root)

    def _assign_columns(self, roots: Sequence[Element]) -> None:
        finished: list[Element] = []
        is_open: dict[Element, bool] = {}
        for root in roots:
            stack = [] if root in is_open else [(root, iter(self._leaving[root]))]
            while stack:
                node, links = stack[-1]
                is_open[node] = True
                if (link := next(links, None)) is None:
                    is_open[node] = False
                    finished.append(stack.pop()[0])
                elif link.target not in is_open:
                    stack.append((link.target, iter(self._leaving[link.target])))
                elif is_open[link.target]:
                    self.loops.add(link)
        for node in finished:
            onward = (self._longest_path[link.target] + 1 for link in self._forward(node) if link.boundary is None)
            self._longest_path[node] = max(onward, default=0)
            if self._arriving[node] > 1 or any(link.target in self._merging for link in self._forward(node)):
                self._merging.add(node)
        for node in reversed(finished):
            for link in self._forward(node):
                self.column[link.target] = max(self.column[link.target], self.column[node] + 1)

    def _forward(self, node: Element) -> list[Link]:
        return [link for link in self._leaving[node] if link not in self.loops]

    def _place_from(self, root: Element) -> None:
        pending = self._place_chain(root, None)
        while pending:
            link = pending.pop()
            if link.target in self.row:
                self._place_link(link)
            else:
                pending += self._place_chain(link.target, link)

    def _place_chain(self, first: Element, entry: Link | None) -> list[Link]:
        """Put the longest path from a node in one row, and return the links that branch off it."""
        lane = self._lanes.get(first, 0)
        chain, links = [first], [entry] if entry else []
        while onward := [link for link in self._forward(chain[-1]) if link.boundary is None]:
            link = max(onward, key=lambda link: (link.target not in self.row, self._longest_path[link.target]))
            if link.target not in self.row and self._lanes.get(link.target, 0) != lane:
                break
            links.append(link)
            if link.target in self.row:
                break
            chain.append(link.target)
        ends = [self.column[end] for link in links for end in (link.source, link.target)] or [self.column[first]]
        row = self._new_row(lane, min(ends), max(ends))
        self.row.update(dict.fromkeys(chain, row))
        self.level.update(dict.fromkeys(links, row))
        branches = [link for node in chain for link in reversed(self._branches(node))]
        # A loop is drawn around everything that it spans. So loops are placed last, the shortest first.
        loops = sorted((link for link in branches if link in self.loops), key=self._span, reverse=True)
        return [*loops, *(link for link in branches if link not in self.loops)]

    def _branches(self, node: Element) -> list[Link]:
        """Branches from top to bottom. One that merges again goes above one that ends, so that they do not cross."""
        links = (link for link in self._leaving[node] if link not in self.level)
        return sorted(links, key=lambda link: link.target not in self._merging)

    def _span(self, link: Link) -> int:
        return abs(self.column[link.target] - self.column[link.source])

    def _place_link(self, link: Link) -> None:
        left, right = sorted((self.column[link.source], self.column[link.target]))
        source_row, target_row = self.row[link.source], self.row[link.target]
        rows = [source_row, target_row] if link.boundary is None else [target_row] * (target_row > source_row)
        for row in rows if link not in self.loops and source_row != target_row else []:
            if not any((column, row) in self._occupied for column in range(left + 1, right)):
                self._occupy(row, left + 1, right - 1)
                self.level[link] = row
                return
        self.level[link] = self._new_row(max(source_row, target_row).lane, left, right)

    def _new_row(self, lane: int, left: int, right: int) -> Row:
        row = Row(lane, max(self._depth[lane, column] for column in range(left, right + 1)))
        self._occupy(row, left, right)
        return row

    def _occupy(self, row: Row, left: int, right: int) -> None:
        for column in range(left, right + 1):
            self._occupied.add((column, row))
            self._depth[row.lane, column] = max(self._depth[row.lane, column], row.position + 1)
