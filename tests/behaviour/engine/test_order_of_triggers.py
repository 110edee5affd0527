"""Each step works at its trigger's time, and triggers take effect in that order, however late workers are."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput, NotFound
from tests.behaviour.engine.observing import fate, only, passed, run, state, variables, waiting
from tests.conftest import NOW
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
    message,
    node,
    on,
    process,
    receive,
    row,
    scope,
    script,
    start,
    task,
    throw,
    timer,
)

PAUSE = "PT1M"


def pause():
    return catch("pause", timer(PAUSE))


def either(*names):
    arms = [chain("either", catch(name, on("message", name)), end()) for name in names]
    return chain(start("begin"), gateway("eventBased", "either")), arms


def test_now_and_timers_go_by_the_trigger(box):
    box.deploy(bpmn(process("p", row(pause(), script("note", "at", "=now()"), catch("rest", timer("P1D"))))))
    with box.outage():
        instance = box.start("p")
        box.advance("PT5H")
    assert variables(box, instance)["at"].startswith("2030-03-04T12:01:00")
    assert only(box.waiters()).due_at == NOW + timedelta(days=1, minutes=1)


def test_a_signal_reaches_the_waits_that_were_open_at_its_time_and_no_others(box):
    box.deploy(bpmn(process("p", row(pause(), catch("wait", on("signal", "go"))))))
    with box.outage():
        early = box.start("p")
        box.advance(30)
        late = box.start("p")
        box.advance(45)
        box.signal("go")
        box.advance("PT1H")
    assert (state(box, early), state(box, late)) == ("completed", "active")


@pytest.mark.parametrize(("ttl", "outcome"), [(40, "delivered"), (20, "expired")])
def test_a_message_expires_by_when_its_wait_would_have_opened(box, ttl, outcome):
    run(box, row(pause(), receive("wait", "paid")))
    with box.outage():
        box.advance(30)
        sent = box.send("paid", ttl=ttl)
        box.advance("PT1H")
    assert fate(box, sent) == outcome


def test_a_message_for_a_wait_behind_an_overdue_timer_starts_no_second_instance(box):
    chat = chain(start("first", on("message", "text")), pause(), receive("second", "text"), end())
    box.deploy(bpmn(message("text", "=room"), process("chat", chat)))
    with box.outage():
        box.send("text", {"room": 1}, key=1)
        box.advance("PT2M")
        box.send("text", key=1)
    assert [each.state for each in box.instances()] == ["completed"]


def test_what_a_late_step_throws_comes_before_a_later_request(box):
    customer = process("customer", row(pause(), throw("withdraw", on("message", "withdrawn"))))
    box.deploy(bpmn(customer, process("offer", either("withdrawn", "paid"))))
    box.start("customer")
    offer = box.start("offer")
    with box.outage():
        box.advance("PT2M")
        box.send("paid", instance_id=offer)
    assert passed(box, offer, "withdrawn", "paid") == ["withdrawn"]


def test_thrown_and_sent_messages_are_held_in_the_order_of_their_times(box):
    sender = process(
        "sender", row(pause(), throw("tell", on("message", "note"), inputs={"n": '="thrown"', "id": "=id"}))
    )
    box.deploy(bpmn(message("note", "=id"), sender, process("reader", row(receive("read", "note")))))
    box.start("sender", {"id": 1})
    with box.outage():
        box.advance("PT2M")
        box.send_many([{"name": "note", "key": 1, "payload": {"n": n}} for n in range(40)])
    assert [variables(box, box.start("reader", {"id": 1}))["n"] for _ in range(3)] == ["thrown", 0, 1]


def test_a_late_step_starts_and_calls_the_versions_of_its_time(box):
    def release(step):
        caller = process("caller", chain(start("asked", on("message", "ask")), call("call", "called"), end()))
        return bpmn(caller, process("called", row(task(step))))

    box.deploy(release("old"))
    with box.outage():
        box.send("ask")
        box.deploy(release("new"))
        box.send("ask")
    assert sorted((each.process_id, each.version) for each in box.instances()) == [
        (name, version) for name in ("called", "caller") for version in (1, 2)
    ]


class TestACancellationThatCameFirst:
    def cancellable(self, box, work):
        return run(box, row(work, task("shipped")), chain(boundary("stop", "work", on("message", "cancel")), end()))

    @pytest.mark.parametrize("kind", ["job", "user_task"])
    @pytest.mark.parametrize("report", [lambda box, id: box.complete(id), lambda box, id: box.throw(id, "no")])
    def test_is_not_overtaken_by_a_report(self, box, kind, report):
        order = self.cancellable(box, job("work") if kind == "job" else node("userTask", "work"))
        work = only(box.waiters(kind=kind))
        with box.outage():
            box.send("cancel")
            with pytest.raises(NotFound):
                report(box, work.id)
        assert passed(box, order, "stop", "shipped") == ["stop"]

    def test_is_not_overtaken_by_an_attempt(self, box):
        ran = []
        box.handlers["work"] = lambda: ran.append("work")
        with box.outage():
            order = self.cancellable(box, job("work"))
            box.send("cancel")
        assert (ran, passed(box, order, "stop", "shipped")) == ([], ["stop"])


def test_an_operators_cancellation_does_not_overtake_the_message_that_ends_the_instance(box):
    with box.outage():
        instance = run(box, row(receive("wait", "paid")))
        box.send("paid")
        box.cancel(instance)
    assert state(box, instance) == "completed"


def test_a_user_task_cannot_be_completed_after_its_deadline(lite):
    order = run(lite, row(node("userTask", "work")), boundary("late", "work", timer(PAUSE)))
    work = only(lite.waiters(kind="user_task"))
    with lite.outage():
        lite.advance("PT1H")
        with pytest.raises(NotFound):
            lite.complete(work.id)
    assert passed(lite, order, "work", "late") == ["late"]


@pytest.mark.parametrize(
    "deadline", [timer("PT5M"), timer('=now() + duration("PT5M")', "Date"), timer("R2/PT5M", "Cycle")]
)
@pytest.mark.parametrize("guarded", ["work", "around"])
def test_a_deadline_on_work_counts_from_the_offer(lite, deadline, guarded):
    late = boundary("late", guarded, deadline)
    inside, outside = ([late], []) if guarded == "work" else ([], [late])
    with lite.outage():
        run(lite, row(scope("around", row(job("work")), inside)), outside)
        lite.advance("PT1H")
    assert waiting(lite) == ["late", "work"]
    assert only(lite.waiters(kind="timer")).due_at == lite.now + timedelta(minutes=5)


def test_a_cancellation_does_not_overtake_a_message_at_the_end_of_a_long_backlog(sandboxes):
    box = sandboxes()
    box.deploy(bpmn(message("paid", "=id"), process("p", row(receive("wait", "paid")))))
    with box.outage():
        orders = [box.start("p", {"id": number}) for number in range(70)]
        box.send_many([{"name": "paid", "key": number} for number in range(70)])
        box.advance(60)
        box.cancel(orders[-1])
    assert state(box, orders[-1]) == "completed"


def test_nor_one_that_waits_behind_a_long_step(sandboxes):
    box = sandboxes(chunk_size=10)
    with box.outage():
        order = run(box, row(task("many", for_each("n", "=for n in 1..30 return n")), receive("wait", "paid")))
        box.send("paid")
        box.cancel(order)
    assert state(box, order) == "completed"


def test_a_replay_does_not_overtake_the_start_that_takes_the_message(lite):
    lite.deploy(bpmn(message("paid", "=id"), process("p", row(receive("wait", "paid")))))
    sent = lite.send("paid", key="a")
    with lite.outage():
        order = lite.start("p", {"id": "a"})
        with pytest.raises(InvalidInput, match="count it twice"):
            lite.replay(sent, key="b")
    assert state(lite, order) == "completed"
