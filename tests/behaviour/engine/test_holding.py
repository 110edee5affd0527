"""Messages that find no subscription: starting, holding, expiry, duplicates and order."""

import pytest

from orchestrator import InvalidInput, check
from orchestrator.engine.state.tree import PAGE
from tests.behaviour.engine.observing import fate, finish, only, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    for_each,
    gateway,
    handler,
    job,
    message,
    on,
    process,
    receive,
    row,
    scope,
    start,
    task,
)

STARTED = process("p", chain(start("opened", on("message", "open")), job("work"), end()))


def test_a_subscription_beats_a_start_event(lite):
    lite.deploy(bpmn(process("p", chain(start("opened", on("message", "go")), receive("again", "go")))))
    lite.send("go", business_key="b")
    lite.send("go")
    instance = only(lite.instances())
    assert (instance.state, instance.business_key) == ("completed", "b")


def test_one_instance_per_key_is_active_and_the_oldest_held_message_starts_the_next(box):
    box.deploy(bpmn(STARTED))
    sent = [box.send("open", {"n": n}, key="k") for n in range(3)]
    assert [fate(box, each) for each in sent] == ["delivered", "held", "held"]
    finish(box, "work")
    box.cancel(only(box.instances(state="active")).id)
    assert [each.variables["n"] for each in box.instances()] == [0, 1, 2]


def test_a_derived_key_also_keeps_a_second_instance_from_starting(lite):
    lite.deploy(bpmn(STARTED, correlation_key("order", {"open": "=order"})))
    sent = [lite.send("open", payload) for payload in ({"order": 1}, {"order": "1"}, {"order": 2}, {}, {})]
    assert [fate(lite, each) for each in sent] == ["delivered", "held", "delivered", "delivered", "delivered"]


def test_a_message_for_an_instance_starts_nothing(lite):
    lite.deploy(bpmn(STARTED))
    assert fate(lite, lite.send("open", instance_id="absent")) == "held"
    assert list(lite.instances()) == []


def test_several_processes_that_a_message_could_start_count_as_several_trees(lite):
    lite.deploy(bpmn(STARTED, process("q", chain(start("other", on("message", "open")), end()))))
    assert fate(lite, lite.send("open")) == "ambiguous"
    lite.send("open", on_many="each")
    assert [each.process_id for each in lite.instances()] == ["p", "q"]


def test_only_the_latest_version_is_started_and_a_running_instance_keeps_its_own(lite):
    lite.deploy(bpmn(STARTED))
    lite.send("open")
    lite.deploy(bpmn(process("p", row(job("newer")))))
    assert fate(lite, lite.send("open")) == "held"
    finish(lite, "work")
    assert [(each.version, each.state) for each in lite.instances()] == [(1, "completed")]


def test_a_held_message_starts_a_process_that_is_deployed_later(lite):
    early = lite.send("open")
    lite.deploy(bpmn(STARTED))
    assert fate(lite, early) == "delivered"


def test_an_instantiating_receive_task_uses_up_its_message(lite):
    lite.deploy(bpmn(process("p", chain(receive("r", "open", instantiate=True, outputs={"m": "=n"}), job("work")))))
    lite.send("open", {"n": 1})
    assert only(lite.waiters()).variables == {"m": 1}


@pytest.mark.parametrize(("kind", "still_open"), [("Exclusive", ["after_b"]), ("Parallel", ["a", "after_b"])])
def test_an_instantiating_gateway_starts_at_the_arm_that_comes_first(lite, kind, still_open):
    arms = [chain("g", catch(name, on("message", name)), job(f"after_{name}")) for name in "ab"]
    lite.deploy(bpmn(process("p", gateway("eventBased", "g", instantiate=True, eventGatewayType=kind), arms)))
    lite.send("b")
    assert sorted(waiting(lite)) == still_open


@pytest.mark.parametrize(
    ("name", "options", "seconds"),
    [
        ("note", {}, 60),
        ("note", {"key": "k"}, 86_400),
        ("note", {"business_key": "b"}, 86_400),
        ("note", {"payload": {"order": 1}}, 86_400),
        ("unknown", {}, 86_400),
        ("note", {"ttl": "PT5M"}, 300),
    ],
)
def test_a_message_is_held_for_its_time_to_live(sandboxes, name, options, seconds):
    box = sandboxes()
    box.deploy(bpmn(process("p", row(receive("wait", "note"))), correlation_key("order", {"note": "=order"})))
    sent = box.send(name, **options)
    box.advance(seconds - 1)
    assert fate(box, sent) == "held"
    box.advance(2)
    assert (fate(box, sent), state(box, box.start("p"))) == ("expired", "active")


def test_a_time_to_live_of_zero_means_now_or_never(lite):
    assert fate(lite, lite.send("go", ttl=0)) == "expired"
    run(lite, row(receive("wait", "go")))
    assert fate(lite, lite.send("go", ttl=0)) == "delivered"


def test_workers_being_down_expires_no_message_whose_waiter_was_there(box):
    order = run(box, row(receive("wait", "go")))
    with box.outage():
        box.send("go", ttl=1)
        box.advance("P3D")
    assert state(box, order) == "completed"


def test_a_gateway_takes_the_oldest_held_message_across_its_arms(lite):
    older, newer = lite.send("b"), lite.send("a")
    run(lite, chain(start("s"), gateway("eventBased", "g")), [chain("g", catch(n, on("message", n))) for n in "ab"])
    assert (fate(lite, older), fate(lite, newer)) == ("delivered", "held")


def test_a_handler_that_does_not_interrupt_takes_every_held_message_in_order(lite):
    for n in range(3):
        lite.send("note", {"n": n})
    run(lite, row(job("work")), chain(boundary("b", "work", on("message", "note"), interrupts=False), job("read")))
    assert [each.variables["n"] for each in lite.waiters(name="read")] == [0, 1, 2]


def test_messages_with_one_key_are_served_in_order_whether_held_or_pending(box):
    box.send("tick", {"n": 0}, key="k")
    with box.outage():
        box.send("tick", {"n": 1}, key="k")
        loop = for_each("i", "=[1, 2, 3]", output=("seen", "=n"), sequential=True)
        order = run(box, row(receive("wait", "tick", loop)), roots=[message("tick", '="k"')])
        box.send("tick", {"n": 2}, key="k")
    assert variables(box, order)["seen"] == [0, 1, 2]


def test_an_accepted_id_is_ignored_even_after_its_instance_has_ended(box):
    run(box, row(receive("wait", "go")))
    box.send("go", message_id="m")
    second = box.start("p")
    assert (box.send("go", message_id="m"), state(box, second)) == ("m", "active")
    with pytest.raises(InvalidInput, match="go"):
        box.send("other", message_id="m")


def test_a_parallel_multiple_start_event_waits_for_its_other_messages(lite):
    both = start("s", on("message", "a"), on("message", "b"), parallelMultiple=True)
    lite.deploy(bpmn(process("p", chain(both, job("work")))))
    lite.send("b", {"x": 1})
    lite.send("a", {"y": 2})
    assert only(lite.waiters()).variables == {"x": 1, "y": 2}


def test_check_warns_of_a_loop_on_a_receive_task_that_starts_instances():
    report = check(bpmn(process("p", chain(receive("r", "open", for_each("i", "=[1]"), instantiate=True), end()))))
    assert "loop is ignored" in only(report.problems).message


@pytest.mark.parametrize("called", [False, True])
def test_a_guard_leaves_held_messages_to_the_waits_that_open_inside_it(lite, called):
    rounds = receive("round", "note", for_each("n", "=[1, 2, 3]", sequential=True))
    stray = handler("other", chain(start("again", on("message", "note"), isInterrupting=False), task("stray")))
    steps = row(call("call", "child") if called else rounds, job("rest"))
    lite.deploy(bpmn(process("p", steps, stray), process("child", row(rounds)) if called else None))
    for _ in range(4):
        lite.send("note", instance_id="i")
    lite.start("p", instance_id="i")
    assert (waiting(lite, kind="job"), passed(lite, "i", "stray")) == (["rest"], ["stray"])


@pytest.mark.parametrize(("sent", "path"), [("a b stop", "done"), ("a stop b", "stopped"), ("stop a b", "stopped")])
def test_held_messages_reach_a_scope_and_its_boundary_in_their_order(lite, sent, path):
    for name in sent.split():
        lite.send(name)
    work = scope("work", row(receive("first", "a"), receive("second", "b")))
    run(lite, row(work, job("done")), chain(boundary("cancel", "work", on("message", "stop")), job("stopped")))
    assert waiting(lite) == [path]


@pytest.mark.parametrize(("held", "path"), [([PAGE + 50], "lines"), (range(PAGE + 51), "done")], ids=["last", "all"])
def test_a_guard_leaves_held_messages_to_a_fan_out_that_is_wider_than_a_page(box, held, path):
    lines = receive("lines", "confirm", for_each("item", "=items"), per_item=("sku", "=item"))
    stray = chain(boundary("stray", "work", on("message", "confirm")), job("stopped"))
    sent = box.send_many([{"name": "confirm", "payload": {"sku": sku}} for sku in held])
    sent += [box.send("confirm", {"sku": "unknown"})] if path == "done" else []
    by_sku = correlation_key("sku", {"confirm": "sku"})
    run(box, row(scope("work", row(lines)), job("done")), stray, roots=[by_sku], items=list(range(PAGE + 51)))
    assert set(waiting(box)) - {"stray"} == {path}
    assert [fate(box, each) for each in sent].count("delivered") == len(held)


def test_the_value_of_one_key_does_not_hold_back_a_start_by_another(lite):
    lite.deploy(bpmn(STARTED, [correlation_key(name, {"open": name}) for name in ("order", "parcel")]))
    sent = [lite.send("open", payload) for payload in ({"order": 1}, {"parcel": 1}, {"order": 1}, {"parcel": 1})]
    assert [fate(lite, each) for each in sent] == ["delivered", "delivered", "held", "held"]


@pytest.mark.parametrize(("sent", "second"), [("order", "held"), ("customer", "delivered")])
def test_a_start_key_is_the_same_whichever_start_message_carries_it(lite, sent, second):
    starts = [chain(start(name, on("message", name)), job(f"after_{name}")) for name in ("web", "phone")]
    keys = (
        correlation_key("order", {"web": "order", "phone": "order"}),
        correlation_key("customer", {"phone": "customer"}),
    )
    lite.deploy(bpmn(process("p", starts), keys))
    assert [fate(lite, lite.send("web", {"order": 7})), fate(lite, lite.send("phone", {sent: 7}))] == [
        "delivered",
        second,
    ]


def test_a_guard_leaves_a_held_message_to_a_called_instance_on_a_later_page(box):
    box.send("confirm", key=PAGE + 50)
    calls = call("lines", "line", for_each("sku", "=items"))
    roots = message("confirm", "=sku"), process("line", row(receive("wait", "confirm")))
    stray = chain(boundary("stray", "lines", on("message", "confirm")), job("stopped"))
    run(box, row(calls), stray, roots=roots, items=list(range(PAGE + 51)), sku=PAGE + 50)
    assert waiting(box) == ["stray"] + ["wait"] * (PAGE + 50)
