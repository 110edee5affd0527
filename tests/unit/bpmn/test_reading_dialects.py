import pytest

from orchestrator.bpmn import definitions as d
from tests.unit.bpmn.sketches import (
    ACTIVITI,
    CAMUNDA,
    FLOWABLE,
    ZEEBE,
    assigned,
    extended,
    model_of,
    node_of,
    only_problem,
    value,
)

ROOTS = '<message id="m" name="paid"/><interface id="i"><operation id="op" name="billing.charge"/></interface>'


def element(kind, *extensions, attributes="", content=""):
    return f'<{kind} id="x" {attributes}>{extended(*extensions)}{content}</{kind}>'


@pytest.mark.parametrize("dialect", [CAMUNDA, FLOWABLE, ACTIVITI])
@pytest.mark.parametrize(
    ("attributes", "job_type"),
    [
        ('c:type="external" c:topic="charge" c:asyncBefore="true"', "charge"),
        ('c:delegateExpression="${chargeCard}"', "chargeCard"),
        ('c:class="com.shop.Charge"', "com.shop.Charge"),
        ('operationRef="op"', "billing.charge"),
        ("", "x"),
    ],
)
def test_a_job_is_named_by_topic_delegate_operation_or_id(attributes, job_type, dialect):
    assert node_of(f'<serviceTask id="x" {attributes}/>', ROOTS, dialect).job.type.literal == job_type


def test_a_zeebe_job_has_its_type_attempts_headers_and_mappings():
    node = node_of(
        element(
            "serviceTask",
            '<zeebe:taskDefinition type="=kind" retries="5"/>',
            '<zeebe:taskHeaders><zeebe:header key="url" value="/pay"/></zeebe:taskHeaders>',
            """<zeebe:ioMapping>
              <zeebe:input source="=n + 1" target="order.count"/><zeebe:input source=" as is" target="note"/>
              <zeebe:output source="=n" target="`a.b`.c"/>
            </zeebe:ioMapping>""",
        )
    )
    assert (node.job.type.variable, value(node.job.attempts), node.job.headers) == ("kind", 5, {"url": "/pay"})
    assert assigned(node.inputs, n=1) == {"order.count": 2, "note": " as is"}
    assert (node.outputs[0].target, node.keeps_result) == (("a.b", "c"), False)


def test_zeebe_text_that_only_looks_like_a_template_stays_text():
    mapping = '<zeebe:ioMapping><zeebe:input source="echo ${HOME:-/}" target="code"/></zeebe:ioMapping>'
    model = model_of(element("serviceTask", mapping))
    assert assigned(model.processes[0].nodes["x"].inputs) == {"code": "echo ${HOME:-/}"}
    assert model.problems == ()


@pytest.mark.parametrize("job_type", ["celery.chain", "orchestrator.deliver_message"])
def test_reserved_job_types_are_refused(job_type):
    problem = only_problem(model_of(element("serviceTask", f'<zeebe:taskDefinition type="{job_type}"/>')))
    assert (problem.severity, "reserved" in problem.message) == ("error", True)


def test_classic_parameters_and_fields_are_mappings_that_keep_the_result():
    parameters = """<c:inputOutput>
        <c:inputParameter name="greeting">Hi ${who}</c:inputParameter>
        <c:inputParameter name="pair"><c:list>
          <c:value>a</c:value><c:map><c:entry key="k">${who}</c:entry></c:map>
        </c:list></c:inputParameter>
        <c:outputParameter name="sum"><c:script scriptFormat="feel">1 + 1</c:script></c:outputParameter>
      </c:inputOutput>"""
    node = node_of(
        element("serviceTask", parameters, '<c:field name="to"><c:string>ops</c:string></c:field>'), "", CAMUNDA
    )
    greeting, pair, field = node.inputs
    assert assigned([greeting, field], who="Ada") == {"greeting": "Hi Ada", "to": "ops"}
    assert (pair.target, pair.source.names) == (("pair",), {"who"})
    assert (assigned(node.outputs), node.keeps_result) == ({"sum": 2}, True)


def test_a_juel_service_task_is_a_script_unless_it_calls_java():
    script = node_of('<serviceTask id="x" c:expression="${n * 2}" c:resultVariable="twice"/>', "", CAMUNDA)
    assert (value(script.expression, n=4), script.result_variable) == (8, "twice")
    model = model_of('<serviceTask id="x" c:expression="${billing.charge(order)}" c:resultVariable="r"/>', "", CAMUNDA)
    job = model.processes[0].nodes["x"].job
    assert (job.type.literal, job.result_variable, only_problem(model).severity) == ("x", "r", "warning")


def test_a_script_is_feel_or_else_a_job_with_a_warning():
    assert value(node_of('<scriptTask id="x" scriptFormat="FEEL"><script>1 + 2</script></scriptTask>').expression) == 3
    model = model_of('<scriptTask id="x" scriptFormat="groovy"><script>1 + 2</script></scriptTask>')
    assert model.processes[0].nodes["x"].job.headers == {"scriptFormat": "groovy", "script": "1 + 2"}
    assert 'in "groovy", so it is a job' in only_problem(model).message


def test_the_engine_sends_a_message_unless_a_worker_is_named():
    worker = '<zeebe:taskDefinition type="mail"/>'
    definition = '<messageEventDefinition messageRef="m"><operationRef>op</operationRef></messageEventDefinition>'
    assert type(node_of('<sendTask id="x" messageRef="m" operationRef="op"/>', ROOTS)) is d.SendTask
    assert node_of(element("sendTask", worker, attributes='messageRef="m"'), ROOTS).job.type.literal == "mail"
    sent, delegated = (node_of(element("endEvent", each, content=definition), ROOTS) for each in ("", worker))
    assert (sent.job, sent.events[0].name.literal) == (None, "paid")
    assert (delegated.job.type.literal, delegated.events) == ("mail", ())
    classic = node_of('<endEvent id="x"><messageEventDefinition c:topic="mail"/></endEvent>', "", CAMUNDA)
    assert classic.job.type.literal == "mail"


@pytest.mark.parametrize(
    ("xml", "dialect", "expected"),
    [
        (
            element(
                "businessRuleTask",
                '<zeebe:calledDecision decisionId="risk" resultVariable="r" bindingType="deployment"/>',
            ),
            ZEEBE,
            ("r", None, None, True),
        ),
        (
            """<businessRuleTask id="x" c:decisionRef="risk" c:resultVariable="r" c:decisionRefBinding="version"
               c:decisionRefVersion="2"/>""",
            CAMUNDA,
            ("r", "resultList", 2, False),
        ),
        (
            element(
                "serviceTask",
                '<c:field name="decisionTableReferenceKey" stringValue="risk"/>',
                attributes='c:type="dmn"',
            ),
            FLOWABLE,
            (None, "singleResult", None, False),
        ),
    ],
    ids=["zeebe", "camunda", "flowable"],
)
def test_a_decision_is_named_in_each_dialect(xml, dialect, expected):
    node = node_of(xml, "", dialect)
    assert (node.decision_id.literal, node.job.type.literal) == ("risk", "x")
    assert (node.result_variable, node.result_shape, node.version, node.same_deployment) == expected


def test_a_user_task_is_assigned_in_each_dialect():
    def role(kind, text):
        return f"""<{kind}><resourceAssignmentExpression><formalExpression>{text}</formalExpression>
            </resourceAssignmentExpression></{kind}>"""

    zeebe = '<zeebe:assignmentDefinition assignee="ada" candidateUsers="bo" candidateGroups="hr,it"/><zeebe:userTask/>'
    nodes = [
        node_of(element("userTask", zeebe)),
        node_of('<userTask id="x" c:assignee="ada" c:candidateUsers="bo" c:candidateGroups="hr,it"/>', "", CAMUNDA),
        node_of(
            element(
                "userTask", content=role("humanPerformer", "ada") + role("potentialOwner", "group(hr), user(bo), it")
            )
        ),
    ]
    for node in nodes:
        assert [value(each) for each in (node.assignee, node.candidate_users, node.candidate_groups)] == [
            "ada",
            "bo",
            "hr,it",
        ]


def test_a_user_task_has_its_form_and_a_checked_due_date():
    node = node_of(element("userTask", '<zeebe:formDefinition formId="f"/><zeebe:taskSchedule dueDate="P2D"/>'))
    assert (node.form_key.literal, node.due.literal) == ("f", "P2D")
    assert only_problem(model_of('<userTask id="x" c:dueDate="soon"/>', "", CAMUNDA)).severity == "error"


def test_a_zeebe_call_passes_everything_unless_told_otherwise():
    called = """<zeebe:calledElement processId="child" propagateAllChildVariables="false" bindingType="versionTag"
        versionTag="v2"/>"""
    node = node_of(element("callActivity", called))
    assert (node.process_id.literal, node.version_tag, node.passes_all, node.returns_all) == (
        "child",
        "v2",
        True,
        False,
    )


def test_a_classic_call_passes_only_what_it_lists():
    bare = node_of('<callActivity id="x" calledElement="child"/>', "", CAMUNDA)
    assert (bare.passes_all, bare.returns_all) == (False, False)
    transfers = """<c:in source="a" target="b"/><c:in sourceExpression="${a + 1}" target="c"/><c:in businessKey="${a}"/>
        <c:out variables="all"/><c:out source="a" target="back"/>"""
    node = node_of(element("callActivity", transfers, attributes='calledElement="child"'), "", CAMUNDA)
    assert (assigned(node.passed, a=1), assigned(node.outputs, a=1)) == ({"b": 1, "c": 2}, {"back": 1})
    assert (node.passes_all, node.returns_all, node.keeps_result, node.business_key.variable) == (
        False,
        True,
        True,
        "a",
    )


def test_a_standard_call_passes_everything_and_drops_the_prefix():
    node = node_of('<callActivity id="x" xmlns:other="urn:other" calledElement="other:child"/>')
    assert (node.process_id.literal, node.passes_all, node.returns_all) == ("child", True, True)


def test_a_call_of_a_global_task_is_that_task():
    script = '<globalScriptTask id="g" scriptLanguage="feel"><script>6 * 7</script></globalScriptTask>'
    node = node_of('<callActivity id="x" calledElement="g" startQuantity="2"/>', script)
    assert (type(node), node.id, node.start_quantity, value(node.expression)) == (d.ScriptTask, "x", 2, 42)
    assert type(node_of('<callActivity id="x" calledElement="g"/>', '<globalUserTask id="g"/>')) is d.UserTask


def test_a_classic_error_catch_names_its_variables():
    definition = '<errorEventDefinition errorRef="e" c:errorCodeVariable="code" c:errorMessageVariable="why"/>'
    xml = f'<task id="t"/><boundaryEvent id="x" attachedToRef="t">{definition}</boundaryEvent>'
    [error] = node_of(xml, '<error id="e" errorCode="NO"/>', CAMUNDA).events
    assert (error.code.literal, error.code_variable, error.message_variable) == ("NO", "code", "why")


NOT_EXECUTED = {
    '"timeout" is not executed': element("userTask", '<c:taskListener event="timeout" class="A"/>'),
    "camunda:formData": element("task", '<c:formData><c:formField id="f"/></c:formData>'),
    "camunda:inventedTomorrow": '<task id="x" c:inventedTomorrow="true"/>',
    "zeebe:taskDefinition": element("userTask", '<zeebe:taskDefinition type="t"/>'),
    "followUpDate of zeebe:taskSchedule": element("userTask", '<zeebe:taskSchedule followUpDate="=today()"/>'),
    "camunda:terminateAll": '<endEvent id="x"><terminateEventDefinition c:terminateAll="true"/></endEvent>',
    "camunda:scope": '<endEvent id="x"><signalEventDefinition signalRef="local"/></endEvent>',
    "uses a connector": element("serviceTask", "<c:connector><c:connectorId>http</c:connectorId></c:connector>"),
    'named "io.camunda:slack:1"': element("serviceTask", '<zeebe:taskDefinition type="io.camunda:slack:1"/>'),
    "inbound connector": element("task", '<zeebe:properties><zeebe:property name="inbound.type"/></zeebe:properties>'),
    'task type "mail"': '<serviceTask id="x" c:type="mail"/>',
    "retry cycle": element("serviceTask", "<c:failedJobRetryTimeCycle>five times</c:failedJobRetryTimeCycle>"),
    'unknown function "nope"': element("scriptTask", '<zeebe:script expression="=nope(1)" resultVariable="r"/>'),
    "calls Java": '<userTask id="x" c:assignee="${directory.bossOf(user)}"/>',
    "part of execution": '<userTask id="x" c:assignee="${execution.tenantId}"/>',
    "If it is a bean": '<userTask id="x" c:assignee="${directory.getBoss()}"/>',
    "standard loop is ignored": """<task id="x"><standardLoopCharacteristics loopMaximum="2"/>
        <multiInstanceLoopCharacteristics c:collection="items"/></task>""",
    "waitForCompletion": '<endEvent id="x"><compensateEventDefinition waitForCompletion="false"/></endEvent>',
    "sends nothing": '<endEvent id="x"><messageEventDefinition/></endEvent>',
    "Check its spelling": '<servicetask id="x"/>',
}


@pytest.mark.parametrize("feature", NOT_EXECUTED)
def test_what_is_not_executed_is_one_warning(feature):
    xml = NOT_EXECUTED[feature]
    dialect = f"{ZEEBE} {CAMUNDA}" if "zeebe" in xml else CAMUNDA
    problem = only_problem(model_of(xml, '<signal id="local" c:scope="processInstance"/>', dialect))
    assert (problem.severity, problem.element_id) == ("warning", "x")
    assert feature in problem.message


def test_what_only_describes_a_model_is_passed_over():
    notes = (
        '<c:properties><c:property name="owner" value="ops"/></c:properties><tool:color xmlns:tool="urn:t" v="red"/>'
    )
    assert type(node_of(element("task", notes, attributes='c:asyncAfter="true"'), "", CAMUNDA)) is d.Task
