"""However a model is damaged, reading it raises only our own error, and what is accepted holds together."""

import copy
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from orchestrator.bpmn.checks import problems_of
from orchestrator.bpmn.definitions import Activity, BoundaryEvent, Compensation, Link, SubProcess, events_of
from orchestrator.bpmn.document import load
from orchestrator.bpmn.reader import read
from orchestrator.errors import ModelError
from tests.unit.bpmn.sketches import CAMUNDA, LIMITS, ZEEBE, file, sketch, timer

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
MODEL = file(
    f"""<message id="m" name="paid"/><signal id="s"/><error id="e" errorCode="NO"/><globalUserTask id="g"/>
    <signalEventDefinition id="d" signalRef="s"/>
    <correlationProperty id="part"><correlationPropertyRetrievalExpression messageRef="m">
      <messagePath>sku</messagePath></correlationPropertyRetrievalExpression></correlationProperty>
    <collaboration><correlationKey id="k"><correlationPropertyRef>part</correlationPropertyRef></correlationKey>
    </collaboration>
    <process id="p">
      {sketch("start>and1>inner>and2>xor?>jump and1>race>wait>or>and2 race>pause>or xor>call>stop land>end edge>undo")}
      <dataObject id="o" name="order"/>
      <transaction id="inner">
        <multiInstanceLoopCharacteristics behavior="One" oneBehaviorEventRef="d" c:collection="lines"/>
        <serviceTask id="work">
          <extensionElements>
            <zeebe:taskDefinition type="work" retries="2"/>
            <zeebe:ioMapping><zeebe:input source="=1" target="a.b"/></zeebe:ioMapping>
            <c:inputOutput><c:inputParameter name="l"><c:list><c:value>1</c:value></c:list></c:inputParameter>
            </c:inputOutput>
          </extensionElements>
          <property id="in" name="result"/>
          <dataOutputAssociation><sourceRef>in</sourceRef><targetRef>o</targetRef></dataOutputAssociation>
        </serviceTask>
        <boundaryEvent id="undoable" attachedToRef="work"><compensateEventDefinition/></boundaryEvent>
        <userTask id="release" isForCompensation="true" c:dueDate="P1D"/>
        <association sourceRef="undoable" targetRef="release"/>
      </transaction>
      <boundaryEvent id="edge" attachedToRef="inner"><errorEventDefinition errorRef="e"/></boundaryEvent>
      <endEvent id="undo"><compensateEventDefinition activityRef="inner"/></endEvent>
      <receiveTask id="wait" messageRef="m">
        <extensionElements><orch:iterationCorrelation key="k" expression="=item"/></extensionElements>
      </receiveTask>
      <intermediateCatchEvent id="pause">{timer("Cycle", "R2/PT1H")}</intermediateCatchEvent>
      <intermediateThrowEvent id="jump"><linkEventDefinition name="A"/></intermediateThrowEvent>
      <intermediateCatchEvent id="land"><linkEventDefinition name="A"/></intermediateCatchEvent>
      <callActivity id="call" calledElement="g"/>
      <subProcess id="handler" triggeredByEvent="true">
        <startEvent id="trigger" isInterrupting="false"><messageEventDefinition messageRef="m"/></startEvent>
      </subProcess>
    </process>""",
    f"{ZEEBE} {CAMUNDA}",
).encode()
ELEMENTS = list(etree.fromstring(MODEL).iter())
TAGS = sorted({element.tag for element in ELEMENTS})
ATTRIBUTES = sorted({name for element in ELEMENTS for name in element.attrib} | {"instantiate", "default"})
VALUES = sorted({text for element in ELEMENTS for text in element.attrib.values()} | {"", "=", "${", "-1", "²", "a`:b"})


def mutate(root, chance):
    element, other = (chance.choice(list(root.iter())[1:]) for _ in range(2))
    match chance.randrange(6):
        case 0 if len(element) < 5:
            element.getparent().remove(element)
        case 1:
            other.append(copy.deepcopy(element))
        case 2 if other is not element and element not in other.iterancestors():
            other.append(element)
        case 3:
            element.tag = chance.choice(TAGS)
        case 4:
            element.text = chance.choice(VALUES)
        case _:
            element.set(chance.choice(chance.choice([ATTRIBUTES, element.keys() or ATTRIBUTES])), chance.choice(VALUES))


def references_of(node):
    yield from (end for flow in node.incoming + node.outgoing for end in (flow.source_id, flow.target_id))
    yield from filter(None, [node.scope_id])
    if isinstance(node, Activity):
        yield from filter(None, [*node.boundary_ids, node.compensation_id])
    if isinstance(node, SubProcess):
        yield from node.contents.node_ids + node.contents.start_ids
    if isinstance(node, BoundaryEvent):
        yield node.attached_to
    for event in events_of(node):
        if isinstance(event, Link) and node.incoming:
            yield event.target_id
        elif isinstance(event, Compensation) and event.activity_id:
            yield event.activity_id


def assert_holds_together(content):
    model = read(load(content, LIMITS), LIMITS)
    if not any(problem.severity == "error" for problem in problems_of(model)):
        for process in (process for process in model.processes if process.executable):
            references = [each for node in process.nodes.values() for each in references_of(node)]
            assert {*references, *process.entry_ids, *process.contents.start_ids} <= set(process.nodes)


def test_the_undamaged_model_has_no_errors():
    assert read(load(MODEL, LIMITS), LIMITS).problems == ()


@SEEDED
@given(st.randoms(use_true_random=True), st.integers(1, 8))
def test_a_model_with_damaged_elements_is_read(chance, times):
    root = etree.fromstring(MODEL)
    for _ in range(times):
        mutate(root, chance)
    assert_holds_together(etree.tostring(root))


@SEEDED
@given(st.integers(0, len(MODEL)), st.integers(0, 20), st.binary(max_size=4))
def test_a_model_with_damaged_bytes_is_read_or_refused(place, length, replacement):
    with suppress(ModelError):
        assert_holds_together(MODEL[:place] + replacement + MODEL[place + length :])
