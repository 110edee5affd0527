"""The small symbols of the notation, each drawn around (0, 0) and about 20 units across."""

from orchestrator.diagrams.geometry import Point
from orchestrator.diagrams.pen import Fill, Pen

_CIRCLE = "M-{0} 0a{0} {0} 0 1 0 {1} 0a{0} {0} 0 1 0 -{1} 0Z"


def _circle(radius: float) -> str:
    return _CIRCLE.format(radius, 2 * radius)


# An outline, which is filled where the symbol is thrown, and the lines drawn over it.
_SYMBOLS: dict[str, tuple[str, str]] = {
    # Triggers
    "message": ("M-9 -6H9V6H-9Z", "M-9 -6L0 1L9 -6"),
    "sent": ("M-8 -6.5H8L0 -0.6ZM-9 -4.4L0 2.2L9 -4.4V6H-9Z", ""),
    "timer": (_circle(10), "M2 -7L0 0H5M0 -10v2M0 10v-2M-10 0h2M10 0h-2M5 -8.7l-1 1.8M-5 -8.7l1 1.8M5 8.7l-1 -1.8"
              "M-5 8.7l1 -1.8M8.7 -5l-1.8 1M8.7 5l-1.8 -1M-8.7 -5l1.8 1M-8.7 5l1.8 -1"),
    "signal": ("M0 -10L9 6H-9Z", ""),
    "error": ("M-8 8L-4 -8L2.5 1L8 -8L4 8L-2.5 -1Z", ""),
    "escalation": ("M0 -10L7 8L0 1.5L-7 8Z", ""),
    "compensate": ("M-10 0L-2 -6V6ZM-2 0L6 -6V6Z", ""),
    "conditional": ("M-7 -8H7V8H-7Z", "M-4.5 -5h9M-4.5 -1.7h9M-4.5 1.7h9M-4.5 5h9"),
    "link": ("M-8 -3H2V-7L9 0L2 7V3H-8Z", ""),
    "cancel": ("M-8 -5L-5 -8L0 -3L5 -8L8 -5L3 0L8 5L5 8L0 3L-5 8L-8 5L-3 0Z", ""),
    "terminate": (_circle(10), ""),
    "multiple": ("M0 -9.5L9 -3L5.6 7.7H-5.6L-9 -3Z", ""),
    "parallelMultiple": ("M-2.5 -9h5v6.5H9v5H2.5V9h-5V2.5H-9v-5h6.5Z", ""),
    # Tasks
    "serviceTask": ("M-1.6 -8h3.2l.5 2.4l2 -1.3l2.8 2.8l-1.3 2l2.4 .5v3.2l-2.4 .5l1.3 2l-2.8 2.8l-2 -1.3l-.5 2.4h-3.2"
                    "l-.5 -2.4l-2 1.3l-2.8 -2.8l1.3 -2l-2.4 -.5v-3.2l2.4 -.5l-1.3 -2l2.8 -2.8l2 1.3Z", _circle(2.6)),
    "userTask": ("M-7.5 8V5Q-7.5 .5 -2 0H2Q7.5 .5 7.5 5V8ZM-3.8 -4a3.8 3.8 0 1 0 7.6 0a3.8 3.8 0 1 0 -7.6 0Z",
                 "M-4 5v3M4 5v3"),
    "manualTask": ("M-9 -2L-5 -6H2q1.5 1.2 0 2.5H8q2 1.2 0 2.5q1.5 1.2 -.5 2.5q1 1.2 -1 2.5q.5 2 -1.5 2.5H-7L-9 5Z",
                   "M-3 -3.5H2M1 -1H8M1 1.5H7.5M1 4H6.5"),
    "scriptTask": ("M-4 -8H8C1 -3 10 2 4 8H-8C-1 2 -10 -3 -4 -8Z", "M-3 -4h6M-2.5 0h6M-2.5 4h6"),
    "businessRuleTask": ("M-9 -6.5H9V6.5H-9Z", "M-9 -4.5H9M-9 -3H9M-9 2H9M-4 -3V6.5"),
    # Markers of activities and data
    "collapsed": ("M-7 -7H7V7H-7Z", "M-4 0H4M0 -4V4"),
    "loop": ("", "M-3.5 5A6 6 0 1 1 2.5 5.5M-7.5 5H-3.5V1"),
    "parallel": ("", "M-4.5 -6V6h1V-6ZM-.5 -6V6h1V-6ZM3.5 -6V6h1V-6Z"),
    "sequential": ("", "M-6 -4.5H6v1H-6ZM-6 -.5H6v1H-6ZM-6 3.5H6v1H-6Z"),
    "adHoc": ("", "M-7 2C-3 -8 3 8 7 -2C3 6 -3 -6 -7 2"),
    # Gateways, for a diamond 50 across
    "exclusiveGateway": ("M-8 -7L-6 -9L0 -2L6 -9L8 -7L2 0L8 7L6 9L0 2L-6 9L-8 7L-2 0Z", ""),
    "parallelGateway": ("M-1.4 -12h2.8v10.6H12v2.8H1.4V12h-2.8V1.4H-12v-2.8h10.6Z", ""),
}  # fmt: skip


def symbol(pen: Pen, name: str, centre: Point, scale: float = 1, *, filled: bool = False, turn: float = 0) -> None:
    outline, lines = _SYMBOLS["sent" if filled and name == "message" else name]
    fill: Fill = "ink" if filled and not lines else "none"
    pen = pen.at(centre, scale, turn)
    if outline:
        pen.path(outline, fill)
    if lines:
        pen.path(lines)
