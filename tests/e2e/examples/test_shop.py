import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from examples.shop import create_app, open_database, parcels, release
from orchestrator import Client
from tests.conftest import available
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

ORDER = {"order_id": "A", "items": [{"sku": "lamp"}, {"sku": "desk"}]}


def pack(shop, sku, parcel):
    return shop.post("/webhooks/packed", json={"order_id": "A", "sku": sku, "parcel": parcel})


@pytest.fixture
def database(database_url):
    engine = open_database(database_url)
    yield engine
    engine.dispose()


def test_a_request_commits_or_rolls_back_with_the_shops_own_row(database_url, database):
    with Client(database_url) as client, TestClient(create_app(database, client)) as shop:
        release(client)
        placed = shop.post("/orders", json=ORDER)
        assert shop.post("/orders", json=ORDER).status_code == 409
        assert [each.id for each in client.instances()] == [placed.json()["instance_id"]]

        packed = pack(shop, "lamp", "P1")
        assert pack(shop, "desk", "P1").status_code == 409
        assert [each.id for each in client.messages()] == [packed.json()["message_id"]]
    with database.connect() as connection:
        assert connection.execute(select(parcels)).all() == [("P1", "A")]


def test_real_workers_ship_one_order_and_undo_another(tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    database = open_database(url)
    with available(Redis) as redis, Stack(url, redis.url, tmp_path, app="examples.order_tasks") as stack:
        release(stack.client)
        shop = TestClient(create_app(database, stack.client))
        stack.start(stack.worker(), stack.beat())
        ids = [shop.post("/orders", json=ORDER | {"order_id": id}).json()["instance_id"] for id in "AB"]
        pack(shop, "desk", "P1")
        pack(shop, "lamp", "P2")
        eventually(lambda: len(list(stack.client.waiters(ids[1], name="packed"))) == 2, "both items to be reserved")
        shop.delete("/orders/B")
        assert [stack.client.wait(id, 60).state for id in ids] == ["completed", "completed"]
        assert "Shipped order A in P2, P1" in stack.logs()
        assert stack.logs().count("Released ") == 2
    database.dispose()
