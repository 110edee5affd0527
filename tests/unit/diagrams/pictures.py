"""Models written as fragments of XML, and ways to look at their pictures."""

from itertools import pairwise

from lxml import etree

from orchestrator.diagrams import draw

SVG = "{http://www.w3.org/2000/svg}"


def model(process, *, beside="", planes=""):
    return f"""<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" targetNamespace="urn:test"
        xmlns:bpmndi="http://www.omg.org/spec/BPMN/20100524/DI" xmlns:dc="http://www.omg.org/spec/DD/20100524/DC"
        xmlns:di="http://www.omg.org/spec/DD/20100524/DI">
        <process id="p">{process}</process>{beside}{planes}</definitions>""".encode()


def flows(*paths):
    """`flows("a b c")` makes the flows a-b and b-c."""
    steps = [path.split() for path in paths]
    pairs = [pair for path in steps for pair in pairwise(path)]
    return "".join(f'<sequenceFlow id="{a}-{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in pairs)


def plane(subject, *parts):
    content = f'<bpmndi:BPMNPlane bpmnElement="{subject}">{"".join(parts)}</bpmndi:BPMNPlane>'
    return f"<bpmndi:BPMNDiagram>{content}</bpmndi:BPMNDiagram>"


def shape(id, x=0, y=0, width=100, height=80, attributes=""):
    bounds = f'<dc:Bounds x="{x}" y="{y}" width="{width}" height="{height}"/>'
    return f'<bpmndi:BPMNShape bpmnElement="{id}" {attributes}>{bounds}</bpmndi:BPMNShape>'


def edge(id, *points, attributes=""):
    waypoints = "".join(f'<di:waypoint x="{x}" y="{y}"/>' for x, y in points)
    return f'<bpmndi:BPMNEdge bpmnElement="{id}" {attributes}>{waypoints}</bpmndi:BPMNEdge>'


def groups(source, **options):
    """The picture's groups by element id, in the order in which they are painted."""
    svg = etree.fromstring(draw(source, **options))
    return {group.get("data-element"): group for group in svg.iterfind(".//*[@data-element]")}


def lines(group):
    return [line.text for line in group.iter(f"{SVG}tspan")]


def ink(group):
    """What can be seen of a group, apart from its text."""
    return tuple((each.tag, *each.items()) for each in group.iterdescendants() if each.tag != f"{SVG}title")
