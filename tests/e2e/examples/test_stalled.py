from datetime import UTC, datetime

import pytest

from examples import stalled
from examples.order import order
from orchestrator.testing import Sandbox


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    url = f"sqlite:///{tmp_path}/store.db"
    with Sandbox(datetime(2020, 1, 1, tzinfo=UTC), handlers={"shop.reserve": lambda: None}, database_url=url) as box:
        box.deploy(order.to_bpmn())
        box.start("order", {"order_id": "A", "items": [{"sku": f"s{n}"} for n in range(7)]}, instance_id="A")
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", url)

    def script(*arguments):
        monkeypatch.setattr("sys.argv", ["stalled", *arguments])
        return stalled.main(), *capsys.readouterr()

    return script


def test_old_waiters_are_counted_and_the_oldest_named(run):
    code, output, _ = run()
    assert code == 1
    assert output.splitlines() == [
        "order/each_item_cancelled: 1 waiting for a message",
        "  instance 'A', since 2020-01-01 00:00 UTC",
        "order/packed: 7 waiting for a message",
        *(f"  instance 'A', key 's{n}', since 2020-01-01 00:00 UTC" for n in range(5)),
    ]


def test_younger_waiters_are_not_reported(run):
    assert run("--older-than", "P50Y") == (0, "Nothing is stalled.\n", "")


def test_a_bad_duration_gets_one_line(run):
    code, output, error = run("--older-than", "a while")
    assert (code, output, error.count("\n")) == (2, "", 1)
