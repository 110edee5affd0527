"""A suspended tree stands still, loses nothing and holds up no other."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput, NotFound
from orchestrator.models.instances import suspensions
from orchestrator.models.messages import keeping
from orchestrator.models.scheduling import outbox
from tests.behaviour.engine.observing import fate, finish, only, passed, run, state, variables, waiting
from tests.conftest import NOW
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    end,
    for_each,
    job,
    message,
    on,
    process,
    receive,
    row,
    scope,
    timer,
)

PAID = message("paid", "=id")


def order(box, id=1):
    late = chain(boundary("late", "wait", timer("P3D")), job("chase"), end())
    return run(box, row(receive("wait", "paid"), job("ship")), late, roots=PAID, id=id)


@pytest.mark.parametrize(("sent_after", "expected"), [("P1D", "ship"), ("P4D", "chase")])
def test_a_message_and_a_deadline_keep_their_order(box, sent_after, expected):
    instance = order(box)
    box.suspend(instance)
    box.advance(sent_after)
    paid = box.send("paid", key=1, ttl="PT1H")
    box.advance("P9D")
    assert (waiting(box), fate(box, paid)) == (["late", "wait"], "held")
    assert only(box.waiters(kind="timer")).due_at == NOW + timedelta(days=3)
    assert "suspended" in box.explain(paid).reason
    assert box._store.read(outbox.next_deadline) is None
    box.resume(instance)
    assert (waiting(box), fate(box, paid)) == ([expected], "delivered" if expected == "ship" else "expired")
    assert [passed(box, instance, "p", event=each) for each in ("suspended", "resumed")] == [["p"], ["p"]]


def test_other_instances_go_on_and_lists_tell_them_apart(box):
    first, second = order(box, 1), order(box, 2)
    box.suspend(first)
    box.suspend(first)
    box.send_many([{"name": "paid", "key": 1}, {"name": "paid", "key": 2}])
    assert waiting(box, second) == ["ship"]
    assert [[each.id for each in box.instances(suspended=which)] for which in (True, False)] == [[first], [second]]
    assert (box.instance(first).suspended, state(box, first)) == (True, "active")
    assert f"orchestrator resume {first}" in box.explain_instance(first).reason


def test_any_instance_of_a_tree_names_the_whole(lite):
    lite.deploy(bpmn(process("called", row(catch("nap", timer("PT1H"))))))
    caller = run(lite, row(call("call", "called")))
    called = only(lite.instances("called")).id
    lite.suspend(called)
    lite.advance("P1D")
    assert [lite.instance(each).suspended for each in (caller, called)] == [True, True]
    lite.resume(caller)
    assert (state(lite, caller), lite.instance(caller).suspended) == ("completed", False)
    with pytest.raises(InvalidInput, match="is completed"):
        lite.suspend(caller)
    with pytest.raises(NotFound):
        lite.resume("nobody")


def test_a_running_job_finishes_and_no_other_begins(box):
    ran = []
    instance = run(box, row(job("first"), job("second")))
    box.handlers.update(first=lambda: box.suspend(instance) or {"n": 1}, second=lambda n: ran.append(n))
    box.advance("P1D")
    assert (passed(box, instance, "first"), variables(box, instance), ran) == (["first"], {"n": 1}, [])
    box.resume(instance)
    assert (ran, state(box, instance)) == ([1], "completed")


def test_an_open_job_is_not_run_until_the_instance_is_resumed(box):
    instance = run(box, row(job("work")))
    box.suspend(instance)
    box.handlers["work"] = lambda: None
    box.advance("P1D")
    assert waiting(box) == ["work"]
    box.resume(instance)
    assert state(box, instance) == "completed"


def test_messages_and_signals_for_later_waits_are_kept(lite):
    steps = row(job("work"), receive("wait", "paid"), catch("open", on("signal", "open")), receive("again", "paid"))
    instance = run(lite, steps, roots=PAID, id=1)
    lite.suspend(instance)
    finish(lite, "work")
    lite.send("paid", {"n": 1}, key=1, ttl="PT1M")
    lite.signal("open")
    lite.send("paid", {"n": 2}, key=1, ttl="PT1M")
    lite.advance("P9D")
    lite.prune("P1D")
    lite.resume(instance)
    assert (state(lite, instance), variables(lite, instance)["n"]) == ("completed", 2)


@pytest.mark.parametrize(("job_takes", "expected"), [("PT59M", "delivered"), ("PT61M", "expired")])
def test_the_ttl_of_its_message_for_a_wait_behind_a_job_stands_still(box, job_takes, expected):
    instance = run(box, row(job("work"), receive("wait", "paid")), roots=PAID, id=1)
    box.suspend(instance)
    box.advance("P1D")
    ours, stray = (box.send("paid", key=key, ttl="PT1H") for key in (1, 2))
    box.advance("P9D")
    box.resume(instance)
    box.advance(job_takes)
    finish(box, "work")
    assert (fate(box, ours), fate(box, stray)) == (expected, "expired")


def test_a_message_for_each_reaches_the_others_now_and_the_suspended_one_later(box):
    first, second = order(box), order(box)
    box.suspend(first)
    paid = box.send("paid", key=1, on_many="each")
    assert (waiting(box, first, kind="job"), waiting(box, second)) == ([], ["ship"])
    box.resume(first)
    assert (waiting(box, first), sorted(box.message(paid).receivers)) == (["ship"], sorted([first, second]))


def test_it_can_be_repaired_and_migrated_before_it_goes_on(box):
    instance = order(box)
    box.suspend(instance)
    box.send("paid", key=2)
    box.set_variables(instance, {"id": 2})
    box.rekey(only(box.waiters(kind="message")).id)
    box.deploy(bpmn(PAID, process("p", row(receive("wait", "paid"), job("courier")))))
    box.migrate(instance)
    assert waiting(box) == ["wait"]
    box.resume(instance)
    assert waiting(box) == ["courier"]


def test_cancelling_it_frees_its_messages(box):
    instance = order(box)
    box.suspend(instance)
    paid = box.send("paid", key=1)
    box.cancel(instance)
    assert (state(box, instance), box.instance(instance).suspended) == ("cancelled", False)
    assert box.message(paid).state == "held"
    assert waiting(box, order(box)) == ["ship"]


def test_a_large_tree_is_suspended_and_resumed_in_pages(box, monkeypatch):
    monkeypatch.setattr(suspensions, "IDS_AT_ONCE", 7)
    monkeypatch.setattr(keeping, "PAGE", 3)
    steps = row(receive("wait", "line"), catch("nap", timer("PT1H")))
    lines = row(scope("lines", steps, for_each("item", "=items")))
    instance = run(box, lines, roots=message("line", "=item"), items=list(range(12)))
    box.send_many([{"name": "line", "key": n} for n in range(6)])
    box.suspend(instance)
    box.send_many([{"name": "line", "key": n, "ttl": 1} for n in range(6, 12)])
    box.advance("P1D")
    assert passed(box, instance, "nap") == []
    box.resume(instance)
    assert state(box, instance) == "completed"
