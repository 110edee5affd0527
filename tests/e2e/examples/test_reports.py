"""The report of open orders, and the hook that reports incidents."""

import logging
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import event

from examples import open_orders, order_tasks, shop
from orchestrator.testing import Sandbox


@pytest.fixture
def box(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", url := f"sqlite:///{tmp_path}/store.db")
    tasks = {name: task for name, task in order_tasks.app.tasks.items() if name.startswith("shop.")}
    with Sandbox(datetime.now(UTC) - timedelta(hours=5), handlers=tasks, database_url=url) as sandbox:
        shop.release(sandbox)
        yield sandbox


def place(box, order_id, customer):
    box.start("order", {"order_id": order_id, "customer": customer, "items": [{"sku": "lamp", "quantity": 1}]})


def test_the_report_has_each_customers_orders_by_outcome_and_waiting_time(box, capsys):
    for order_id, customer in zip("ABCD", ("ann", "ann", "bob", "bob"), strict=True):
        place(box, order_id, customer)
        box.advance("PT1H")
    box.send("packed", {"order_id": "A", "sku": "lamp", "parcel": "P1"})
    box.send("cancelled", {"order_id": "C"})

    assert open_orders.main() == 0
    assert capsys.readouterr().out.splitlines() == [
        "ann: 1 open, the oldest for 4 h; 1 shipped",
        "bob: 1 open, the oldest for 2 h; 1 withdrawn",
        "Waiting longest for the warehouse:",
        "  order B, item lamp: 4 h",
        "  order D, item lamp: 2 h",
    ]


def test_the_report_takes_the_same_statements_for_any_number_of_orders(box):
    statements, counts = [], []
    event.listen(box._store.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    for orders in (range(1), range(1, 13)):
        for number in orders:
            place(box, number, f"customer {number}")
        statements.clear()
        assert len(list(open_orders.report(box, box.now))) == 2 * orders.stop + 1
        counts.append(len(statements))
    assert counts[0] == counts[1]


def test_the_hook_reports_an_incident(box, caplog):
    with caplog.at_level(logging.WARNING):
        box.start("order", {"order_id": "A", "items": "none"}, business_key="A")
    [incident] = box.incidents()
    assert f"Order A has stopped at each_item with expression_failed: orchestrator retry {incident.id}" in caplog.text
