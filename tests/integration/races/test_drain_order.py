"""A drained backlog ends as it would have if workers had kept up."""

import pytest

from orchestrator.testing import Sandbox
from tests.conftest import NOW
from tests.support.drawing import bpmn, catch, chain, end, message, on, process, receive, row, start, throw, xml

pytestmark = pytest.mark.usefixtures("like_workers")

PAID = message("paid", "=id")
PAYMENT = process("payment", row(receive("wait", "paid")))


def outcome(box):
    return [(each.process_id, each.state, each.variables) for each in box.instances()], [
        (each.name, each.state) for each in box.messages()
    ]


def assert_as_without_a_backlog(stack, model, before, requests, order=list):
    with Sandbox(NOW) as prompt:
        for box in (prompt, stack):
            box.deploy(model)
            before(box)
            stack.work()
            for request in requests:
                request(box)
                box.advance(1)
        stack.queue[:] = order(stack.queue)
        stack.work()
        assert outcome(stack) == outcome(prompt)


def starting(process_id, **variables):
    return lambda box: box.start(process_id, variables)


def sending(name, key, **payload):
    return lambda box: box.send(name, payload, key=key)


def signalling(name, **payload):
    return lambda box: box.signal(name, payload)


@pytest.mark.parametrize("order", [list, reversed])
def test_a_computed_signal_name_does_not_draw_other_groups_messages_into_a_drain(stack, order):
    computed = xml("signal", id="signal.stop", name='="stop " + id')
    model = bpmn(PAID, computed, PAYMENT, process("listener", row(catch("wait", on("signal", "stop")))))
    requests = [
        starting("listener", id="a"),
        starting("payment", id=1),
        starting("payment", id=1),
        sending("paid", 1),
        starting("listener", id="b"),
        signalling("stop b"),
    ]
    assert_as_without_a_backlog(stack, model, starting("payment", id=1), requests, order)


@pytest.mark.parametrize("order", [list, reversed])
def test_one_tree_gets_a_signal_and_then_a_message_in_one_drain(stack, order):
    steps = row(catch("first", on("signal", "go")), receive("wait", "paid"), catch("second", on("signal", "go")))
    requests = [signalling("go", one=1), sending("paid", 1), signalling("go", two=2), signalling("go", three=3)]
    assert_as_without_a_backlog(stack, bpmn(PAID, process("p", steps)), starting("p", id=1), requests, order)


def test_a_message_sees_the_rival_that_an_earlier_messages_throw_starts(stack):
    announcing = process("p", row(receive("wait", "paid"), throw("tell", on("signal", "next"))))
    started = process("q", chain(start("begin", on("signal", "next")), end()))
    rival = process("r", chain(start("go", on("signal", "next")), receive("wait", "paid", inputs={"id": "=2"}), end()))

    def two(box):
        for id in (1, 2):
            box.start("p", {"id": id})

    requests = [sending("paid", 1), sending("paid", 2)]
    assert_as_without_a_backlog(stack, bpmn(PAID, announcing, started, rival), two, requests, reversed)


@pytest.mark.parametrize("order", [list, reversed])
def test_a_start_message_whose_key_is_occupied_in_one_process_waits_for_its_turn_there(stack, order):
    model = bpmn(
        PAID,
        process("long", chain(start("one", on("message", "new")), receive("wait", "paid"), end())),
        process("short", chain(start("other", on("message", "new")), end())),
    )
    requests = [sending("new", 1, id=1, n=2), sending("new", 2, id=2), sending("paid", 1), sending("new", 3, id=3)]
    assert_as_without_a_backlog(stack, model, sending("new", 1, id=1, n=1), requests, order)
