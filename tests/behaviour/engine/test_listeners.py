"""Execution and task listeners run in order, as scripts or as jobs, while their element waits."""

from datetime import timedelta

import pytest

from orchestrator import BpmnError, InvalidInput, check, current_job
from orchestrator.diagrams import Marks, draw
from orchestrator.instance_diagram import diagram_of
from tests.behaviour.engine.observing import faults, finish, only, passed, run, state, variables, waiting
from tests.conftest import NOW
from tests.support import drawing as d
from tests.support.classic import caught, chain, each, file, flow, job, outputs, row, task, user


def noting(event, word, kind="executionListener"):
    """A listener that appends to the variable `log`."""
    return f"""<c:{kind} event="{event}" expression="${{execution.setVariable('log', log.concat(' {word}'))}}"/>"""


def around(word):
    return noting("start", f"{word}(") + noting("end", f"){word}")


def started(box, *content, roots="", **values):
    box.deploy(file(*content, roots=roots))
    return box.start("p", {"log": ""} | values)


def test_every_kind_of_element_has_its_listeners_run_in_order(lite):
    inner = row(task("task", "t", around("t")), start="inner")
    timer = "<timerEventDefinition><timeDuration>PT1M</timeDuration></timerEventDefinition>"
    instance = started(
        lite,
        f"<extensionElements>{around('p')}</extensionElements>",
        chain(
            task("startEvent", "s", around("s")),
            task("exclusiveGateway", "g", around("g")),
            task("subProcess", "sub", around("sub"), inner),
            user(
                "u", around("u") + noting("complete", "done", "taskListener") + noting("create", "new", "taskListener")
            ),
        ),
        task("boundaryEvent", "b", around("b"), timer, attachedToRef="u", cancelActivity="false"),
        task("endEvent", "e", around("e")),
        flow("u", "e", f"<extensionElements>{noting('take', 'flow')}</extensionElements>"),
    )
    lite.advance("PT1M")
    lite.complete(only(lite.waiters(kind="user_task")).id)
    expected = "p( s( )s g( )g sub( t( )t )sub u( new b( )b done )u flow e( )e )p"
    assert (state(lite, instance), variables(lite, instance)["log"].strip()) == ("completed", expected)


def test_a_join_and_each_iteration_run_them_once(lite):
    loop = task("task", "t", around("t"), each('isSequential="true"', "<loopCardinality>2</loopCardinality>"))
    branches = chain("fork", '<task id="other"/>', "join")
    instance = started(
        lite, row('<parallelGateway id="fork"/>', loop, task("parallelGateway", "join", around("j"))), branches
    )
    assert variables(lite, instance)["log"] == " t( )t t( )t j( )j"


def test_a_message_start_runs_them_with_its_payload(lite):
    start = task("startEvent", "s", around("s"), '<messageEventDefinition messageRef="m"/>')
    lite.deploy(file(chain(start, user("u")), roots='<message id="m" name="go"/>'))
    lite.send("go", {"log": "sent"})
    assert variables(lite, only(lite.instances()).id)["log"] == "sent s( )s"


def test_a_class_is_a_job_that_the_element_waits_for(box):
    field = '<c:field name="channel" stringValue="mail"/>'
    listeners = f'<c:executionListener event="start" class="acme.Notify">{field}</c:executionListener>' + noting(
        "start", "second"
    )
    instance = started(box, row(job("work", listeners)))
    listener = only(box.waiters())
    assert (listener.name, listener.element_id, listener.headers) == ("acme.Notify", "work:start:1", {"event": "start"})
    assert listener.variables["channel"] == "mail"
    finish(box, "acme.Notify", log="first")
    assert (waiting(box), variables(box, instance)) == (["work"], {"log": "first second"})


def test_a_listener_that_fails_is_retried_skipped_or_cancelled_like_any_job(lite):
    lite.handlers["audit"] = lambda: 1 / 0
    listener = '<c:executionListener event="end" delegateExpression="${audit}"/>'
    first = started(lite, row(task("task", "t", listener), user("u")))
    second = lite.start("p")
    lite.advance("PT1H")
    assert faults(lite) == [("t:end:1", "job_failed")] * 2
    with pytest.raises(InvalidInput, match="belongs to a listener"):
        lite.move(only(lite.incidents(instance_id=first)).id, "u")
    assert "is running" in only(lite.migrate(first, version=_redeployed(lite, listener), dry_run=True).problems).message
    lite.skip(only(lite.incidents(instance_id=first)).id)
    lite.cancel(second)
    assert (waiting(lite, first), state(lite, second), faults(lite)) == (["u"], "cancelled", [])


def _redeployed(box, listener):
    box.deploy(file(row(task("task", "t", listener), user("u"), user("v"))))
    return 2


def test_a_listeners_error_reaches_its_elements_boundary_event(lite):
    def refuse():
        raise BpmnError("NO")

    lite.handlers["guard"] = refuse
    listener = '<c:executionListener event="start" delegateExpression="${guard}"/>'
    catch = caught("no", "work", '<errorEventDefinition errorRef="no_error"/>')
    started(lite, row(job("work", listener)), catch, roots='<error id="no_error" errorCode="NO"/>')
    assert waiting(lite) == ["after_no"]


def test_a_cancelled_start_listener_does_not_begin_its_scope(lite):
    def refuse():
        raise BpmnError("NO")

    listener = '<extensionElements><c:executionListener event="start" class="Guard"/></extensionElements>'
    start = task("startEvent", "s", content="<errorEventDefinition/>")
    cancelled = started(lite, listener, row(user("u")), task("subProcess", "on", "", start, triggeredByEvent="true"))
    lite.cancel(cancelled, compensate=True)
    lite.handlers["Guard"] = refuse
    assert (state(lite, cancelled), state(lite, lite.start("p"))) == ("cancelled", "completed")


def test_a_listener_follows_its_elements_retry_cycle_and_its_incident_is_drawn_there(lite):
    times = []
    lite.handlers["Audit"] = lambda: times.append(lite.now - NOW) or 1 / 0
    cycle = "<c:failedJobRetryTimeCycle>R2/PT10M</c:failedJobRetryTimeCycle>"
    instance = started(lite, row(user("u", cycle + '<c:executionListener event="start" class="Audit"/>')))
    lite.advance("PT1H")
    assert times == [timedelta(), timedelta(minutes=10)]
    marks = Marks(visited={"start", "u"}, incidents={"u": 1})
    assert diagram_of(lite, lite.instance(instance)) == draw(lite.model("p"), process_id="p", marks=marks)


def test_a_start_listener_that_a_migration_adds_to_a_wait_does_not_run_after_its_event(lite):
    def model(listeners):
        timer = "<timerEventDefinition><timeDuration>PT1M</timeDuration></timerEventDefinition>"
        return row(task("intermediateCatchEvent", "w", listeners, timer))

    instance = started(lite, model(""))
    lite.deploy(file(model(around("w"))))
    lite.migrate(instance)
    lite.advance("PT1M")
    assert variables(lite, instance)["log"] == " )w"


def test_task_listeners_set_and_read_its_people(lite):
    listeners = (
        """<c:taskListener event="create" expression="${task.setAssignee(boss)}${task.addCandidateGroup('audit')}"/>"""
        """<c:taskListener event="assignment" expression="${task.setVariable('told', task.getAssignee())}"/>"""
        """<c:taskListener event="complete"
            expression="${task.execution.setVariable('by', ok ? task.assignee : 0)}"/>"""
    )
    instance = started(lite, row(user("u", listeners, c__candidateGroups="sales")), boss="lead")
    open_task = only(lite.waiters())
    assert (open_task.assignee, open_task.candidate_groups) == ("lead", ("sales", "audit"))
    lite.complete(open_task.id, {"ok": True})
    assert variables(lite, instance) == {"log": "", "boss": "lead", "told": "lead", "ok": True, "by": "lead"}


def test_assignment_listeners_run_for_each_change_in_order_and_completion_waits_for_them(box):
    listeners = '<c:taskListener event="assignment" class="Tell"/>' + noting("complete", "done", "taskListener")
    instance = started(box, row(user("u", listeners)))
    task_id = only(box.waiters()).id
    box.claim(task_id, "ann")
    box.release(task_id)
    box.suspend(instance)
    box.assign(task_id, "bob")
    box.resume(instance)
    box.complete(task_id, {"ok": True})
    for assignee in ("ann", None, "bob"):
        assert (only(box.waiters()).variables["task"]["assignee"], variables(box, instance)["log"]) == (assignee, "")
        finish(box, "Tell")
    assert (state(box, instance), variables(box, instance)) == ("completed", {"log": " done", "ok": True})


def test_an_assignment_listener_can_pass_an_open_task_on(lite):
    listener = """<c:taskListener event="assignment" expression="${task.setAssignee(deputy[task.assignee])}"/>"""
    started(lite, row(user("u", listener)), deputy={"ann": "bob"})
    lite.claim(task_id := only(lite.waiters()).id, "ann")
    assert only(lite.tasks(assignee="bob")).id == task_id


def test_elements_that_never_begin_or_never_complete_run_both_listeners(lite):
    link = '<linkEventDefinition name="on"/>'
    instance = started(
        lite,
        row(
            '<eventBasedGateway id="g"/>',
            task("receiveTask", "r", around("r"), messageRef="m"),
            task("intermediateThrowEvent", "l", noting("end", ")l") + noting("start", "l("), link),
        ),
        chain(
            task("intermediateCatchEvent", "on", content=link),
            task("endEvent", "e", around("e"), '<errorEventDefinition errorRef="no"/>'),
        ),
        roots='<message id="m" name="go"/><error id="no" errorCode="NO"/>',
    )
    lite.send("go")
    assert variables(lite, instance)["log"] == " r( )r l( )l e( )e"


@pytest.mark.parametrize(
    ("beside", "warns"),
    [
        (caught("b", "sub", "<errorEventDefinition/>"), True),
        (chain("start", task("endEvent", "stop", content="<terminateEventDefinition/>")), True),
        (
            task("subProcess", "on", "", task("startEvent", "s", "", "<errorEventDefinition/>"), triggeredByEvent="1"),
            True,
        ),
        (caught("b", "sub", "<escalationEventDefinition/>", interrupts="false"), False),
    ],
    ids=["boundary", "terminate", "event sub-process", "not interrupting"],
)
def test_check_warns_of_an_end_listener_that_an_outer_event_can_cut_off(beside, warns):
    model = file(row(task("subProcess", "sub", content=row(user("u", around("u")), start="inner"))), beside)
    assert any("end listener does not run" in each.message for each in check(model).problems) == warns


def test_camunda_7_maps_outputs_after_its_end_listeners(lite):
    instance = started(lite, row(job("work", noting("end", "end") + outputs(seen="${log}"))))
    finish(lite, "work", log="result")
    assert variables(lite, instance) == {"log": "result end", "seen": "result end"}


def test_camunda_8_keeps_a_start_listeners_result_local_and_maps_outputs_before_the_end_listeners(lite):
    listed = [d.xml("zeebe:executionListener", eventType=event, type=event) for event in ("start", "end")]
    extensions = [d.xml("zeebe:executionListeners", listed)]
    instance = run(lite, d.row(d.node("task", "t", outputs={"double": "=2 * n"}, extensions=extensions)))
    finish(lite, "start", n=4)
    assert only(lite.waiters()).variables["double"] == 8
    finish(lite, "end", audited=True)
    assert (state(lite, instance), variables(lite, instance)) == ("completed", {"double": 8, "audited": True})


def test_a_script_in_another_language_is_a_job_that_check_lists(lite):
    script = '<c:script scriptFormat="groovy">price * 2</c:script>'
    mapping = f'<c:inputOutput><c:inputParameter name="total">{script}</c:inputParameter></c:inputOutput>'
    model = file(row(job("work", f'{mapping}<c:executionListener event="end">{script}</c:executionListener>')))
    assert check(model).tasks == ("work", "work:end:1", "work:input:1")
    lite.handlers["work:input:1"] = lambda: len(current_job().headers["script"])
    lite.deploy(model)
    instance = lite.start("p")
    assert (only(lite.waiters()).variables, variables(lite, instance)) == ({"total": 9}, {})


def _invoice_approval():
    approve = user(
        "approve",
        """<c:taskListener event="complete" expression="${execution.setVariable('approver', task.assignee)}"/>
        <c:formData><c:formField id="approved" label="Approve?" type="boolean"/></c:formData>""",
        c__assignee="${responsible}",
        c__dueDate="${dateTime().plusWeeks(1).toDate()}",
    )
    rule = task(
        "businessRuleTask",
        "route",
        c__decisionRef="route",
        c__resultVariable="responsible",
        c__mapDecisionResult="singleEntry",
    )
    archive = '<c:executionListener event="end" class="acme.Archive"/>'
    week = "<timerEventDefinition><timeDuration>P14D</timeDuration></timerEventDefinition>"
    return file(
        row(rule, approve, '<exclusiveGateway id="decided" default="decided.refused"/>'),
        chain(job("pay", archive), '<endEvent id="paid"/>'),
        flow(
            "decided", "pay", "<conditionExpression>${execution.getVariable('approved') == true}</conditionExpression>"
        ),
        chain("decided", '<endEvent id="refused"/>'),
        chain(f'<boundaryEvent id="late" attachedToRef="approve">{week}</boundaryEvent>', '<endEvent id="lapsed"/>'),
    )


_ROUTE = b"""<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="d" name="d" namespace="urn:tests">
  <decision id="route" name="Route"><decisionTable hitPolicy="FIRST">
    <input><inputExpression><text>amount</text></inputExpression></input><output name="who"/>
    <rule><inputEntry><text>&gt; 1000</text></inputEntry><outputEntry><text>"director"</text></outputEntry></rule>
    <rule><inputEntry><text>-</text></inputEntry><outputEntry><text>"clerk"</text></outputEntry></rule>
  </decisionTable></decision></definitions>"""


@pytest.mark.parametrize(("approved", "end"), [(True, "paid"), (False, "refused"), (None, "lapsed")])
def test_a_camunda_7_invoice_approval_runs_to_each_of_its_ends(box, approved, end):
    archived = []
    box.handlers.update({"pay": lambda: None, "acme.Archive": lambda approver: archived.append(approver)})
    box.deploy(_ROUTE)
    box.deploy(_invoice_approval())
    instance = box.start("p", {"amount": 2500})
    approval = only(box.waiters(kind="user_task"))
    assert (approval.assignee, approval.due_at) == ("director", NOW + timedelta(weeks=1))
    if approved is None:
        box.advance("P14D")
    else:
        box.complete(approval.id, {"approved": approved})
    assert (state(box, instance), passed(box, instance, "paid", "refused", "lapsed")) == ("completed", [end])
    assert archived == ["director"] * bool(approved)
