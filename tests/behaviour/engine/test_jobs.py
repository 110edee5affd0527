"""Jobs, user tasks and incidents."""

from datetime import timedelta
from decimal import Decimal
from itertools import pairwise

import pytest

from orchestrator import NotFound, current_job
from tests.behaviour.engine.observing import faults, finish, only, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    end,
    for_each,
    gateway,
    job,
    link,
    message,
    node,
    on,
    process,
    receive,
    row,
    scope,
    script,
    side_by_side,
    start,
    task,
    throw,
    timer,
    when,
    xml,
)


def test_a_job_gets_what_its_signature_names_and_its_dict_is_the_result(box):
    def charge(amount: Decimal, currency="EUR"):
        return {"charged": f"{amount!r} {currency}"}

    box.handlers["charge"] = charge
    order = run(box, row(job("charge")), amount=0.1, other=1)
    assert variables(box, order)["charged"] == "Decimal('0.1') EUR"


def test_attempts_share_their_variables_and_key_until_the_incident_is_retried(box):
    attempts = []

    def charge(card):
        attempts.append((current_job().attempt, card, current_job().idempotency_key))
        if card == "expired":
            raise RuntimeError("declined")

    box.handlers["charge"] = charge
    order = run(box, row(job("charge")), card="expired")
    box.set_variables(order, {"card": "new"})
    box.advance("PT2H")
    incident = only(box.incidents())
    assert incident.code == "job_failed"
    assert "declined" in incident.message
    box.retry(incident.id)
    assert [each[:2] for each in attempts] == [(1, "expired"), (2, "expired"), (3, "expired"), (1, "new")]
    assert attempts[0][2] == attempts[2][2] != attempts[3][2]
    assert state(box, order) == "completed"


def test_retries_counts_all_attempts_and_no_backoff_reaches_an_hour(sandboxes):
    box, times = sandboxes(), []
    box.handlers["j"] = lambda: times.append(box.now) or 1 / 0
    run(box, row(job("j", retries="=n")), n=12)
    box.advance("P1D")
    assert len(times) == 12
    assert all(timedelta() < later - earlier < timedelta(hours=1) for earlier, later in pairwise(times))


def test_the_result_of_a_cancelled_job_changes_nothing(box):
    def slow():
        box.set_variables(only(box.instances()).id, {"stop": True})
        return {"late": True}

    box.handlers["slow"] = slow
    order = run(box, row(job("slow")), boundary("b", "slow", when("=stop")))
    assert (state(box, order), variables(box, order)) == ("completed", {"stop": True})


def test_a_result_counts_once(lite):
    run(lite, row(job("j"), job("j2", type="j")))
    first = only(lite.waiters())
    lite.complete(first.id)
    with pytest.raises(NotFound):
        lite.complete(first.id)
    assert waiting(lite) == ["j2"]


def test_a_computed_type_cannot_name_a_task_of_celery_or_the_engine(lite):
    run(lite, row(job("j", type="=kind")), kind="celery.chord")
    assert (faults(lite), waiting(lite)) == ([("j", "expression_failed")], [])


def test_a_throw_event_with_a_task_definition_is_a_job(lite):
    definition = xml("zeebe:taskDefinition", type="notify", retries=1)
    order = run(lite, chain(start("s"), end("e", on("message"), extensions=[definition])))
    lite.fail(only(lite.waiters()).id, "down")
    lite.retry(only(lite.incidents()).id)
    finish(lite, "notify", sent=True)
    assert (state(lite, order), variables(lite, order), list(lite.messages())) == ("completed", {"sent": True}, [])


def test_a_user_task_shows_who_is_to_do_it_and_by_when(box):
    details = [
        xml("zeebe:assignmentDefinition", assignee="=owner", candidateGroups="sales, support", candidateUsers='=["u"]'),
        xml("zeebe:taskSchedule", dueDate='=now() + duration("PT2H")'),
        xml("zeebe:formDefinition", formKey="approval"),
    ]
    order = run(box, row(node("userTask", "u", extensions=details), node("manualTask", "m")), owner="o")
    shown = only(box.waiters(kind="user_task"))
    assert (shown.assignee, shown.candidate_groups, shown.candidate_users) == ("o", ("sales", "support"), ("u",))
    assert (shown.due_at - box.now, shown.form_key, shown.variables) == (timedelta(hours=2), "approval", {"owner": "o"})
    box.advance("P1D")
    box.complete(shown.id, {"approved": True})
    assert (state(box, order), variables(box, order)["approved"]) == ("completed", True)


@pytest.mark.parametrize("due", ["PT2H", "pt2h", '="pt2h"'])
def test_a_user_task_is_due_after_a_duration_in_either_case(box, due):
    run(box, row(node("userTask", "u", extensions=[xml("zeebe:taskSchedule", dueDate=due)])))
    assert only(box.waiters(kind="user_task")).due_at - box.now == timedelta(hours=2)


# Each model has the element "x", which fails until `ok` is true, and leads to the task "after".
FAILS = "=assert(1, ok)"
ON_KEYED = on("message", "keyed")
PHASES = {
    "input mapping": [task("x", inputs={"a": FAILS})],
    "script": [script("x", "a", FAILS)],
    "output mapping": [task("x", outputs={"a": FAILS})],
    "output of a scope": [scope("x", row(task("inside")), outputs={"a": FAILS})],
    "timer": [catch("x", timer('=assert("PT0S", ok)'))],
    "signal name": [throw("x", on("signal", "computed"))],
    "collection": [task("x", for_each("i", "=assert([1, 2], ok)"))],
    "output element": [task("x", for_each("i", "=[1]", output=("all", FAILS)))],
    "completion condition": [task("x", for_each("i", "=[1, 2]", sequential=True, until="=assert(true, ok)"))],
    "loop condition": [task("x", xml("standardLoopCharacteristics", xml("loopCondition", "=assert(false, ok)")))],
    "called process": [call("x", '=assert("child", ok)')],
    "active elements": [
        node(
            "adHocSubProcess",
            "x",
            task("t"),
            extensions=[xml("zeebe:adHoc", activeElementsCollection='=assert(["t"], ok)')],
        )
    ],
}


@pytest.mark.parametrize("phase", PHASES)
def test_retry_resumes_exactly_the_phase_that_failed(lite, phase):
    roots = process("child", row()), xml("signal", id="signal.computed", name='=assert("s", ok)')
    order = run(lite, side_by_side([*PHASES[phase], task("after")], task("sibling")), roots=roots, ok=False)
    lite.retry(only(lite.incidents()).id)
    assert faults(lite) == [("x", "expression_failed")]
    assert passed(lite, order, "sibling", "after") == ["sibling"]
    lite.set_variables(order, {"ok": True})
    lite.retry(only(lite.incidents()).id)
    assert passed(lite, order, "x", event="started") == passed(lite, order, "x")
    assert (passed(lite, order, "after"), state(lite, order)) == (["after"], "completed")


def test_guards_are_armed_all_or_none(lite):
    guards = boundary("t", "j", timer("PT1M")), boundary("m", "j", ON_KEYED)
    order = run(lite, row(job("j")), guards, roots=[message("keyed", "=id")])
    assert (faults(lite), waiting(lite)) == ([("m", "bad_key")], [])
    lite.set_variables(order, {"id": 1})
    lite.retry(only(lite.incidents()).id)
    assert waiting(lite) == ["t", "m", "j"]


@pytest.mark.parametrize("position", ["receive task", "start event"])
def test_a_message_that_led_to_an_incident_stays_delivered_and_bound(box, position):
    mapped = {"outputs": {"kept": "=assert(n, ok)"}}
    steps = (
        [start("s"), receive("x", "go", **mapped)]
        if position == "receive task"
        else [start("x", on("message", "go"), **mapped)]
    )
    box.deploy(bpmn(process("p", chain(*steps, end()))))
    if position == "receive task":
        box.start("p")
    order = only(box.message(box.send("go", {"n": 1})).receivers)
    box.set_variables(order, {"ok": True})
    box.retry(only(box.incidents()).id)
    assert variables(box, order) == {"ok": True, "kept": 1}


@pytest.mark.parametrize(
    ("value", "code"), [(False, "no_flow_taken"), (None, "expression_failed"), (1, "expression_failed")]
)
def test_a_gateway_that_cannot_choose_can_be_retried(lite, value, code):
    order = run(lite, chain(start("s"), gateway("exclusive", "g")), task("t"), link("g", "t", "=go"), go=value)
    assert faults(lite) == [("g", code)]
    lite.set_variables(order, {"go": True})
    lite.retry(only(lite.incidents()).id)
    assert passed(lite, order, "g", "t") == ["g", "t"]


def test_an_interruption_clears_the_incidents_of_what_it_cancels(lite):
    order = run(lite, row(scope("s", row(script("x", "a", FAILS)))), boundary("b", "s", timer("PT1M")))
    incident = only(lite.incidents())
    lite.advance(60)
    assert (faults(lite), state(lite, order)) == ([], "completed")
    with pytest.raises(NotFound):
        lite.retry(incident.id)
