"""What a task may return, and what happens when that cannot be stored."""

from collections import UserDict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from orchestrator import BpmnError, InvalidInput, NotFound, current_job
from orchestrator.engine import driver
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow.lifecycle import complete
from orchestrator.expressions import evaluate
from tests.behaviour.engine.observing import faults, only, passed, run, state, variables, waiting
from tests.support.drawing import boundary, bpmn, catch, job, message, on, process, receive, row, timer

ID = "12345678-1234-5678-1234-567812345678"
GIVEN = {"v": [{"at": datetime(2031, 1, 2, 3, tzinfo=UTC), UUID(ID): (date(2031, 1, 2), UUID(ID), Decimal("0.5"))}]}
STORED = {"v": [{"at": "2031-01-02T03:00:00+00:00", ID: ["2031-01-02", ID, 0.5]}]}


class Unreadable(UserDict):
    def items(self):
        raise ConnectionError("secret")


def serve(box, outcome):
    """Have the job "j" return or raise this. Gives the idempotency keys of its runs."""
    runs = []

    def handler():
        runs.append(current_job().idempotency_key)
        if isinstance(outcome, BpmnError):
            raise outcome
        return outcome

    box.handlers["j"] = handler
    return runs


@pytest.mark.parametrize(
    "way", ["start", "send", "send_many", "signal", "complete", "throw", "set_variables", "result", "error"]
)
def test_dates_ids_and_decimals_are_taken_wherever_variables_are(lite, way):
    if way in ("result", "error"):
        serve(lite, GIVEN if way == "result" else BpmnError("no", variables=GIVEN))
    steps = row(receive("r", "go"), catch("s", on("signal", "on")), job("j")), boundary("b", "j", on("error"))
    order = run(lite, *steps, **(GIVEN if way == "start" else {}))
    if way == "send_many":
        lite.send_many([{"name": "go", "payload": GIVEN}])
    else:
        lite.send("go", GIVEN if way == "send" else None)
    lite.signal("on", GIVEN if way == "signal" else None)
    if way == "complete":
        lite.complete(only(lite.waiters()).id, GIVEN)
    elif way == "throw":
        lite.throw(only(lite.waiters()).id, "no", variables=GIVEN)
    elif way == "set_variables":
        lite.set_variables(order, GIVEN)
    assert variables(lite, order) == STORED


@pytest.mark.parametrize("key", [datetime(2031, 1, 2, 3, tzinfo=UTC), date(2031, 1, 2), UUID(ID), Decimal("0.50")])
def test_a_key_matches_the_variable_that_was_given_the_same_value(lite, key):
    lite.deploy(bpmn(process("p", row(receive("r", "go"))), message("go", "=wanted")))
    order = lite.start("p", {"wanted": key}, business_key=key)
    lite.send("go", key=key, business_key=key, message_id=key)
    assert state(lite, order) == "completed"


def test_evaluate_takes_a_uuid_as_its_text():
    assert evaluate("id", {"id": UUID(ID)}) == ID


def test_a_timer_reads_a_datetime_that_a_task_returned(lite):
    due = lite.now + timedelta(hours=5, microseconds=250_000)
    serve(lite, {"due": due})
    run(lite, row(job("j"), catch("t", timer("=due", "Date"))))
    assert only(lite.waiters()).due_at == due


def test_two_names_with_one_text_are_refused(lite):
    with pytest.raises(InvalidInput, match="at ids, two names"):
        run(lite, row(), ids={ID: 1, UUID(ID): 2})


UNSTORABLE = {
    "an object": {"label": {"secret"}},
    "not a number": {"weight": float("nan")},
    "too large": {"label": "x" * 5_000_000},
    "a mapping that raises": Unreadable(a=1),
    "an error's variables": BpmnError("no", variables={"why": {"secret"}}),
    "an error's code": BpmnError(None),
}


@pytest.mark.parametrize("outcome", UNSTORABLE)
def test_an_outcome_that_cannot_be_stored_is_an_incident_without_another_attempt(box, outcome):
    runs = serve(box, UNSTORABLE[outcome])
    run(box, row(job("j")), boundary("b", "j", on("error")))
    assert (faults(box), waiting(box)) == ([("j", "bad_result")], [])
    box.advance("P1D")
    assert len(runs) == 1
    assert "secret" not in only(box.incidents()).message


def test_an_error_with_text_that_a_column_cannot_hold_is_reported_once(box):
    runs = serve(box, BpmnError("a\0\ud800", "b\0\ud800"))
    run(box, row(job("j")))
    box.advance("P1D")
    assert (len(runs), faults(box)) == (1, [("j", "uncaught_error")])


def test_complete_gives_the_result_without_running_the_task_again(lite):
    runs = serve(lite, {"label": object()})
    order = run(lite, row(job("j")))
    incident = only(lite.incidents())
    with pytest.raises(NotFound):
        lite.fail(incident.id, "This would lead to another attempt.")
    lite.complete(incident.id, {"label": "L1"})
    assert (len(runs), state(lite, order), variables(lite, order)) == (1, "completed", {"label": "L1"})


def test_throw_gives_the_error_without_running_the_task_again(lite):
    runs = serve(lite, BpmnError("no", variables={"why": object()}))
    order = run(lite, row(job("j")), boundary("b", "j", on("error")))
    lite.throw(only(lite.incidents()).id, "no")
    assert (len(runs), passed(lite, order, "j", "b"), state(lite, order)) == (1, ["b"], "completed")


def test_retry_runs_the_task_under_the_key_that_it_has_succeeded_with(lite):
    result = {"label": object()}
    runs = serve(lite, result)
    order = run(lite, row(job("j"), job("next", type="j")))
    lite.retry(only(lite.incidents()).id)
    result["label"] = "L1"
    lite.retry(only(lite.incidents()).id)
    assert runs[0] == runs[1] == runs[2] != runs[3]
    assert state(lite, order) == "completed"


def test_complete_does_not_take_another_kind_of_incident(lite):
    lite.handlers["j"] = lambda: 1 / 0
    run(lite, row(job("j", retries=1)))
    with pytest.raises(NotFound):
        lite.complete(only(lite.incidents()).id)


@pytest.mark.usefixtures("crashes")
def test_a_result_that_crashes_the_step_after_it_is_kept(box, monkeypatch):
    runs = serve(box, {"label": "L1"})
    with monkeypatch.context() as faulty:
        faulty.setitem(driver.OPERATIONS, Verb.COMPLETE, lambda run, track: complete(run, track) if not runs else 1 / 0)
        order = run(box, row(job("j")))
        box.advance("PT1H")
        assert faults(box) == [("p", "step_crashed")]
    box.retry(only(box.incidents()).id)
    assert (len(runs), state(box, order), variables(box, order)) == (1, "completed", {"label": "L1"})


def test_an_incident_is_logged_as_an_error_without_its_text(lite, caplog):
    lite.handlers["charge"] = lambda card: {}[card]
    order = run(lite, row(job("charge", retries=1)), card="4111-secret")
    [failure, record] = [each for each in caplog.records if each.levelname == "ERROR"]
    assert "in <lambda>" in failure.getMessage()
    assert (record.code, record.element_id, record.instance_id) == ("job_failed", "charge", order)
    assert record.incident_id == next(lite.incidents()).id
    assert "job_failed" in record.getMessage()
    assert "4111" not in caplog.text
