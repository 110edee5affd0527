"""Files from Camunda 7 and Flowable, and decisions in each spelling."""

import pytest
from lxml import etree

from orchestrator import check
from tests.behaviour.engine.observing import faults, finish, only, run, variables, waiting
from tests.support.drawing import (
    NAMESPACES,
    boundary,
    bpmn,
    catch,
    chain,
    end,
    for_each,
    gateway,
    job,
    link,
    node,
    process,
    row,
    start,
    timer,
    xml,
)
from tests.unit.dmn.models import decision, definitions, table

URIS = {
    "camunda": NAMESPACES["camunda"],
    "flowable": "http://flowable.org/bpmn",
    "activiti": "http://activiti.org/bpmn",
}
FEES = definitions(decision("fees", table(["total"], ["fee"], ["< 100", "5"], [">= 100", "0"])))


def classic(*roots, vendor="camunda"):
    """The file as that vendor's modeler writes it: with its namespace and no other."""
    root = etree.fromstring(bpmn(*roots))
    etree.cleanup_namespaces(root, top_nsmap={"camunda": NAMESPACES["camunda"]}, keep_ns_prefixes=["camunda"])
    return etree.tostring(root).replace(NAMESPACES["camunda"].encode(), URIS[vendor].encode())


@pytest.mark.parametrize("vendor", URIS)
def test_a_classic_file_loops_delegates_and_chooses_with_juel(sandboxes, vendor):
    box = sandboxes()
    loop = xml(
        "multiInstanceLoopCharacteristics",
        xml("completionCondition", "${nrOfCompletedInstances == 2}"),
        camunda__collection="${order.lines}",
        camunda__elementVariable="line",
    )
    steps = (
        node("serviceTask", "ship", loop, camunda__delegateExpression="${shipLine}"),
        node("serviceTask", "sum", camunda__expression="${order.total * 2}", camunda__resultVariable="double"),
        gateway("exclusive", "g", otherwise="small"),
    )
    ends = link("g", "small"), link("g", "large", "${double gt 10 && !empty order.lines}"), end("small")
    box.deploy(
        classic(
            process(
                "p", chain(start("s"), *steps), ends, node("userTask", "large", camunda__assignee="team-${double}")
            ),
            vendor=vendor,
        )
    )
    box.start("p", {"order": {"lines": ["a", "b", "c"], "total": 6}})
    assert [each.variables["line"] for each in box.waiters(name="shipLine")] == ["a", "b", "c"]
    finish(box, "shipLine")
    finish(box, "shipLine")
    assert only(box.waiters()).assignee == "team-12"


def test_a_classic_output_parameter_is_written_beside_the_whole_result(lite):
    parameters = xml(
        "camunda:inputOutput",
        xml("camunda:inputParameter", "${n + 1}", name="next"),
        xml("camunda:outputParameter", "${next + r}", name="sum"),
    )
    lite.deploy(
        classic(
            process(
                "p",
                row(node("serviceTask", "j", extensions=[parameters], camunda__type="external", camunda__topic="work")),
            )
        )
    )
    order = lite.start("p", {"n": 1})
    finish(lite, "work", r=5)
    assert variables(lite, order) == {"n": 1, "r": 5, "sum": 7}


def test_a_classic_call_passes_only_what_it_lists(lite):
    passing = (
        xml("camunda:in", source="a", target="given"),
        xml("camunda:out", sourceExpression="${r + 1}", target="got"),
    )
    child = process("child", row(node("serviceTask", "work")))
    lite.deploy(classic(process("p", row(node("callActivity", "c", extensions=passing, calledElement="child"))), child))
    order = lite.start("p", {"a": 1, "b": 2})
    assert only(lite.waiters()).variables == {"given": 1}
    finish(lite, "work", r=5)
    assert variables(lite, order) == {"a": 1, "b": 2, "got": 6}


def call_with(lite, *extensions, loop=None, **variables):
    calling = node("callActivity", "c", loop, extensions=extensions, calledElement="child")
    lite.deploy(classic(process("p", row(calling)), process("child", row(node("serviceTask", "work")))))
    return lite.start("p", variables, business_key="b-1")


def test_a_classic_call_reads_each_side_apart_from_the_other(lite):
    swaps = [xml(f"camunda:{way}", source=a, target=b) for way in ("in", "out") for a, b in ("ab", "ba")]
    parameters = xml("camunda:inputParameter", "1", name="local"), xml("camunda:outputParameter", "${b}", name="copy")
    absent = xml("camunda:out", source="own", target="absent")
    order = call_with(lite, *swaps, absent, xml("camunda:inputOutput", *parameters), a=1, b=2, own=3)
    assert only(lite.waiters()).variables == {"a": 2, "b": 1}
    finish(lite, "work", a=20)
    assert variables(lite, order) == {"a": 1, "b": 20, "own": 3, "absent": None, "copy": 20}


def test_a_classic_call_can_pass_its_locals_and_its_business_key(lite):
    passing = xml("camunda:in", variables="all", local=True), xml("camunda:in", businessKey="#{execution.businessKey}")
    call_with(lite, *passing, loop=for_each("item", "=items"), items=["a"])
    assert only(lite.waiters()).variables == {"item": "a", "loopCounter": 1}
    assert only(lite.instances(process_id="child")).business_key == "b-1"


def test_a_call_that_keeps_the_callers_variables_back_still_passes_its_iteration(lite):
    called = xml("zeebe:calledElement", processId="child", propagateAllParentVariables=False)
    calling = node("callActivity", "c", for_each("item", "=items"), extensions=[called], inputs={"given": "=1"})
    run(lite, row(calling), roots=[process("child", row(job("work")))], items=["a"])
    assert only(lite.waiters()).variables == {"item": "a", "loopCounter": 1, "given": 1}


def test_a_classic_error_catch_names_variables_for_the_code_and_the_message(lite):
    caught = xml("errorEventDefinition", camunda__errorCodeVariable="code", camunda__errorMessageVariable="text")
    lite.deploy(classic(process("p", row(node("serviceTask", "work")), boundary("b", "work", caught))))
    order = lite.start("p")
    lite.throw(only(lite.waiters()).id, "boom", "no stock")
    assert variables(lite, order) == {"code": "boom", "text": "no stock"}


@pytest.mark.parametrize(
    ("weekdays", "due"),
    [
        ("1", "Sun 10"),
        ("7", "Sat 09"),
        ("2-6", "Tue 05"),
        ("6#3", "Fri 15"),
        ("6L", "Fri 29"),
        ("FRI", "Fri 08"),
        ("0", "Sun 10"),
    ],
)
def test_a_classic_file_numbers_weekdays_as_quartz_does(sandboxes, weekdays, due):
    box = sandboxes()
    box.deploy(classic(process("p", row(catch("t", timer(f"0 0 9 ? * {weekdays}", "Cycle"))))))
    box.start("p")
    assert f"{only(box.waiters()).due_at:%a %d}" == due


def test_input_mappings_on_an_event_that_no_track_enters_are_not_ignored_silently():
    report = check(
        bpmn(process("p", row(job("j")), chain(boundary("b", "j", timer("PT1M"), inputs={"a": "=1"}), end())))
    )
    assert "input mappings are ignored" in only(report.problems).message


def deciding(*content):
    called = xml("zeebe:calledDecision", decisionId="fees", resultVariable="fee")
    return node("businessRuleTask", "rule", content, extensions=[called])


def test_a_business_rule_task_evaluates_its_decision_in_each_iteration(box):
    box.deploy(FEES)
    order = run(box, row(deciding(for_each("total", "=[10, 500]", output=("fees", "=fee")))))
    assert variables(box, order) == {"fees": [5, 0]}


@pytest.mark.parametrize(
    ("shape", "result"),
    [
        ("singleEntry", 5),
        ("singleResult", {"fee": 5}),
        ("collectEntries", [5]),
        ("resultList", [{"fee": 5}]),
        (None, [{"fee": 5}]),
    ],
)
def test_a_classic_business_rule_task_shapes_its_result(sandboxes, shape, result):
    box = sandboxes()
    rule = node(
        "businessRuleTask",
        "rule",
        camunda__decisionRef="fees",
        camunda__resultVariable="r",
        camunda__mapDecisionResult=shape,
    )
    box.deploy(FEES)
    box.deploy(classic(process("p", row(rule))))
    assert variables(box, box.start("p", {"total": 1}))["r"] == result


def test_a_flowable_decision_task_writes_its_outputs(lite):
    key = xml("camunda:field", xml("camunda:string", "fees"), name="decisionTableReferenceKey")
    lite.deploy(FEES)
    lite.deploy(
        classic(
            process("p", row(node("serviceTask", "rule", extensions=[key], camunda__type="dmn"))), vendor="flowable"
        )
    )
    assert variables(lite, lite.start("p", {"total": 1})) == {"total": 1, "fee": 5}


def test_a_decision_that_is_not_deployed_is_an_incident_that_retry_resumes(lite):
    order = run(lite, row(deciding()), total=1)
    assert (faults(lite), waiting(lite)) == ([("rule", "unknown_decision")], [])
    assert 'decision "fees" is not deployed' in only(lite.incidents()).message
    lite.deploy(FEES)
    lite.retry(only(lite.incidents()).id)
    assert variables(lite, order)["fee"] == 5


def test_a_version_of_a_decision_that_is_not_deployed_is_an_incident(lite):
    binding = {"camunda__decisionRefBinding": "version", "camunda__decisionRefVersion": 2}
    lite.deploy(FEES)
    run(lite, row(node("businessRuleTask", "rule", camunda__decisionRef="fees", **binding)))
    assert "not deployed in version 2" in only(lite.incidents()).message


def test_a_business_rule_task_that_names_no_decision_is_a_job(lite):
    run(lite, row(node("businessRuleTask", "rule")))
    assert waiting(lite, kind="job") == ["rule"]


def test_check_warns_of_a_job_type_beside_a_decision():
    rule = node("businessRuleTask", "rule", camunda__decisionRef="fees", camunda__topic="fees")
    assert "job type is not used" in only(check(classic(process("p", row(rule)))).problems).message


def test_a_decision_that_fails_is_retried_with_its_corrected_version(lite):
    lite.deploy(definitions(decision("fees", table(["total"], ["fee"], ["-", "1"], ["-", "2"]))))
    order = run(lite, row(deciding()), total=1)
    assert faults(lite) == [("rule", "expression_failed")]
    lite.deploy(FEES)
    lite.retry(only(lite.incidents()).id)
    assert variables(lite, order)["fee"] == 5
