from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from orchestrator.diagrams.elements import Elements
from orchestrator.diagrams.geometry import Box, around
from orchestrator.diagrams.layout import lay_out
from orchestrator.diagrams.planes import read_planes, write_plane
from tests.unit.diagrams.pictures import flows, groups, model


def laid_out(source):
    """The boxes and waypoints by id, after they have been written as BPMN DI and read again."""
    root = etree.fromstring(source)
    write_plane(root, lay_out(Elements(root), root.findall("{*}process")))
    (plane,) = read_planes(Elements(root))
    boxes = {each.element.get("id"): each.box for each in plane.shapes}
    return boxes, {each.element.get("id"): each.points for each in plane.edges}


def overlap(one, other):
    return one.x < other.right and other.x < one.right and one.y < other.bottom and other.y < one.bottom


def inside(inner, outer):
    return around([inner, outer]) == outer


def stretches(points):
    return [around([Box(*start, 0, 0), Box(*end, 0, 0)]) for start, end in pairwise(points)]


@st.composite
def graphs(draw):
    """Nodes of all sizes in lanes, boundary events, and flows between any of them."""
    kinds = draw(st.lists(st.sampled_from(["task", "exclusiveGateway", "endEvent", "subProcess"]), min_size=1))
    nodes = {f"n{n}": kind for n, kind in enumerate(kinds[:10])}
    hosts = [id for id, kind in nodes.items() if kind in ("task", "subProcess")]
    events = {
        f"b{n}": host for n, host in enumerate(draw(st.lists(st.sampled_from(hosts), max_size=4)) if hosts else [])
    }
    ends = st.tuples(st.sampled_from([*nodes, *events]), st.sampled_from(list(nodes)))
    pairs = draw(st.lists(ends, max_size=16, unique=True))
    lane_of = {id: draw(st.integers(0, 1)) for id in nodes} if draw(st.booleans()) else {}
    members = ["".join(f"<flowNodeRef>{id}</flowNodeRef>" for id in lane_of if lane_of[id] == n) for n in (0, 1)]
    content = "".join(f'<lane id="lane{n}">{references}</lane>' for n, references in enumerate(members))
    content = f"<laneSet>{content}</laneSet>" if lane_of else ""
    for id, kind in nodes.items():
        inner = f'<task id="in{id}"/>' if kind == "subProcess" else ""
        content += f'<{kind} id="{id}" name="{draw(st.sampled_from(["", "Quite a long name"]))}">{inner}</{kind}>'
    content += "".join(f'<boundaryEvent id="{id}" attachedToRef="{host}"/>' for id, host in events.items())
    return model(content + flows(*map(" ".join, pairs))), list(nodes), events, pairs, lane_of


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(graphs())
def test_in_any_graph_nodes_stay_apart_and_flows_go_round_them(graph):
    source, nodes, events, pairs, lane_of = graph
    boxes, edges = laid_out(source)
    for ids in (nodes, events):
        assert not any(overlap(boxes[one], boxes[other]) for one, other in combinations(ids, 2))
    for event, host in events.items():
        assert boxes[event].centre.y == boxes[host].bottom
        assert boxes[host].x < boxes[event].centre.x < boxes[host].right
    assert all(inside(boxes[id], boxes[f"lane{n}"]) for id, n in lane_of.items())
    for source_id, target_id in pairs:
        points = edges[f"{source_id}-{target_id}"]
        assert boxes[source_id].grown(1).holds(points[0])
        assert boxes[target_id].grown(1).holds(points[-1])
        for stretch in stretches(points):
            assert 0 in (stretch.width, stretch.height)
            assert not [id for id in (*nodes, *events) if overlap(stretch, boxes[id].grown(-1))]


def test_the_longest_way_is_straight_and_nested_branches_do_not_cross():
    content = "".join(f'<exclusiveGateway id="{id}"/>' for id in "wxyz") + "".join(f'<task id="{id}"/>' for id in "abc")
    boxes, edges = laid_out(model(content + flows("w c z", "w x a y z", "x b y")))
    assert len({boxes[id].centre.y for id in "wxayz"}) == 1
    assert [boxes[id].x for id in "wxayz"] == sorted(boxes[id].x for id in "wxayz")
    assert boxes["a"].y < boxes["b"].y < boxes["c"].y
    outer, inner = (stretches(edges[f"{a}-{b}"]) + stretches(edges[f"{b}-{c}"]) for a, b, c in ("wcz", "xby"))
    assert not any(overlap(one.grown(1), other) for one in outer for other in inner)


def test_a_loop_does_not_leave_a_gateway_where_a_branch_arrives():
    content = '<exclusiveGateway id="x"/><task id="a"/><task id="b"/><parallelGateway id="z"/>'
    _, edges = laid_out(model(content + flows("x a z x", "x b z")))
    assert edges["z-x"][0] != edges["b-z"][-1]
    assert edges["z-x"][-1] != edges["x-b"][0]


def test_scopes_hold_their_contents_and_event_sub_processes_lie_below_the_flow():
    content = f"""<subProcess id="outer"><subProcess id="inner"><task id="a"/><task id="b"/>{flows("a b")}</subProcess>
        <subProcess id="handler" triggeredByEvent="true"><startEvent id="s"/></subProcess></subProcess>"""
    boxes, _ = laid_out(model(content))
    for inner, outer in (("a", "inner"), ("b", "inner"), ("inner", "outer"), ("s", "handler"), ("handler", "outer")):
        assert inside(boxes[inner].grown(5), boxes[outer])
    assert boxes["handler"].y > boxes["inner"].bottom


def test_pools_data_and_annotations_are_placed_and_connected():
    content = """<task id="a"><dataOutputAssociation id="writes"><targetRef>d</targetRef></dataOutputAssociation></task>
        <dataObjectReference id="d"/><textAnnotation id="n"/><association id="notes" sourceRef="n" targetRef="a"/>"""
    beside = """<collaboration id="c"><participant id="us" processRef="p"/><participant id="them"/>
        <messageFlow id="tells" sourceRef="a" targetRef="them"/></collaboration>"""
    boxes, edges = laid_out(model(content, beside=beside))
    assert all(inside(boxes[id], boxes["us"]) for id in "adn")
    assert not overlap(boxes["us"], boxes["them"])
    assert set(edges) == {"writes", "notes", "tells"}


def test_a_written_label_has_room_for_its_text_in_a_modeler():
    root = etree.fromstring(model('<endEvent id="e" name="Undo"/>'))
    write_plane(root, lay_out(Elements(root), [root[0]]))
    width_in_arial = 26.3
    assert float(root.find(".//{*}BPMNLabel/{*}Bounds").get("width")) > width_in_arial + 4


def test_broken_references_do_not_hide_a_node():
    content = '<boundaryEvent id="b" attachedToRef="b"/><subProcess id="s"><task id="t"/></subProcess>'
    assert set(groups(model(content + flows("b gone", "b t")))) == {"b", "s", "t", "b-t"}


def test_long_and_deep_models_need_no_deep_stack():
    ids = [f"t{n}" for n in range(1200)]
    chain = "".join(f'<task id="{id}"/>' for id in ids) + flows(" ".join(ids))
    nest = "".join(f'<subProcess id="s{n}">' for n in range(190)) + '<task id="core"/>' + "</subProcess>" * 190
    assert {"t1199", "core"} <= set(groups(model(chain + nest)))
