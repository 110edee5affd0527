"""A message without a ttl is held for as long as the instance that it belongs to is active."""

from contextlib import nullcontext

import pytest

from tests.behaviour.engine.observing import fate, finish, state
from tests.support.drawing import (
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    job,
    learns,
    on,
    process,
    receive,
    row,
    start,
    timer,
)

KEY = correlation_key("order", {"paid": "number"})
ORDER = bpmn(KEY, process("order", row(job("reserve"), receive("wait", "paid")), learns("order", "number")))
WAYS = {
    "id": {"instance_id": "first"},
    "business key": {"business_key": "b-1"},
    "conversation key": {"payload": {"number": "A"}},
}


def begin(box, model=ORDER):
    box.deploy(model)
    return box.start("order", {"number": "A"}, instance_id="first", business_key="b-1")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("workers_are_down", [False, True])
def test_it_outlasts_its_default_ttl(box, way, workers_are_down):
    order = begin(box)
    sent = box.send("paid", **WAYS[way])
    with box.outage() if workers_are_down else nullcontext():
        box.advance("P9D")
        assert fate(box, sent) == "held"
        finish(box, "reserve")
    assert state(box, order) == "completed"


@pytest.mark.parametrize("way", WAYS)
def test_it_expires_when_the_instance_ends(box, way):
    order = begin(box)
    sent = box.send("paid", **WAYS[way])
    box.advance("P9D")
    assert "until the instance that it belongs to ends" in box.explain(sent).reason
    box.cancel(order)
    assert fate(box, sent) == "expired"


@pytest.mark.parametrize(
    "arguments",
    [
        {"payload": {"number": "A"}, "ttl": "PT24H"},
        {"payload": {"number": "B"}},
        {"payload": {"number": "B"}, "instance_id": "first"},
        {"business_key": "b-2"},
    ],
)
def test_any_other_expires_as_ever(lite, arguments):
    begin(lite)
    sent = lite.send("paid", **arguments)
    lite.advance("PT25H")
    assert fate(lite, sent) == "expired"


def test_it_reaches_a_process_that_is_called_later(lite):
    caller = process("order", row(catch("rest", timer("P3D")), call("pay", "payment")), learns("order", "number"))
    order = begin(lite, bpmn(KEY, caller, process("payment", row(receive("wait", "paid")))))
    with lite.outage():
        lite.send("paid", {"number": "A"})
        lite.advance("P9D")
    assert state(lite, order) == "completed"


@pytest.mark.parametrize("workers_are_down", [False, True])
def test_it_starts_the_next_instance_of_its_conversation(box, workers_are_down):
    box.deploy(
        bpmn(KEY, process("order", chain(start("s", on("message", "paid")), catch("rest", timer("P3D")), end())))
    )
    with box.outage() if workers_are_down else nullcontext():
        box.send_many([{"name": "paid", "payload": {"number": "A"}}] * 3)
        box.advance("P10D")
    assert [each.state for each in box.instances()] == ["completed"] * 3
