"""Work that crashes every time it is tried is set aside after a few attempts, and the rest goes on."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput
from orchestrator.engine import driver
from orchestrator.engine.agenda import Verb
from orchestrator.engine.events import catching
from orchestrator.models.scheduling.wakeups import Deliver, Fire
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    end,
    job,
    message,
    on,
    process,
    receive,
    row,
    scope,
    script,
    timer,
)
from tests.support.manual_sandbox import Death

pytestmark = [pytest.mark.usefixtures("crashes"), pytest.mark.long]
either_crash = pytest.mark.parametrize("crash", [RuntimeError, Death], ids=["exception", "kill"])

PAID = message("paid", "=id")
PAYMENT = bpmn(PAID, process("payment", row(receive("wait", "paid"))))
TRIGGERS = {
    "start": script("first", "begun", "=true"),
    "timer": catch("first", timer("PT5S")),
    "signal": catch("first", on("signal", "go")),
}


def pass_time(stack, seconds=150):
    """Whoever dies takes the whole queue along, as a worker does that has fetched ahead. Returns how many died."""
    deaths = 0
    for _ in range(0, seconds, 5):
        try:
            stack.pass_time(5)
        except Death:
            deaths += 1
            stack.queue.clear()
    return deaths


def poison_payloads(monkeypatch, crash):
    deliver = catching.deliver

    def fragile(run, subscription, envelope):
        if envelope.payload.get("poison"):
            raise crash(envelope.payload["poison"])
        deliver(run, subscription, envelope)

    monkeypatch.setattr(catching, "deliver", fragile)


def poison_element(monkeypatch, crash):
    enter = driver.OPERATIONS[Verb.ENTER]

    def fragile(run, track, *arguments):
        if track.element_id == "poison":
            raise crash(run.instance(track).business_key)
        enter(run, track, *arguments)

    monkeypatch.setitem(driver.OPERATIONS, Verb.ENTER, fragile)


def set_off(stack, *steps, around=()):
    """Start a process of these steps, and send the signal that its first may wait for."""
    stack.deploy(bpmn(PAID, process("doomed", row(*steps), *around)))
    instance = stack.start("doomed", {"id": 1}, business_key="secret")
    pass_time(stack, 5)
    stack.signal("go")
    return instance


@either_crash
def test_a_message_that_always_crashes_fails_and_blocks_nothing(either_stack, monkeypatch, crashes, crash):
    stack = either_stack
    poison_payloads(monkeypatch, crash)
    stack.deploy(PAYMENT)
    instances = [stack.started("payment", {"id": id}) for id in (1, 2)]
    envelopes = [(1, {"poison": "secret"}), (2, {}), (1, {})]
    poison, *_ = stack.send_many([{"name": "paid", "key": key, "payload": payload} for key, payload in envelopes])
    pass_time(stack)
    failed = stack.message(poison)
    assert (failed.state, [stack.state(each) for each in instances]) == ("failed", ["completed", "completed"])
    assert "4 attempts" in failed.reason
    assert "secret" not in failed.reason + crashes.text


@either_crash
@pytest.mark.parametrize("trigger", [*TRIGGERS, "job"])
def test_a_held_message_that_always_crashes_does_not_stop_the_step_that_would_take_it(
    either_stack, monkeypatch, crash, trigger
):
    stack = either_stack
    poison_payloads(monkeypatch, crash)
    stack.handlers["first"] = lambda: None
    poison = stack.send("paid", {"poison": True}, key=1)
    stack.work()
    set_off(stack, TRIGGERS.get(trigger, job("first")), receive("wait", "paid"))
    pass_time(stack)
    assert stack.message(poison).state == "failed"
    assert ([each.element_id for each in stack.waiters()], list(stack.incidents())) == (["wait"], [])


def test_a_held_message_still_beats_a_later_deadline_after_a_lost_firing(either_stack):
    stack = either_stack
    held = stack.send("paid", key=1)
    work = scope("work", row(TRIGGERS["timer"], receive("wait", "paid")))
    instance = set_off(stack, work, around=[chain(boundary("late", "work", timer("PT6S")), job("cancel"), end())])
    stack.advance(10)
    stack.beat()
    stack.queue.clear()
    stack.pass_time(10)
    assert (stack.message(held).state, stack.state(instance)) == ("delivered", "completed")


@either_crash
@pytest.mark.parametrize("trigger", TRIGGERS)
def test_a_step_that_always_crashes_halts_its_tree_until_it_is_retried(
    either_stack, monkeypatch, crashes, crash, trigger
):
    stack = either_stack
    stack.deploy(PAYMENT)
    other = stack.started("payment", {"id": 2})
    with monkeypatch.context() as faulty:
        poison_element(faulty, crash)
        instance = set_off(stack, TRIGGERS[trigger], script("poison", "passed", "=true"), receive("wait", "paid"))
        stack.send_many([{"name": "paid", "key": key} for key in (2, 1)])
        assert pass_time(stack) <= 5
        [incident] = stack.incidents()
        assert pass_time(stack) == 0

    assert (incident.instance_id, incident.code, stack.state(other)) == (instance, "step_crashed", "completed")
    assert ("RuntimeError" if crash is RuntimeError else "worker died") in incident.message
    assert "secret" not in incident.message + crashes.text
    assert "is halted" in stack.explain_instance(instance).reason
    with pytest.raises(InvalidInput, match="is halted"):
        stack.set_variables(instance, {})

    stack.retry(incident.id)
    stack.pass_time(10)
    assert (stack.state(instance), list(stack.incidents())) == ("completed", [])
    completed = [each.element_id for each in stack.history(instance) if each.event == "completed"]
    assert [completed.count(each) for each in ("first", "poison", "wait")] == [1, 1, 1]


def test_a_message_behind_a_timer_that_kills_fails_and_the_halted_tree_can_be_cancelled(either_stack, monkeypatch):
    stack = either_stack
    poison_element(monkeypatch, Death)
    reminder = chain(boundary("late", "wait", timer("PT5S"), interrupts=False), job("poison"), end())
    instance = set_off(stack, receive("wait", "paid"), around=[reminder])
    stack.advance(6)
    late = stack.send("paid", key=1)
    pass_time(stack)
    assert (stack.message(late).state, [each.code for each in stack.incidents()]) == ("failed", ["step_crashed"])
    stack.cancel(instance)
    assert (stack.state(instance), list(stack.incidents()), list(stack.waiters())) == ("cancelled", [], [])


def three_readers(stack):
    """The timer of the second leads to the element "poison"."""
    tick = chain(boundary("tick", "wait", timer("=tick"), interrupts=False), script("poison", "passed", "=true"))
    stack.deploy(bpmn(PAID, process("reader", row(receive("wait", "paid")), tick)))
    for name, length in (("a", "P1D"), ("b", "PT5S"), ("c", "P1D")):
        stack.started("reader", {"id": 1, "tick": length}, instance_id=name)


@pytest.mark.parametrize(
    ("on_many", "fate", "receivers"),
    [("refuse", "ambiguous", ()), ("oldest", "delivered", ("a",)), ("each", "failed", ("a", "c"))],
)
def test_a_halted_tree_keeps_no_message_from_the_others(either_stack, monkeypatch, on_many, fate, receivers):
    stack = either_stack
    poison_element(monkeypatch, RuntimeError)
    three_readers(stack)
    stack.pass_time(5)
    sent = stack.send("paid", key=1, on_many=on_many)
    stack.work()
    assert (stack.message(sent).state, stack.message(sent).receivers) == (fate, receivers)


@pytest.mark.parametrize(("cause", "missed"), [("halt", ("b",)), ("crash", ("b", "c"))])
def test_the_replay_of_a_message_for_each_tree_goes_to_those_that_it_missed(either_stack, monkeypatch, cause, missed):
    stack, deliver = either_stack, catching.deliver
    three_readers(stack)
    with monkeypatch.context() as faulty:
        if cause == "halt":
            poison_element(faulty, RuntimeError)
        else:
            faulty.setattr(
                catching, "deliver", lambda run, *rest: 1 / (run.tree.root.id != "b") and deliver(run, *rest)
            )
        stack.pass_time(5)
        sent = stack.send("paid", key=1, on_many="each")
        stack.work()
    for incident in list(stack.incidents()):
        stack.retry(incident.id)
    with pytest.raises(InvalidInput, match="count it twice"):
        stack.replay(sent, on_many="oldest")
    copy = stack.replay(sent)
    stack.pass_time(5)
    assert (stack.message(copy).state, stack.message(copy).receivers) == ("delivered", missed)
    assert {each.state for each in stack.instances()} == {"completed"}


def test_the_timers_of_a_halted_start_count_from_its_retry(either_stack, monkeypatch):
    stack = either_stack
    with monkeypatch.context() as faulty:
        poison_element(faulty, RuntimeError)
        set_off(stack, catch("poison", timer("PT1M")))
        pass_time(stack)
    stack.retry(next(stack.incidents()).id)
    stack.work()
    assert [each.due_at for each in stack.waiters()] == [stack.now + timedelta(minutes=1)]


def test_many_tasks_of_one_sweep_count_as_one_attempt(either_stack, monkeypatch):
    stack = either_stack
    poison_element(monkeypatch, Death)
    set_off(stack, catch("first", timer("PT9S")), job("poison"))
    stack.advance(10)
    stack.beat()
    tree = stack.take(Fire).tree
    for _ in range(10):
        with pytest.raises(Death):
            stack.run(Fire(tree, again=True))
    assert list(stack.incidents()) == []


def test_tasks_that_are_only_lost_count_against_nothing(either_stack):
    stack = either_stack
    instance = set_off(stack, TRIGGERS["timer"], receive("wait", "paid"))
    stack.send("paid", key=1)
    for _ in range(10):
        stack.advance(5)
        stack.beat()
        while stack.queue:
            if not isinstance(wakeup := stack.queue.pop(0), Fire | Deliver):
                stack.run(wakeup)
    stack.pass_time(5)
    assert stack.state(instance) == "completed"


def test_a_halted_tree_is_suspended_apart_from_that_and_cannot_be_steered(either_stack, monkeypatch):
    stack = either_stack
    with monkeypatch.context() as broken:
        poison_element(broken, RuntimeError)
        instance = set_off(stack, script("poison", "n", "=1"), receive("wait", "paid"))
        pass_time(stack, 20)
    [incident] = stack.incidents()
    for repair in (lambda: stack.skip(incident.id), lambda: stack.cancel(instance, compensate=True)):
        with pytest.raises(InvalidInput, match="is halted"):
            repair()
    stack.suspend(instance)
    stack.retry(incident.id)
    stack.send("paid", key=1)
    pass_time(stack, 10)
    assert (stack.instance(instance).suspended, stack.instance(instance).variables) == (True, {"id": 1})
    stack.resume(instance)
    pass_time(stack, 10)
    assert stack.state(instance) == "completed"
