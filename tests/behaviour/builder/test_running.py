"""What each statement of the builder does when its model runs."""

from datetime import timedelta

import pytest
from celery import Celery

from orchestrator import BpmnError, current_job
from orchestrator.builder import Process

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def ran(sandbox):
    """The jobs a to e that have run, each with its `item` if it has one."""
    done = []
    sandbox.handlers |= dict.fromkeys("abcde", lambda item="": done.append(f"{current_job().type}{item}"))
    return done


@pytest.fixture
def start(sandbox, p):
    def deploy_and_start(**variables):
        sandbox.deploy(p.to_bpmn())
        return sandbox.start("p", variables)

    return deploy_and_start


@pytest.mark.parametrize(("n", "expected"), [(0, "ce"), (1, "be"), (2, "e"), (3, "ae")])
def test_a_choice_takes_the_first_arm_that_holds_even_an_empty_one(p, start, ran, n, expected):
    with p.if_("n > 2"):
        p.job("a")
    with p.elif_("n > 1"):
        pass
    with p.elif_("n > 0"):
        p.job("b")
    with p.else_():
        p.job("c")
    p.job("e")
    start(n=n)
    assert "".join(ran) == expected


def test_a_loop_repeats_while_its_condition_holds(p, start, ran):
    with p.while_("item < 3"):
        p.assign("item", "item + 1")
        with p.if_("item != 2"):
            p.job("a")
    p.job("b")
    start(item=0)
    assert ran == ["a1", "a3", "b3"]


def test_parallel_branches_all_finish_before_the_next_step(p, start, ran, sandbox):
    with p.parallel():
        with p.branch():
            p.sleep(timedelta(days=1, seconds=0.5))
            p.job("a")
        with p.receive("go").timeout(60):
            p.job("c")
        p.job("b")
    p.job("e")
    start()
    sandbox.advance("P1D")
    assert ran == ["b", "c"]
    sandbox.advance(0.5)
    assert ran == ["b", "c", "a", "e"]


def test_end_in_one_branch_ends_the_others(p, start, ran, sandbox):
    with p.parallel():
        p.receive("never")
        with p.receive("go").timeout("PT1H"):
            p.end()
    p.job("e")
    id = start()
    sandbox.advance("PT1H")
    assert (sandbox.instance(id).state, ran) == ("completed", [])


def test_leave_in_an_iteration_leaves_only_that_one(p, start, ran):
    with p.for_each("item", "[1, 2, 3]", sequential=True):
        with p.if_("item = 2"):
            p.leave()
        p.job("a")
        p.job("b")
    p.job("e")
    start()
    assert ran == ["a1", "b1", "a3", "b3", "e"]


def test_each_iteration_gets_the_message_with_its_key(p, start, sandbox):
    with p.for_each("item", "items", collect="answer", into="answers"):
        p.receive("answered", key="item")
    id = start(items=["x", "y"])
    sandbox.send("answered", {"answer": 2}, key="y")
    sandbox.send("answered", {"answer": 1}, key="x")
    assert sandbox.instance(id).variables["answers"] == [1, 2]


def test_one_message_can_be_awaited_with_different_keys(p, start, sandbox):
    p.receive("seen", key="first")
    p.receive("seen", key="second")
    p.receive("seen", key="first", payload_key="who.id")
    id = start(first="x", second="y")
    for key in "xy":
        assert sandbox.message(sandbox.send("seen", key=key)).state == "delivered"
    sandbox.send("seen", {"who": {"id": "x"}})
    assert sandbox.instance(id).state == "completed"


def test_until_cancels_the_remaining_iterations(p, start, sandbox):
    with p.for_each("item", "[1, 2]", until="accepted"):
        p.receive("offer", key="item")
    id = start()
    sandbox.send("offer", {"accepted": True}, key=2)
    assert sandbox.instance(id).state == "completed"


def test_a_conversation_key_can_lie_elsewhere_in_each_payload(p, start, sandbox):
    p.conversation_key("order.id", payload={"paid": "metadata.order", "sent": "ref"})
    p.receive("paid")
    p.receive("sent")
    ids = [start(order={"id": n}) for n in (1, 2)]
    assert sandbox.message(sandbox.send("paid", {"metadata": {"order": 2}})).receivers == (ids[1],)
    assert sandbox.message(sandbox.send("sent", {"ref": 1})).state == "held"
    assert sandbox.message(sandbox.send("sent", {"ref": 2})).receivers == (ids[1],)


@pytest.mark.parametrize("interval", ["P1D", timedelta(days=1), 86_400, "=pause", '=duration("P1D")'])
def test_reminders_run_beside_a_wait_until_its_timeout(p, start, ran, sandbox, interval):
    paid = p.receive("paid")
    p.job("e")
    with paid.every(interval, times=2):
        p.job("a")
    with paid.timeout("P5D"):
        p.job("b")
    start(pause="P1D")
    sandbox.advance("PT47H")
    assert ran == ["a"]
    sandbox.advance("P30D")
    assert ran == ["a", "a", "b", "e"]


def test_a_message_can_be_handled_without_interrupting(p, start, ran, sandbox):
    with p.user_task("Review").on_message("note", interrupt=False):
        p.job("a")
    start()
    sandbox.send("note", {"item": 1})
    sandbox.send("note", {"item": 2})
    assert ran == ["a1", "a2"]
    assert [each.name for each in sandbox.waiters(kind="user_task")] == ["Review"]


def test_an_error_goes_to_the_handler_of_its_code(p, start, ran, sandbox):
    def charge():
        raise BpmnError("DECLINED")

    sandbox.handlers["charge"] = charge
    with p.block("Pay") as pay, p.job("charge").on_error():
        p.throw("UNPAID")
    with pay.on_error("OTHER"):
        p.job("a")
    with pay.on_error("UNPAID"):
        p.job("b")
    p.job("e")
    start()
    assert ran == ["b", "e"]


def test_a_handler_of_the_process_undoes_its_jobs_latest_first(p, start, ran, sandbox):
    p.job("a", undo="b", inputs={"item": "0"})
    with p.for_each("item", "[1, 2]"):
        p.job("c", undo="d")
        p.receive("never", key="item")
    with p.on_message("cancelled"):
        p.compensate()
    id = start()
    sandbox.send("cancelled")
    assert ran == ["a0", "c1", "c2", "d2", "d1", "b0"]
    assert sandbox.instance(id).state == "completed"


def test_a_job_can_be_a_celery_task_with_mappings_and_attempts(p, start, sandbox):
    with Celery(set_as_current=False) as app:

        @app.task(name="sums.halve", shared=False)
        def halve(n):
            return {"half": 10 // n, "noise": True}

        sandbox.handlers[halve.name] = halve
        step = p.job(halve, attempts=1, inputs={"n": "order.n"}, outputs={"result": "half"})
        assert sandbox.instance(start(order={"n": 2})).variables == {"order": {"n": 2}, "result": 5}
        (incident,) = sandbox.incidents(start(order={"n": 0}))
    assert (incident.code, incident.element_id, step.id) == ("job_failed", "halve", "halve")


def test_a_call_waits_for_the_other_process(p, start, sandbox):
    other = Process("other")
    other.user_task("Sign", assignee="=owner", candidate_groups=["legal", "sales"])
    sandbox.deploy(other.to_bpmn())
    p.call("other", inputs={"owner": '"ops"'}, outputs={"done": "signed"})
    id = start()
    (task,) = sandbox.waiters(kind="user_task")
    assert (task.assignee, task.candidate_groups) == ("ops", ("legal", "sales"))
    sandbox.complete(task.id, {"signed": True})
    assert sandbox.instance(id).variables == {"done": True}
