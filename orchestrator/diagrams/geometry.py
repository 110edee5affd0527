"""Points and boxes, in the units of BPMN DI: x grows to the right and y downwards."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Point(NamedTuple):
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return Point(self.x + self.width / 2, self.y + self.height / 2)

    def moved(self, x: float, y: float) -> "Box":
        return Box(self.x + x, self.y + y, self.width, self.height)

    def grown(self, margin: float) -> "Box":
        margin = max(margin, -self.width / 2, -self.height / 2)
        return Box(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def holds(self, point: Point) -> bool:
        return self.x < point.x < self.right and self.y < point.y < self.bottom

    def border_towards(self, point: Point) -> Point:
        """Where the line from the centre to `point` leaves the box."""
        x, y = self.centre
        dx, dy = point.x - x, point.y - y
        reach = max(abs(dx) / (self.width / 2 or 1), abs(dy) / (self.height / 2 or 1), 1)
        return Point(x + dx / reach, y + dy / reach)


def centred(centre: Point, width: float, height: float) -> Box:
    return Box(centre.x - width / 2, centre.y - height / 2, width, height)


def around(boxes: Iterable[Box]) -> Box:
    boxes = list(boxes) or [Box(0, 0, 0, 0)]
    x, y = min(box.x for box in boxes), min(box.y for box in boxes)
    return Box(x, y, max(box.right for box in boxes) - x, max(box.bottom for box in boxes) - y)


def number(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".")
