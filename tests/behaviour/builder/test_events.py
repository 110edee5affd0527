"""Starts, sent events, the first of several events, dates and inclusive branches."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput, current_job
from orchestrator.builder import Process, constant
from tests.behaviour.builder.running import record, start
from tests.behaviour.builder.test_output import assert_standard
from tests.behaviour.engine.observing import faults, finish, only, state, variables, waiting

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_each_start_leads_to_the_first_step(lite, p):
    p.start_on_message("placed", outputs={"item": "sku"})
    p.start_on_signal("restocked")
    p.start_every("PT1H", times=2)
    p.start_at(lite.now + timedelta(days=1))
    p.start_on_request()
    p.job("a")
    done = record(lite, "a")
    assert_standard(p.to_bpmn())
    start(lite, p, item=1)
    lite.send("placed", {"sku": 2})
    lite.signal("restocked", {"item": 3})
    assert done == ["a1", "a2", "a3"]
    for span, total in (("PT1H", 4), ("PT1H", 5), ("PT21H", 5), ("PT1H", 6)):
        lite.advance(span)
        assert len(done) == total


def test_a_process_with_a_message_start_runs_once_for_each_conversation(lite, p):
    p.conversation_key("order")
    p.start_on_message("placed")
    p.receive("paid")
    with pytest.raises(InvalidInput, match="no plain start"):
        start(lite, p)
    for order in (1, 2, 1):
        lite.send("placed", {"order": order})
    lite.send("paid", {"order": 2})
    assert sorted((variables(lite, each.id)["order"], each.state) for each in lite.instances()) == [
        (1, "active"),
        (2, "completed"),
    ]


@pytest.mark.parametrize(("payload", "received"), [(None, {}), ({"sum": "total * 2"}, {"sum": 14})])
def test_a_sent_message_has_only_its_payload_and_reaches_its_key(lite, p, payload, received):
    buyer = Process("buyer")
    buyer.receive("billed", key="number", into="bill")
    first, second = (start(lite, buyer, number=each) for each in (1, 2))
    p.send("billed", payload, key="order")
    assert state(lite, start(lite, p, order=2, total=7)) == "completed"
    assert (state(lite, first), variables(lite, second)["bill"]) == ("active", received)


def test_a_message_whose_key_is_missing_is_not_sent(lite, p):
    p.send("billed", key="order")
    start(lite, p)
    assert (faults(lite), list(lite.messages())) == ([("send_billed", "bad_key")], [])


def test_a_signal_reaches_waits_and_handlers(lite, p):
    listener = Process("listener")
    with listener.parallel():
        listener.receive_signal("closing", into="notice")
        with listener.user_task("Work").on_signal("closing", outputs={"why": "reason"}):
            pass
    listening = start(lite, listener)
    p.signal("closing", {"reason": constant("storm")})
    start(lite, p, secret=1)
    assert variables(lite, listening) == {"notice": {"reason": "storm"}, "why": "storm"}
    assert state(lite, listening) == "completed"


@pytest.mark.parametrize("winner", "abcd")
def test_only_the_branch_of_the_first_event_runs(lite, p, winner):
    waits = {
        "a": lambda: p.receive("paid", key="order", payload_key="id"),
        "b": lambda: p.receive_signal("closing"),
        "c": lambda: p.sleep_until("=due"),
        "d": lambda: p.wait_until("ready"),
    }
    with p.first_of(id="answer"):
        for name, wait in waits.items():
            with p.branch():
                wait()
                p.job(name)
    p.job("z")
    done = record(lite, "abcdz")
    id = start(lite, p, order=1, ready=False, due=(lite.now + timedelta(days=2)).isoformat())
    lite.advance("P1D")
    assert done == []
    events = {
        "a": lambda: lite.send("paid", {"id": 1}),
        "b": lambda: lite.signal("closing"),
        "c": lambda: lite.advance("P1D"),
        "d": lambda: lite.set_variables(id, {"ready": True}),
    }
    events[winner]()
    assert (done, state(lite, id), waiting(lite)) == ([winner, "z"], "completed", [])


@pytest.mark.parametrize(
    ("size", "has_else", "jobs"), [(0, False, ""), (0, True, "c"), (1, True, "a"), (2, True, "ab"), (2, False, "ab")]
)
def test_inclusive_waits_for_the_branches_that_it_began(lite, p, size, has_else, jobs):
    with p.inclusive():
        for least, name in enumerate("ab", 1):
            with p.branch(when=f"size >= {least}"):
                p.job(name)
        if has_else:
            with p.else_():
                p.job("c")
    p.job("z")
    start(lite, p, size=size)
    for position, name in enumerate(jobs):
        assert waiting(lite, kind="job") == list(jobs[position:])
        finish(lite, name)
    assert waiting(lite) == ["z"]


def test_a_deadline_and_cron_follow_the_clock(lite, p):
    work = p.user_task("Work", candidate_users=["ann"], due=timedelta(hours=1), form="review")
    with work.every(cron="0 * * * *"):
        p.job("a")
    with work.deadline(lite.now + timedelta(hours=1, seconds=1)):
        p.job("b", headers={"template": "late"})
    p.sleep_until(cron="0 0 1 1 *")
    done = record(lite, "a")
    lite.handlers["b"] = lambda: done.append(current_job().headers)
    start(lite, p)
    task = only(lite.waiters(kind="user_task"))
    assert (task.form_key, list(task.candidate_users), task.due_at) == (
        "review",
        ["ann"],
        lite.now + timedelta(hours=1),
    )
    lite.advance("PT3H")
    due = only(lite.waiters()).due_at
    assert (done, (due.month, due.day, due.hour)) == (["a", {"template": "late"}], (1, 1, 0))


def test_escalations_errors_and_conditions_reach_their_handlers(lite, p):
    with p.block("Pack") as packing:
        p.escalate("LATE", {"item": "1"})
        p.receive("weighed")
        p.job("c")
        p.throw("HEAVY", {"kilos": "weight"})
    with packing.on_escalation("LATE"):
        p.job("a")
    with packing.on_condition("weight > 5", interrupt=False):
        p.job("b")
    with packing.on_error("HEAVY", into="error"):
        pass
    done = record(lite, "abc")
    id = start(lite, p)
    assert done == ["a1"]
    lite.send("weighed", {"weight": 9})
    assert (sorted(done), variables(lite, id)["error"], state(lite, id)) == (
        ["a1", "b1", "c1"],
        {"kilos": 9},
        "completed",
    )


def choices(*blocks):
    p = Process("p")
    for messages in blocks:
        with p.first_of():
            for message in messages:
                p.receive(message)
    p.job("z")
    return p


def test_a_first_of_migrates_to_the_one_with_its_waits(lite):
    id = start(lite, choices("ab"))
    before = {each.name: each.id for each in lite.waiters()}
    lite.deploy(choices("cd", "abe").to_bpmn())
    lite.migrate(id)
    after = {each.name: each.id for each in lite.waiters()}
    assert sorted(after) == ["a", "b", "e"]
    assert before.items() <= after.items()
    lite.send("e")
    assert waiting(lite) == ["z"]


def forks(*blocks):
    p = Process("p")
    for jobs in blocks:
        with p.inclusive():
            for job in jobs:
                with p.branch(when="true"):
                    p.job(job)
    p.job("z")
    return p


def test_an_inclusive_join_migrates_to_the_one_behind_its_steps(lite):
    id = start(lite, forks("ab"))
    finish(lite, "a")
    lite.deploy(forks("cd", "eab").to_bpmn())
    lite.migrate(id)
    finish(lite, "b")
    assert waiting(lite) == ["z"]
