"""Writing SVG that is safe inside any page: it has no ids, no style attributes and no unescaped text.

Lines and text use `currentColor`, and backgrounds have the class `bpmn-paper`, so a stylesheet can recolour both.
"""

from typing import Literal

from lxml import etree

from orchestrator.bpmn.document import Element
from orchestrator.diagrams.geometry import Box, Point, centred, number
from orchestrator.diagrams.text_wrap import LINE_HEIGHT, Paragraph

SVG = "http://www.w3.org/2000/svg"
INK = "#22272e"
PAPER = "#ffffff"

Fill = Literal["none", "paper", "ink", "tint"]
_FILLS: dict[Fill, dict[str, str]] = {
    "none": {},
    "paper": {"class": "bpmn-paper", "fill": PAPER},
    "ink": {"fill": "currentColor"},
    "tint": {"fill": "currentColor", "fill-opacity": "0.12", "stroke": "none"},
}


class Pen:
    """Draws into one group. `covered` collects the bounds of all that is drawn, also in inner groups."""

    def __init__(self, group: Element, covered: list[Box]) -> None:
        self.group = group
        self.covered = covered

    def add(self, tag: str, fill: Fill = "none", **attributes: str | float) -> Element:
        """Add an element. In the name of an attribute, an underscore stands for a dash."""
        written = {
            name.rstrip("_").replace("_", "-"): value if isinstance(value, str) else number(value)
            for name, value in attributes.items()
        }
        return etree.SubElement(self.group, f"{{{SVG}}}{tag}", _FILLS[fill] | written)

    def inner(self, **attributes: str | float) -> "Pen":
        return Pen(self.add("g", "none", **attributes), self.covered)

    def at(self, origin: Point, scale: float = 1, turn: float = 0) -> "Pen":
        """A pen with its own coordinates, for a symbol."""
        steps = [f"translate({number(origin.x)} {number(origin.y)})"]
        steps += [f"scale({number(scale)})"] if scale != 1 else []
        steps += [f"rotate({number(turn)})"] if turn else []
        return Pen(self.add("g", transform=" ".join(steps), stroke_width=1.1), [])

    def path(self, outline: str, fill: Fill = "none", **attributes: str | float) -> None:
        self.add("path", fill, d=outline, **attributes)

    def line(self, *points: Point, fill: Fill = "none", closed: bool = False, **attributes: str | float) -> None:
        self.covered += (Box(*point, 0, 0) for point in points)
        steps = "L".join(f"{number(x)} {number(y)}" for x, y in points)
        self.path(f"M{steps}{'Z' if closed else ''}", fill, **attributes)

    def rectangle(self, box: Box, fill: Fill = "none", **attributes: str | float) -> None:
        self.covered.append(box)
        self.add("rect", fill, x=box.x, y=box.y, width=box.width, height=box.height, **attributes)

    def circle(self, centre: Point, radius: float, fill: Fill = "none", **attributes: str | float) -> None:
        self.covered.append(centred(centre, 2 * radius, 2 * radius))
        self.add("circle", fill, cx=centre.x, cy=centre.y, r=radius, **attributes)

    def write(self, paragraph: Paragraph, centre: Point, *, align_left: bool = False, fill: Fill = "ink") -> None:
        """Write around a centre, each line centred or, if `align_left`, all starting at the left."""
        if not paragraph.lines:
            return
        box = centred(centre, paragraph.width, paragraph.height)
        self.covered.append(box)
        anchor, x = ("start", box.x) if align_left else ("middle", centre.x)
        text = Pen(self.add("text", fill, stroke="none", font_size=paragraph.size, text_anchor=anchor), [])
        for index, line in enumerate(paragraph.lines):
            text.add("tspan", x=x, y=box.y + paragraph.size * (LINE_HEIGHT * index + 0.95)).text = line
