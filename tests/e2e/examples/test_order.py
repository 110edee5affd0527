from pathlib import Path

import pytest

from examples import order as example
from orchestrator import current_job

ITEMS = [{"sku": "lamp", "quantity": 1}, {"sku": "desk", "quantity": 2}]


@pytest.fixture
def ran(sandbox):
    done = []

    def note(order_id, item=None):
        done.append((current_job().element_id, order_id, item and item["sku"]))

    jobs = ("reserve", "release", "remind_warehouse", "apologise", "ship")
    sandbox.handlers |= {f"shop.{job}": note for job in jobs}
    sandbox.deploy(example.order.to_bpmn())
    for order_id in ("A", "B"):
        sandbox.start("order", {"order_id": order_id, "items": ITEMS}, instance_id=order_id)
    return lambda job: [(order_id, sku) for name, order_id, sku in done if name == job]


def test_the_process_fits_in_thirty_lines():
    assert len(Path(example.__file__).read_text().splitlines()) <= 30


def test_each_webhook_finds_its_order_and_item(sandbox, ran):
    sandbox.send("packed", {"order_id": "B", "sku": "desk", "parcel": "P1"})
    sandbox.send("packed", {"order_id": "B", "sku": "lamp", "parcel": "P2"})
    assert sandbox.instance("B").variables["parcels"] == ["P2", "P1"]
    assert ran("ship") == [("B", None)]


def test_only_what_is_not_packed_is_chased_and_only_three_times(sandbox, ran):
    for order_id, sku in (("A", "lamp"), ("A", "desk"), ("B", "lamp")):
        sandbox.send("packed", {"order_id": order_id, "sku": sku, "parcel": "P"})
    sandbox.advance("P10D")
    assert ran("remind_warehouse") == [("B", "desk")] * 3


def test_cancelling_releases_every_reservation_of_that_order(sandbox, ran):
    sandbox.send("packed", {"order_id": "A", "sku": "lamp", "parcel": "P"})
    sandbox.send("cancelled", {"order_id": "A"})
    assert ran("release") == [("A", "desk"), ("A", "lamp")]
    assert ran("ship") == []
    assert [each.state for each in sandbox.instances()] == ["completed", "active"]


def test_after_thirty_days_an_order_is_given_up(sandbox, ran):
    sandbox.advance("P30D")
    assert sorted(ran("release")) == sorted(ran("reserve")) != []
    assert ran("apologise") == [("A", None), ("B", None)]
    assert list(sandbox.waiters()) == []
