import pytest

from orchestrator.bpmn import definitions as d
from orchestrator.bpmn.document import load
from orchestrator.bpmn.reader import ProcessSummary, read
from orchestrator.errors import ModelError
from orchestrator.settings import Limits
from tests.unit.bpmn.sketches import (
    CAMUNDA,
    LIMITS,
    ZEEBE,
    file,
    model_of,
    node_of,
    only_problem,
    process_of,
    read_text,
    sketch,
    timer,
)

MESSAGE = '<message id="m" name="paid"/>'
ON_MESSAGE = '<messageEventDefinition messageRef="m"/>'
BAD_TIMER = f"""<intermediateCatchEvent id="x" name="Wait for payment">{timer("Duration", "15 minutes")}\
</intermediateCatchEvent>"""
CONDITION = "<conditionalEventDefinition><condition>=ready</condition></conditionalEventDefinition>"


@pytest.mark.parametrize("text", ["<html/>", '<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/"/>'])
def test_other_xml_is_not_a_model(text):
    with pytest.raises(ModelError, match="not BPMN"):
        read_text(text)


def test_a_problem_names_file_line_element_and_remedy(tmp_path):
    path = tmp_path / "order.bpmn"
    path.write_bytes(file(f'<process id="p">\n{BAD_TIMER}</process>').replace("\n", "\r\n").encode("utf-16"))
    assert str(only_problem(read(load(path, LIMITS), LIMITS))) == (
        f'{path}:3: timer "Wait for payment": "15 minutes" is not an ISO 8601 duration. Write PT15M.'
    )


def test_every_problem_is_reported_at_once():
    model = model_of(BAD_TIMER + '\n<callActivity id="y"/>\n<sequenceFlow id="z" sourceRef="x" targetRef="gone"/>')
    assert [(problem.element_id, problem.line) for problem in model.problems] == [("x", 3), ("y", 4), ("z", 5)]


def test_any_prefix_and_qualified_references_are_read():
    model = read_text("""
        <b:definitions xmlns:b="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:tns="urn:mine">
          <b:process id="p">
            <b:receiveTask id="x" messageRef="tns:m"/>
            <b:boundaryEvent id="late" attachedToRef="tns:x">
              <b:eventDefinitionRef>tns:hour</b:eventDefinitionRef>
            </b:boundaryEvent>
          </b:process>
          <b:message id="m"/>
          <b:timerEventDefinition id="hour"><b:timeDuration>PT1H</b:timeDuration></b:timerEventDefinition>
        </b:definitions>""")
    nodes = model.processes[0].nodes
    assert model.problems == ()
    assert (nodes["x"].message.name.literal, nodes["x"].boundary_ids) == ("m", ("late",))
    assert (nodes["late"].attached_to, nodes["late"].events[0].expression.literal) == ("x", "PT1H")


def test_nodes_are_in_document_order_and_counted_at_every_depth():
    model = model_of(f'<laneSet/><subProcess id="x">{sketch("start1>end1")}</subProcess>{sketch("start>x>end")}')
    assert model.summaries == (ProcessSummary("p", 5, 3),)
    scopes = [(node.id, node.scope_id) for node in model.processes[0].nodes.values()]
    assert scopes == [("x", None), ("start1", "x"), ("end1", "x"), ("start", None), ("end", None)]


def test_a_partner_s_pool_and_unused_roots_do_not_count_against_a_process():
    pool = f'<process id="partner" isExecutable="false">{BAD_TIMER}</process><message id="m" name="=1 +"/>'
    model = model_of(sketch("start>end"), pool)
    assert (model.problems, [process.executable for process in model.processes]) == ((), [True, False])


def test_a_file_of_drawings_only_gets_its_errors_as_warnings():
    model = read_text(file(f'<process id="p" isExecutable="false">\n{BAD_TIMER}</process>'))
    assert [(problem.element_id, problem.severity) for problem in model.problems] == [
        ("p", "warning"),
        ("x", "warning"),
    ]


@pytest.mark.parametrize(
    ("body", "start_ids", "entry_ids"),
    [
        (f'<startEvent id="a">{ON_MESSAGE}</startEvent><startEvent id="b"/>', ("b",), ("a",)),
        (f'<startEvent id="a">{timer("Cycle", "@daily")}</startEvent><task id="b"/>', (), ("a",)),
        (f'<startEvent id="a">{CONDITION}</startEvent>', ("a",), ()),
        ('<receiveTask id="a" messageRef="m" instantiate="true"/><task id="b"/>', (), ("a",)),
        (
            f'<eventBasedGateway id="g" instantiate="true"/><receiveTask id="a" messageRef="m"/>{sketch("g>a")}',
            (),
            ("a",),
        ),
        (
            f"""{sketch("task1>task2 task3")}<task id="undo" isForCompensation="true"/>
            <boundaryEvent id="b" attachedToRef="task1">{ON_MESSAGE}</boundaryEvent>
            <intermediateCatchEvent id="c"><linkEventDefinition name="c"/></intermediateCatchEvent>
            <subProcess id="e" triggeredByEvent="true"><startEvent id="s">{ON_MESSAGE}</startEvent></subProcess>""",
            ("task1", "task3"),
            (),
        ),
    ],
    ids=["plain and message", "timer", "condition", "receive task", "gateway", "implicit"],
)
def test_where_a_process_begins(body, start_ids, entry_ids):
    process = process_of(body, MESSAGE)
    assert (process.contents.start_ids, process.entry_ids) == (start_ids, entry_ids)


def test_only_the_first_plain_start_of_a_process_is_used():
    model = model_of(sketch("start1 start2"))
    assert (model.processes[0].contents.start_ids, only_problem(model).element_id) == (("start1",), "start2")


def test_an_ad_hoc_sub_process_can_activate_what_no_flow_leads_to():
    node = node_of(f"""
        <adHocSubProcess id="x" ordering="Sequential" cancelRemainingInstances="false">
          <extensionElements><zeebe:adHoc activeElementsCollection="=chosen"/></extensionElements>
          {sketch("job1>job2 job3")}<completionCondition>done</completionCondition>
        </adHocSubProcess>""")
    assert (node.contents.start_ids, node.sequential, node.cancels_remaining) == (("job1", "job3"), True, False)
    assert (node.active_elements.variable, node.completion_condition.variable) == ("chosen", "done")


@pytest.mark.parametrize(("dialect", "order"), [(ZEEBE, ["b", "a"]), (CAMUNDA, ["a", "b"])])
def test_conditions_are_tried_in_the_order_of_the_file_s_engine(dialect, order):
    node = node_of(
        f"""<exclusiveGateway id="x" default="a"><outgoing>b</outgoing><outgoing>a</outgoing></exclusiveGateway>
        <sequenceFlow id="a" sourceRef="x" targetRef="end"/><sequenceFlow id="b" sourceRef="x" targetRef="end"/>
        {sketch("end")}""",
        dialect=dialect,
    )
    assert [(flow.id, flow.is_default) for flow in node.outgoing] == [(each, each == "a") for each in order]


def test_a_condition_after_a_parallel_gateway_is_dropped_with_a_warning():
    model = model_of(sketch("and?>end"))
    assert (model.processes[0].nodes["and"].outgoing[0].condition, only_problem(model).severity) == (None, "warning")


@pytest.mark.parametrize("ends", ['sourceRef="b" targetRef="undo"', 'sourceRef="undo" targetRef="b"'])
def test_an_association_makes_a_compensation_handler(ends):
    process = process_of(f"""<task id="x"/><task id="undo"/><association {ends}/>
        <boundaryEvent id="b" attachedToRef="x"><compensateEventDefinition/></boundaryEvent>""")
    assert (process.nodes["x"].compensation_id, process.nodes["x"].boundary_ids) == ("undo", ("b",))
    assert (process.nodes["undo"].for_compensation, process.contents.start_ids) == (True, ("x",))


@pytest.mark.parametrize(
    "link", ['<linkEventDefinition name="A"/>', "<linkEventDefinition><target>l</target></linkEventDefinition>"]
)
def test_a_link_jumps_to_its_catch(link):
    node = node_of(f"""<intermediateThrowEvent id="x">{link}</intermediateThrowEvent>
        <intermediateCatchEvent id="other"><linkEventDefinition name="B"/></intermediateCatchEvent>
        <intermediateCatchEvent id="there"><linkEventDefinition id="l" name="A"/></intermediateCatchEvent>""")
    assert node.events[0].target_id == "there"


def test_events_carry_their_definitions():
    nodes = process_of(
        f"""<transaction id="t"><endEvent id="cancel"><cancelEventDefinition/></endEvent></transaction>
        <boundaryEvent id="cancelled" attachedToRef="t"><cancelEventDefinition/></boundaryEvent>
        <boundaryEvent id="any" attachedToRef="t"><errorEventDefinition/></boundaryEvent>
        <boundaryEvent id="up" attachedToRef="t" cancelActivity="false">
          <escalationEventDefinition escalationRef="e"/>
        </boundaryEvent>
        <intermediateCatchEvent id="both" parallelMultiple="true">{ON_MESSAGE}{CONDITION}</intermediateCatchEvent>
        <endEvent id="undo"><compensateEventDefinition activityRef="t" orch:includeInterrupted="true"/></endEvent>""",
        MESSAGE + '<escalation id="e" escalationCode="LATE"/>',
    ).nodes
    assert (type(nodes["t"]), type(nodes["cancel"].events[0])) == (d.Transaction, d.Cancel)
    assert (nodes["any"].events[0].code, nodes["any"].interrupting) == (None, True)
    assert (nodes["up"].events[0].code.literal, nodes["up"].interrupting) == ("LATE", False)
    assert ([type(event) for event in nodes["both"].events], nodes["both"].needs_all) == (
        [d.Message, d.Condition],
        True,
    )
    assert (nodes["undo"].events[0].activity_id, nodes["undo"].events[0].include_interrupted) == ("t", True)


CANNOT_RUN = {
    "same id": '<task id="x"/><task id="x"/>',
    "has no target": '<task id="a"/><sequenceFlow id="x" sourceRef="a"/>',
    "crosses the border": """<task id="a"/><subProcess id="s"><task id="b"/></subProcess>
        <sequenceFlow id="x" sourceRef="a" targetRef="b"/>""",
    "no flow can enter": '<task id="a"/><startEvent id="s"/><sequenceFlow id="x" sourceRef="a" targetRef="s"/>',
    "no flow can leave": '<task id="a"/><endEvent id="e"/><sequenceFlow id="x" sourceRef="e" targetRef="a"/>',
    "default flow": '<exclusiveGateway id="x" default="gone"/>',
    "no activity beside it": f'<boundaryEvent id="x" attachedToRef="gone">{ON_MESSAGE}</boundaryEvent>',
    'no message with the id "gone"': '<receiveTask id="x" messageRef="gone"/>',
    "names no signal": '<endEvent id="x"><signalEventDefinition/></endEvent>',
    "has no trigger": '<intermediateCatchEvent id="x"/>',
    "cannot have the trigger": '<startEvent id="x"><errorEventDefinition/></startEvent>',
    "without a start event": '<subProcess id="x" triggeredByEvent="true"/>',
    "does not lie directly in one": '<endEvent id="x"><cancelEventDefinition/></endEvent>',
    "catches the link": '<intermediateThrowEvent id="x"><linkEventDefinition name="A"/></intermediateThrowEvent>',
    "nothing to wait for": '<eventBasedGateway id="x"/>' + sketch("x>task"),
    "no activity of this process": '<endEvent id="x"><compensateEventDefinition activityRef="gone"/></endEvent>',
    "at least 1": '<task id="x" startQuantity="0"/>',
    "true or false": '<subProcess id="x" triggeredByEvent="maybe"/>',
    'the variable "when"': f'<startEvent id="x">{timer("Date", "=when")}</startEvent>',
    "Write R/PT1H": '<startEvent id="x">' + timer("Cycle", '="PT" + "1H"') + "</startEvent>",
    "Rewrite it in FEEL": """<task id="a"/><sequenceFlow id="x" sourceRef="a" targetRef="a">
        <conditionExpression language="javascript">a === 1;</conditionExpression></sequenceFlow>""",
}


@pytest.mark.parametrize("reason", CANNOT_RUN)
def test_what_cannot_run_is_one_error(reason):
    problem = only_problem(model_of(CANNOT_RUN[reason], MESSAGE))
    assert (problem.severity, problem.element_id) == ("error", "x")
    assert reason in problem.message


def test_two_executable_processes_cannot_share_an_id():
    assert "same id" in only_problem(model_of("", '<process id="p"/>')).message


def test_scopes_nest_up_to_the_limit():
    def nested(depth):
        return "".join(f'<subProcess id="s{level}">' for level in range(depth)) + "</subProcess>" * depth

    assert model_of(nested(100)).problems == ()
    assert "100 (ORCHESTRATOR_MAX_DEPTH)" in only_problem(model_of(nested(150))).message


@pytest.mark.parametrize(
    ("body", "roots"),
    [('<task id="123456"/>', ""), ('<receiveTask id="x" messageRef="m"/>', '<message id="m" name="123456"/>')],
)
def test_names_and_ids_past_the_limit_are_refused_by_its_name(body, roots):
    assert model_of(body, roots, limits=Limits(max_name_length=6)).problems == ()
    problem = only_problem(model_of(body, roots, limits=Limits(max_name_length=5)))
    assert "5 (ORCHESTRATOR_MAX_NAME_LENGTH)" in problem.message
