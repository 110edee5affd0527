import pytest
from lxml import etree

from orchestrator import ModelError, NotFound
from orchestrator.diagrams import Marks, draw
from orchestrator.diagrams.text_wrap import fit, wrap
from tests.unit.diagrams.pictures import SVG, edge, flows, groups, ink, lines, model, plane, shape

TRIGGERS = ("message", "signal", "timer", "conditional", "error", "escalation", "compensate", "link", "cancel")
TASKS = ("task", "serviceTask", "userTask", "manualTask", "sendTask", "receiveTask", "scriptTask", "businessRuleTask")
EVENTS = ("startEvent", "intermediateCatchEvent", "intermediateThrowEvent", "endEvent")
SEVERAL = "<timerEventDefinition/><signalEventDefinition/>"
NOTATIONS = [
    *((kind, "", f"<{trigger}EventDefinition/>") for kind in EVENTS for trigger in ("message", "signal", "link")),
    *(("boundaryEvent", 'cancelActivity="false"', f"<{trigger}EventDefinition/>") for trigger in TRIGGERS),
    ("startEvent", "", ""),
    ("startEvent", 'isInterrupting="false"', "<messageEventDefinition/>"),
    ("startEvent", "", SEVERAL),
    ("startEvent", 'parallelMultiple="true"', SEVERAL),
    ("endEvent", "", ""),
    ("endEvent", "", "<terminateEventDefinition/>"),
    *((kind, "", "") for kind in (*TASKS, "subProcess", "transaction", "adHocSubProcess", "callActivity")),
    ("receiveTask", 'instantiate="true"', ""),
    ("subProcess", 'triggeredByEvent="true"', ""),
    ("subProcess", 'triggeredByEvent="true"', "<startEvent><timerEventDefinition/></startEvent>"),
    ("callActivity", 'calledElement="global"', ""),
    ("task", 'isForCompensation="true"', ""),
    ("task", "", "<standardLoopCharacteristics/>"),
    ("task", "", "<multiInstanceLoopCharacteristics/>"),
    ("task", "", '<multiInstanceLoopCharacteristics isSequential="true"/>'),
    *((f"{kind}Gateway", "", "") for kind in ("exclusive", "inclusive", "parallel", "complex", "eventBased")),
    ("eventBasedGateway", 'instantiate="true"', ""),
    ("eventBasedGateway", 'instantiate="true" eventGatewayType="Parallel"', ""),
    *((kind, "", "") for kind in ("dataObject", "dataInput", "dataOutput", "dataStoreReference", "message")),
    ("dataObject", 'isCollection="true"', ""),
    *((kind, "", "") for kind in ("textAnnotation", "group", "lane", "conversation", "subConversation")),
    ("participant", "", '<participantMultiplicity maximum="3"/>'),
]


def test_every_kind_of_shape_looks_different():
    content = "".join(f'<{kind} id="n{n}" {more}>{inner}</{kind}>' for n, (kind, more, inner) in enumerate(NOTATIONS))
    shapes = [shape(f"n{n}") for n in range(len(NOTATIONS))]
    drawn = groups(model(content, beside='<globalUserTask id="global"/>', planes=plane("p", *shapes)))
    looks = {}
    for n, notation in enumerate(NOTATIONS):
        assert looks.setdefault(ink(drawn[f"n{n}"]), notation) == notation


def test_every_kind_of_edge_looks_different():
    ends = 'sourceRef="a" targetRef="b"'
    content = f"""<task id="a" default="e0"/><task id="b"/><sequenceFlow id="e0" {ends}/><sequenceFlow id="e1" {ends}/>
        <sequenceFlow id="e2" {ends}><conditionExpression>x</conditionExpression></sequenceFlow>
        <association id="e3" {ends}/><association id="e4" associationDirection="One" {ends}/>
        <association id="e5" associationDirection="Both" {ends}/><messageFlow id="e6" {ends}/>
        <messageFlow id="e7" messageRef="m" {ends}/><messageFlow id="e8" messageRef="m" {ends}/>"""
    shown = {7: 'messageVisibleKind="initiating"', 8: 'messageVisibleKind="non_initiating"'}
    edges = [edge(f"e{n}", (100, 40), (200, 40), attributes=shown.get(n, "")) for n in range(9)]
    drawn = groups(model(content, planes=plane("p", shape("a"), shape("b", 200), *edges)))
    assert len({ink(drawn[f"e{n}"]) for n in range(9)}) == 9


def test_the_files_own_layout_is_followed_and_fills_the_picture():
    parts = shape("a", -500, 300), shape("b", -100, 700), edge("a-b", (-450, 380), (-450, 740), (-100, 740))
    source = model(f'<task id="a"/><task id="b"/>{flows("a b")}', planes=plane("p", *parts))
    drawn = groups(source)
    assert [drawn["b"].find(f"{SVG}rect").get(name) for name in "xy"] == ["-100", "700"]
    assert drawn["a-b"].find(f"{SVG}path").get("d") == "M-450 380L-450 740L-100 740"
    assert drawn["a"].getparent().get("transform") == "translate(520 -280)"
    assert etree.fromstring(draw(source)).get("viewBox") == "0 0 540 520"


def test_what_holds_a_shape_is_painted_before_it():
    content = '<subProcess id="s"><task id="t"/></subProcess><boundaryEvent id="b" attachedToRef="t"/>'
    parts = shape("b", 80, 80, 36, 36), shape("t", 20, 20), shape("s", 0, 0, 300, 200)
    assert list(groups(model(content, planes=plane("p", *parts)))) == ["s", "t", "b"]


def test_names_stay_text_and_nothing_runs_or_is_fetched():
    name = '</title><script>alert("x")</script>'
    quoted = name.replace("<", "&lt;").replace('"', "&quot;")
    content = f'<task id="{quoted}" name="{quoted}"/><textAnnotation id="n"><text>{quoted}</text></textAnnotation>'
    source, marks = model(content), Marks(waiting={name: 1})
    parts = list(etree.fromstring(draw(source, marks=marks)).iter())
    assert {etree.QName(each).localname for each in parts} <= {"svg", "title", "g", "rect", "path", "text", "tspan"}
    assert not {key for each in parts for key in each.attrib} & {"style", "id", "href"}
    assert "<script" not in draw(source, marks=marks)
    assert groups(source)[name].findtext(f"{SVG}title") == f"Task: {name}"


def test_a_long_name_is_wrapped_and_its_title_is_whole():
    name = "Send the customer a reminder about the invoice"
    group = groups(model(f'<userTask id="t" name="{name}"/>'))["t"]
    assert len(lines(group)) > 2
    assert " ".join(lines(group)) == name
    assert group.findtext(f"{SVG}title") == f"User task: {name}"


@pytest.mark.parametrize(
    "text", ["word " * 300, "W" * 300, "注文を確認する" * 30, "a\n" * 90, "reserveStockForItem_v2"]
)
def test_any_text_fits_its_shape(text):
    paragraph = fit(text, 92, 60)
    assert paragraph.lines
    assert paragraph.width <= 92 + paragraph.size
    assert paragraph.height <= 60


def test_a_long_identifier_breaks_between_its_words():
    assert wrap("shop.reserve_stockItems", 50).lines == ("shop.", "reserve_", "stock", "Items")


def test_a_process_id_keeps_only_the_planes_of_that_process():
    planes = plane("p", shape("s")) + plane("s", shape("inner")) + plane("q", shape("other"))
    content = '<subProcess id="s"><task id="inner"/></subProcess>'
    source = model(content, beside='<process id="q"><task id="other"/></process>', planes=planes)
    assert list(groups(source)) == ["s", "inner", "other"]
    assert list(groups(source, process_id="p")) == ["s", "inner"]
    with pytest.raises(NotFound, match='no process "r"'):
        draw(source, process_id="r")


@pytest.mark.parametrize("broken", ["", shape("b", "NaN"), shape("b", "left"), shape("b", 0, 0, 0), shape("b", 1e300)])
def test_a_node_without_a_usable_place_is_not_left_out(broken):
    source = model(f'<task id="a"/><task id="b"/>{flows("a b")}', planes=plane("p", shape("a"), broken, shape("gone")))
    assert set(groups(source)) == {"a", "b", "a-b"}


@pytest.mark.parametrize("points", [(), ((5, 5),), ((5, 5), (5, 5)), ((5, 5), ("x", 1))])
def test_a_flow_without_usable_waypoints_is_drawn_straight(points):
    planes = plane("p", shape("a"), shape("b", 200), edge("a-b", *points))
    drawn = groups(model(f'<task id="a"/><task id="b"/>{flows("a b")}', planes=planes))
    assert drawn["a-b"].find(f"{SVG}path").get("d") == "M100 40L200 40"


def test_an_association_that_the_drawing_leaves_out_stays_out():
    content = '<task id="a"/><task id="b"/><association id="hidden" sourceRef="a" targetRef="b"/>'
    assert set(groups(model(content, planes=plane("p", shape("a"), shape("b", 200))))) == {"a", "b"}


def test_an_empty_process_gives_an_empty_picture():
    assert groups(model("")) == {}


@pytest.mark.parametrize("content", [b"not XML", b"<definitions/>"])
def test_what_is_not_bpmn_is_refused(content):
    with pytest.raises(ModelError, match="is not"):
        draw(content)
