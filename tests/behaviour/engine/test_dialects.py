"""A file means what it means in the engine that it was drawn for."""

from datetime import timedelta

import pytest

from orchestrator import Client, ModelError, check
from tests.behaviour.engine.observing import faults, finish, only, run, state, variables, waiting
from tests.conftest import NOW
from tests.support import drawing as d
from tests.support.classic import FLOWABLE, caught, chain, each, file, job, outputs, process, row, task, user
from tests.unit.dmn import models as dmn

ERROR = '<error id="no" errorCode="NO" c:errorMessage="No ${sku} left"/>'
ON_ERROR = '<errorEventDefinition errorRef="no" c:errorMessageVariable="why"/>'


def started(box, *content, roots="", **values):
    box.deploy(file(*content, roots=roots))
    return box.start("p", values)


def seen(box, *names):
    return [tuple(job.variables.get(name) for name in names) for job in box.waiters(kind="job")]


def test_iterations_count_from_0_and_see_how_many_are_done(lite):
    instance = started(lite, row(job("work", content=each('c:collection="items"')), user("u")), items=["a", "b"])
    counts = ("loopCounter", "nrOfInstances", "nrOfCompletedInstances", "nrOfActiveInstances")
    assert seen(lite, *counts) == [(0, 2, 0, 2), (1, 2, 0, 2)]
    finish(lite, "work")
    assert seen(lite, *counts) == [(1, 2, 1, 1)]
    finish(lite, "work")
    assert only(lite.waiters()).variables == variables(lite, instance) == {"items": ["a", "b"]}


def test_parallel_iterations_share_the_variables(lite):
    loop = each("", "<loopCardinality>3</loopCardinality><completionCondition>${votes >= 2}</completionCondition>")
    instance = started(lite, row(job("vote", content=loop)), votes=0)
    finish(lite, "vote", votes=1)
    assert seen(lite, "votes") == [(1,), (1,)]
    finish(lite, "vote", votes=2)
    assert state(lite, instance) == "completed"


@pytest.mark.parametrize(
    ("cycle", "minutes"),
    [("R3/PT10M", [0, 10, 20]), ("PT1M, PT5M,PT9M", [0, 1, 6, 15]), ("PT2M", [0, 2]), ("${cycle}", [0, 7])],
)
def test_a_retry_cycle_gives_the_attempts_and_their_pauses(lite, cycle, minutes):
    attempts = []
    lite.handlers["work"] = lambda: attempts.append(lite.now - NOW) or 1 / 0
    started(lite, row(job("work", f"<c:failedJobRetryTimeCycle>{cycle}</c:failedJobRetryTimeCycle>")), cycle="R2/PT7M")
    lite.advance("PT1H")
    assert (attempts, faults(lite)) == ([timedelta(minutes=each) for each in minutes], [("work", "job_failed")])


def test_an_error_carries_its_message_and_the_outputs_of_all_that_it_leaves(lite):
    child = process(
        "child", row(job("weigh"), task("endEvent", "refuse", content='<errorEventDefinition errorRef="no"/>'))
    )
    call = task(
        "callActivity", "call", '<c:in variables="all"/><c:out source="kg" target="weight"/>', calledElement="child"
    )
    scope = task("subProcess", "sub", outputs(inner="${weight + 1}"), row(call, start="inner_start"))
    started(lite, row(scope), caught("refused", "sub", ON_ERROR), roots=ERROR + child, sku="K7")
    finish(lite, "weigh", kg=90)
    assert seen(lite, "weight", "inner", "why", "kg") == [(90, 91, "No K7 left", None)]


def test_an_escalation_that_does_not_interrupt_brings_out_variables_but_no_output_parameters(lite):
    escalation = '<escalationEventDefinition escalationRef="late"/>'
    child = process("child", row(job("weigh"), task("intermediateThrowEvent", "tell", content=escalation), user("u")))
    call = task("callActivity", "call", '<c:out variables="all"/>' + outputs(ended="yes"), calledElement="child")
    roots = f'<escalation id="late" escalationCode="LATE"/>{child}'
    started(lite, row(call), caught("told", "call", escalation, "false"), roots=roots)
    finish(lite, "weigh", kg=90)
    assert seen(lite, "kg", "ended") == [(90, None)]


def test_local_variables_of_a_call_stay_with_it(lite):
    transfers = '<c:in source="n" local="true"/><c:in source="n" target="m"/><c:out source="kg" local="true"/>'
    call = task("callActivity", "call", transfers + outputs(grams="${kg * 1000}"), calledElement="child")
    instance = started(lite, row(call), roots=process("child", row(job("weigh"))), n=1)
    assert seen(lite, "n", "m") == [(None, 1)]
    finish(lite, "weigh", kg=2)
    assert variables(lite, instance) == {"n": 1, "grams": 2000}


class Declined(ValueError):
    pass


@pytest.mark.parametrize(
    ("code", "is_caught"),
    [("com.acme.Declined", True), ("ValueError", True), ("java.lang.Exception", True), ("KeyError", False)],
)
def test_an_error_code_catches_an_exception_of_that_class(lite, code, is_caught):
    def charge():
        raise Declined("no funds")

    lite.handlers["charge"] = charge
    started(
        lite, row(job("charge")), caught("no_pay", "charge", ON_ERROR), roots=f'<error id="no" errorCode="{code}"/>'
    )
    expected = (["after_no_pay"], [("Declined: no funds",)]) if is_caught else (["charge"], [(None,)])
    assert (waiting(lite), seen(lite, "why")) == expected


def test_flowable_maps_an_exception_to_an_error(lite):
    lite.handlers["charge"] = lambda: 1 / 0
    charge = job("charge", '<c:mapException errorCode="NO">acme.ArithmeticError</c:mapException>')
    lite.deploy(file(row(charge), caught("no_pay", "charge", ON_ERROR), roots=ERROR, vendor=FLOWABLE))
    lite.start("p")
    assert waiting(lite) == ["after_no_pay"]


def test_versions_may_be_computed(lite):
    for version in (1, 2):
        lite.deploy(dmn.definitions(dmn.decision("fee", dmn.literal(str(version)))))
        lite.deploy(d.bpmn(d.process("child", d.row(d.job(f"job{version}")))))
    rule = {"c__decisionRefBinding": "version", "c__decisionRefVersion": "${v}", "c__mapDecisionResult": "singleEntry"}
    call = {"c__calledElementBinding": "version", "c__calledElementVersion": "${fee}"}
    decide = task("businessRuleTask", "rule", c__decisionRef="fee", c__resultVariable="fee", **rule)
    started(lite, row(decide, task("callActivity", "call", calledElement="child", **call)), v=1)
    assert waiting(lite) == ["job1"]


def test_a_condition_is_tested_only_when_its_variable_changes(lite):
    condition = (
        '<conditionalEventDefinition c:variableName="b"><condition>${a > 0}</condition></conditionalEventDefinition>'
    )
    instance = started(lite, row(task("intermediateCatchEvent", "wait", content=condition)), a=0)
    lite.set_variables(instance, {"a": 1})
    assert state(lite, instance) == "active"
    lite.set_variables(instance, {"b": 1})
    assert state(lite, instance) == "completed"


def test_a_service_task_sets_variables_with_the_business_key(lite):
    setting = "${execution.setVariable('ref', execution.processBusinessKey.toUpperCase())}"
    lite.deploy(file(row(task("serviceTask", "note", c__expression=setting))))
    assert variables(lite, lite.start("p", business_key="o-1")) == {"ref": "O-1"}


def test_the_initiator_is_the_actor_whatever_the_variables_say(tmp_path):
    with Client(f"sqlite:///{tmp_path}/store.db", "memory://", actor="clerk") as client:
        client._store.upgrade()
        client.deploy(file(chain('<startEvent id="s" c:initiator="starter"/>', user("u"))))
        assert client.instance(client.start("p", {"starter": "director"})).variables == {"starter": "clerk"}


def test_a_call_of_a_case_is_refused_as_that(lite):
    with pytest.raises(ModelError, match='calls the CMMN case "claim"'):
        lite.deploy(file(row(task("callActivity", "call", c__caseRef="claim"))))


@pytest.mark.parametrize(("platform", "expected"), [("Camunda Platform", ("old", 0)), ("Camunda Cloud", ("new", 1))])
def test_a_file_with_both_vendors_extensions_is_read_by_its_platform(lite, platform, expected):
    header = (
        'xmlns:z="http://camunda.org/schema/zeebe/1.0" xmlns:m="http://camunda.org/schema/modeler/1.0" '
        f'm:executionPlatform="{platform}"'
    )
    loop = each("", "<loopCardinality>1</loopCardinality>")
    lite.deploy(
        file(row(task("serviceTask", "t", '<z:taskDefinition type="new"/>', loop, c__topic="old")), header=header)
    )
    lite.start("p")
    assert (only(lite.waiters()).name, *only(seen(lite, "loopCounter"))) == expected


def _days_fired(box):
    box.advance("P27D")
    return [each.started_at.day for each in sorted(box.instances(), key=lambda each: each.started_at)]


@pytest.mark.parametrize("cycle", ["0 0 13 ? * 2/2", "${'0 0 13 ? * MON/2'}"])
def test_a_step_in_quartz_weekdays_ends_on_saturday(lite, cycle):
    timer = f"<timerEventDefinition><timeCycle>{cycle}</timeCycle></timerEventDefinition>"
    lite.deploy(file(task("startEvent", "s", content=timer)))
    assert _days_fired(lite)[:5] == [4, 6, 8, 11, 13]


@pytest.mark.parametrize("days", ["7-2", "sat-MON"])
def test_a_range_of_quartz_weekdays_may_pass_the_end_of_the_week(lite, days):
    timer = f"<timerEventDefinition><timeCycle>0 0 13 ? * {days}</timeCycle></timerEventDefinition>"
    lite.deploy(file(task("startEvent", "s", content=timer)))
    assert _days_fired(lite)[:5] == [4, 9, 10, 11, 16]


def test_juel_reads_the_business_key_and_id_through_the_process_instance(lite):
    text = "${execution.getProcessInstance().getBusinessKey()} ${execution.processInstance.id}"
    lite.deploy(file(row(user("u", c__assignee=text))))
    instance = lite.start("p", business_key="A-1")
    assert only(lite.waiters()).assignee == f"A-1 {instance}"
    unknown = file(row(user("u", c__assignee="${execution.processInstance.tenantId}")))
    assert "processInstance.tenantId" in only(check(unknown).problems).message


@pytest.mark.parametrize(("cycle", "days"), [("0 0 13 8-14 * MON", [11]), ("0 13 12 * MON", [4, 11, 12, 18, 25])])
def test_a_camunda_8_cron_needs_both_its_day_and_its_weekday(lite, cycle, days):
    lite.deploy(d.bpmn(d.process("p", d.start("s", d.timer(cycle, "Cycle")))))
    assert _days_fired(lite) == days


def test_camunda_8_inputs_narrow_an_object_and_leave_plain_text_alone(lite):
    inputs = {"guest.name": "=guest.name", "guest.room": "=guest.room", "card": "=guest.card", "text": "${name}"}
    run(lite, d.row(d.job("greet", inputs=inputs)), guest={"name": "A", "room": 12, "card": "4111"})
    assert seen(lite, "guest", "card", "text") == [({"name": "A", "room": 12}, None, "${name}")]


def test_a_camunda_8_iteration_sees_the_outputs_before_its_own(lite):
    loop = d.for_each("item", "=[1, 2, 3]", output=("prices", "=price"), sequential=True, until="=prices[2] != null")
    instance = run(lite, d.row(d.job("quote", loop)))
    finish(lite, "quote", price=5)
    assert seen(lite, "prices") == [([5, None, None],)]
    finish(lite, "quote", price=7)
    assert (state(lite, instance), variables(lite, instance)) == ("completed", {"prices": [5, 7, None]})
