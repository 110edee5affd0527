"""The standard notation of everything that has bounds."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.layout import ACTIVITIES, EVENTS, GATEWAYS, SCOPES
from orchestrator.diagrams.elements import DATA, Elements, children, flag, kind_of
from orchestrator.diagrams.geometry import Box, Point, centred
from orchestrator.diagrams.pen import Fill, Pen
from orchestrator.diagrams.planes import Shape
from orchestrator.diagrams.symbols import symbol
from orchestrator.diagrams.text_wrap import LABEL_WIDTH, LINE_HEIGHT, fit, width_of, wrap_label

HEADER = 30  # The band that holds the name of a pool or lane.
_TASK_SYMBOLS = {"sendTask": "message", "receiveTask": "message"} | {
    kind: kind for kind in ("serviceTask", "userTask", "manualTask", "scriptTask", "businessRuleTask")
}


@dataclass(frozen=True, slots=True)
class Figure:
    """A shape as it is being drawn. `fills` are laid over each other within its outline."""

    pen: Pen
    shape: Shape
    elements: Elements
    fills: tuple[Fill, ...]
    boundary_events: list[Box]

    @property
    def label(self) -> str:
        return self.elements.label(self.shape.element)


def draw_shape(figure: Figure) -> None:
    notation = _NOTATION.get(kind_of(figure.shape.element), _activity)
    if notation in (_event, _gateway, _data, _message, _conversation):
        _label_beside(figure)  # First, so that the label's background does not cover the shape.
    notation(figure)


def write_label(pen: Pen, text: str, place: Box) -> None:
    """Write a label near the bounds that the file gives. They were measured for another font, so they are a guide."""
    paragraph = wrap_label(text, max(place.width + 4, LABEL_WIDTH))
    pitch = paragraph.size * LINE_HEIGHT
    for index, line in enumerate(paragraph.lines):
        middle = Point(place.centre.x, place.y + pitch * (index + 0.5))
        behind = centred(middle, width_of(line, paragraph.size), pitch - 1)
        pen.rectangle(behind, "paper", stroke="none", fill_opacity=0.85)
    pen.write(paragraph, Point(place.centre.x, place.y + paragraph.height / 2))


def draw_envelope(pen: Pen, centre: Point, width: float, *, shaded: bool = False) -> None:
    box = centred(centre, width, width * 2 / 3)
    pen.rectangle(box, "paper", stroke="none")
    if shaded:
        pen.rectangle(box, "tint")
    symbol(pen, "message", centre, width / 18)


def _label_beside(figure: Figure) -> None:
    box, place = figure.shape.box, figure.shape.label
    if place is None or box.holds(place.centre):
        place = Box(box.centre.x - LABEL_WIDTH / 2, box.bottom + 5, LABEL_WIDTH, 0)
    write_label(figure.pen, figure.label, place)


def _event(figure: Figure) -> None:
    pen, element, box = figure.pen, figure.shape.element, figure.shape.box
    kind, radius = kind_of(element), min(box.width, box.height) / 2
    ring = pen if _interrupts(element) else pen.inner(stroke_dasharray="5 3.5")
    for fill in figure.fills:
        ring.circle(box.centre, radius, fill, stroke_width=3.5 if kind == "endEvent" else 1.4)
    if kind not in ("startEvent", "endEvent"):
        ring.circle(box.centre, radius * 0.83, stroke_width=1.2)
    _trigger(figure, element, box.centre, radius / 18)


def _interrupts(event: Element) -> bool:
    return flag(event, "cancelActivity", default=True) and flag(event, "isInterrupting", default=True)


def _trigger(figure: Figure, event: Element, centre: Point, scale: float) -> None:
    triggers = figure.elements.triggers(event)
    if len(triggers) > 1:
        triggers = ["parallelMultiple" if flag(event, "parallelMultiple") else "multiple"]
    for trigger in triggers:
        symbol(figure.pen, trigger, centre, scale, filled=kind_of(event) in ("endEvent", "intermediateThrowEvent"))


def _gateway(figure: Figure) -> None:
    pen, element, box = figure.pen, figure.shape.element, figure.shape.box
    kind, centre, scale = kind_of(element), box.centre, min(box.width, box.height) / 50
    corners = Point(centre.x, box.y), Point(box.right, centre.y), Point(centre.x, box.bottom), Point(box.x, centre.y)
    for fill in figure.fills:
        pen.line(*corners, fill=fill, closed=True)
    if kind == "inclusiveGateway":
        pen.circle(centre, 11 * scale, stroke_width=2.5)
    elif kind == "complexGateway":
        for turn in (0, 45):
            symbol(pen, "parallelGateway", centre, scale, filled=True, turn=turn)
    elif kind == "eventBasedGateway":
        for radius in (14,) if flag(element, "instantiate") else (14, 11.5):
            pen.circle(centre, radius * scale, stroke_width=1)
        needs_all = element.get("eventGatewayType") == "Parallel"
        symbol(pen, "parallelMultiple" if needs_all else "multiple", centre, scale * 0.85)
    else:
        symbol(pen, kind, centre, scale, filled=True)


def _activity(figure: Figure) -> None:
    pen, element, box = figure.pen, figure.shape.element, figure.shape.box
    kind = kind_of(element)
    is_open = figure.shape.expanded and kind in SCOPES | {"callActivity"}
    border = pen.inner(stroke_dasharray="1.5 3.5") if flag(element, "triggeredByEvent") else pen
    for fill in figure.fills[:1] if is_open else figure.fills:
        border.rectangle(box, fill, rx=9, stroke_width=3.5 if kind == "callActivity" else 1.5)
    if kind == "transaction":
        pen.rectangle(box.grown(-3.5), rx=6, stroke_width=1.2)

    calls_task = kind_of(figure.elements.find(element.get("calledElement"))).startswith("global")
    has_symbol = not is_open and _corner_symbol(figure)
    markers = _markers(element, is_collapsed=kind in SCOPES | {"callActivity"} and not is_open and not calls_task)
    for index, marker in enumerate(markers):
        centre = Point(box.centre.x + 17 * (index - (len(markers) - 1) / 2), box.bottom - 10)
        symbol(pen, marker, centre, 0.8 if marker == "compensate" else 0.95)

    if is_open:
        paragraph = fit(figure.label, box.width - 20, 30)
        pen.write(paragraph, Point(box.x + 10 + paragraph.width / 2, box.y + 6 + paragraph.height / 2), align_left=True)
        return
    top, bottom = box.y + (20 if has_symbol else 2), box.bottom - (18 if markers else 2)
    seats = [seat for seat in figure.boundary_events if seat.y > box.centre.y]
    bottom = min([bottom, *(seat.y for seat in seats if abs(seat.centre.x - box.centre.x) < box.width / 3)])
    paragraph = fit(figure.label, box.width - 8, bottom - top)
    y = max(min(box.centre.y, bottom - paragraph.height / 2), top + paragraph.height / 2)
    pen.write(paragraph, Point(box.centre.x, y))


def _corner_symbol(figure: Figure) -> bool:
    pen, element, box = figure.pen, figure.shape.element, figure.shape.box
    corner = Point(box.x + 14, box.y + 13)
    called = figure.elements.find(element.get("calledElement"))
    kind = kind_of(element if called is None else called).replace("global", "")
    kind = kind[:1].lower() + kind[1:]
    if kind == "receiveTask" and flag(element, "instantiate"):
        pen.circle(corner, 9.5, stroke_width=1)
        symbol(pen, "message", corner, 0.65)
    elif kind in _TASK_SYMBOLS:
        symbol(pen, _TASK_SYMBOLS[kind], corner, 0.9, filled=kind == "sendTask")
    elif flag(element, "triggeredByEvent") and (starts := children(element, "startEvent")):
        pen.circle(corner, 9.5, stroke_width=1, stroke_dasharray="none" if _interrupts(starts[0]) else "3 2.5")
        _trigger(figure, starts[0], corner, 0.6)
    else:
        return False
    return True


def _markers(activity: Element, *, is_collapsed: bool) -> list[str]:
    markers = ["loop" for _ in children(activity, "standardLoopCharacteristics")]
    for loop in children(activity, "multiInstanceLoopCharacteristics"):
        markers.append("sequential" if flag(loop, "isSequential") else "parallel")
    present = {
        "compensate": flag(activity, "isForCompensation"),
        "collapsed": is_collapsed,
        "adHoc": kind_of(activity) == "adHocSubProcess",
    }
    return markers + [marker for marker, is_present in present.items() if is_present]


def _pool_or_lane(figure: Figure) -> None:
    pen, element, box = figure.pen, figure.shape.element, figure.shape.box
    pen.rectangle(box, stroke_width=1.2)
    is_pool = kind_of(element) == "participant"
    if any(each.get("maximum", "1") not in ("0", "1") for each in children(element, "participantMultiplicity")):
        symbol(pen, "parallel", Point(box.centre.x, box.bottom - 10))
    if is_pool and not figure.shape.expanded:
        pen.write(fit(figure.label, box.width - 10, box.height), box.centre)
        return
    horizontal = figure.shape.horizontal
    header = Box(box.x, box.y, HEADER, box.height) if horizontal else Box(box.x, box.y, box.width, HEADER)
    if is_pool:
        pen.rectangle(header, stroke_width=1.2)
    paragraph = fit(figure.label, (box.height if horizontal else box.width) - 6, HEADER)
    pen.at(header.centre, turn=-90 if horizontal else 0).write(paragraph, Point(0, 0))


def _data(figure: Figure) -> None:
    pen, element, box = figure.pen, figure.shape.element, figure.shape.box
    kind = kind_of(element)
    if kind.startswith("dataStore"):
        width, rim = round(box.width, 2), round(box.height / 8, 2)
        arc, wall = f"a{width / 2} {rim} 0 0 0", round(box.height - 2 * rim, 2)
        drum = pen.at(Point(box.x, box.y + rim))
        drum.path(f"M0 0v{wall}{arc} {width} 0v-{wall}{arc} -{width} 0Z", "paper")
        drum.path("".join(f"M0 {round(rim * 0.7 * step, 2)}{arc} {width} 0" for step in range(3)))
        pen.covered.append(box)
    else:
        fold = min(box.width, box.height) / 3
        crease = Point(box.right - fold, box.y), Point(box.right, box.y + fold)
        corners = Point(box.right, box.bottom), Point(box.x, box.bottom), Point(box.x, box.y)
        pen.line(*crease, *corners, fill="paper", closed=True, stroke_width=1.1)
        pen.line(crease[0], Point(crease[0].x, crease[1].y), crease[1], stroke_width=1.1)
        if kind in ("dataInput", "dataOutput"):
            symbol(pen, "link", Point(box.x + 9, box.y + 9), 0.65, filled=kind == "dataOutput")
        referred = figure.elements.find(element.get("dataObjectRef"))
        if flag(element if referred is None else referred, "isCollection"):
            symbol(pen, "parallel", Point(box.centre.x, box.bottom - 8), 0.8)


def _annotation(figure: Figure) -> None:
    box = figure.shape.box
    bracket = [Point(box.x + 12, box.y), Point(box.x, box.y), Point(box.x, box.bottom), Point(box.x + 12, box.bottom)]
    figure.pen.line(*bracket, stroke_width=1.1)
    paragraph = fit(figure.label, max(box.width - 6, 60), max(box.height, 30))
    figure.pen.write(paragraph, Point(box.x + 5 + paragraph.width / 2, box.centre.y), align_left=True)


def _group(figure: Figure) -> None:
    box = figure.shape.box
    figure.pen.rectangle(box, rx=9, stroke_width=1.1, stroke_dasharray="9 4 1 4")
    write_label(figure.pen, figure.label, figure.shape.label or Box(box.x, box.y + 5, box.width, 0))


def _message(figure: Figure) -> None:
    draw_envelope(figure.pen, figure.shape.box.centre, figure.shape.box.width)


def _conversation(figure: Figure) -> None:
    box = figure.shape.box
    left, right, middle = box.x + box.width / 4, box.right - box.width / 4, box.centre.y
    top = Point(box.x, middle), Point(left, box.y), Point(right, box.y)
    bottom = Point(box.right, middle), Point(right, box.bottom), Point(left, box.bottom)
    kind = kind_of(figure.shape.element)
    figure.pen.line(*top, *bottom, fill="paper", closed=True, stroke_width=3.5 if kind == "callConversation" else 1.5)
    if kind == "subConversation":
        symbol(figure.pen, "collapsed", Point(box.centre.x, box.bottom - 8), 0.8)


_NOTATION: dict[str, Callable[[Figure], None]] = {
    **dict.fromkeys(EVENTS, _event),
    **dict.fromkeys(GATEWAYS, _gateway),
    **dict.fromkeys(ACTIVITIES, _activity),
    **dict.fromkeys(DATA, _data),
    **dict.fromkeys(("participant", "lane"), _pool_or_lane),
    **dict.fromkeys(("conversation", "subConversation", "callConversation"), _conversation),
    "textAnnotation": _annotation,
    "group": _group,
    "message": _message,
}
