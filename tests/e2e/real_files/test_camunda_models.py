import os
from datetime import timedelta
from pathlib import Path

import pytest

from tests.conftest import available
from tests.support.servers import Redis
from tests.support.workers import Stack

SUCCEEDED, NO_SEATS, TIMED_OUT, TIMEOUT = "Event_1mqmjv4", "Event_1ne48r4", "Event_05eni0s", "Event_1ywtp2y"
AWAIT_PAYMENT = "Activity_0h19mxb"


@pytest.fixture(scope="module")
def client(postgres, tmp_path_factory):
    folder, app = tmp_path_factory.mktemp("real"), "tests.e2e.real_files.services"
    with available(Redis) as redis, Stack(postgres.new_database(), redis.url, folder, app) as stack:
        for name in ("ticket-booking.bpmn", "order-kafka.bpmn"):
            [path] = Path(os.environ["MODELS_FOLDER"]).rglob(name)
            stack.client.deploy(path)
        stack.start(stack.worker(pool="prefork", concurrency=2), stack.beat())
        yield stack.client


def times_of(client, instance_id, event):
    return {each.element_id: each.at for each in client.history(instance_id) if each.event == event}


def ends_of(client, instance_id):
    return {SUCCEEDED, NO_SEATS, TIMED_OUT} & times_of(client, instance_id, "completed").keys()


def test_an_order_is_paid_fetched_and_shipped(client):
    order = client.wait(client.start("order-kafka"), 60)
    assert (order.state, order.variables["announced"]) == ("completed", True)
    for reply, key in (
        ("PaymentReceived", "RetrievePayment"),
        ("GoodsFetched", "FetchGoods"),
        ("GoodsShipped", "ShipGoods"),
    ):
        assert order.variables[f"{reply}Event"] == order.variables[f"CorrelationId_{key}"]


def test_a_booking_ends_paid_or_without_seats_or_timed_out(client):
    unpaid, paid, too_large = (
        client.start("ticket-booking", variables)
        for variables in ({"seats": 2, "pays": False}, {"seats": 2}, {"seats": 9})
    )
    assert client.wait(paid, 60).variables["ticketId"] == "ticket for row 7"
    assert client.wait(too_large, 60).state == "completed"
    assert "ticketId" not in client.wait(unpaid, 120).variables
    assert [ends_of(client, each) for each in (paid, too_large, unpaid)] == [{SUCCEEDED}, {NO_SEATS}, {TIMED_OUT}]

    waited = times_of(client, unpaid, "completed")[TIMEOUT] - times_of(client, unpaid, "started")[AWAIT_PAYMENT]
    assert waited >= timedelta(seconds=30)
