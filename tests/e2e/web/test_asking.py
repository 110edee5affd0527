"""Outcomes, search and durations over HTTP, in the console and on the command line."""

import json

import pytest
from click.testing import CliRunner

from orchestrator.builder import Process
from orchestrator.cli import main
from orchestrator.testing import Sandbox
from tests.conftest import NOW
from tests.e2e.web.pages import parsed, submit, text_of


@pytest.fixture
def shop(tmp_path, monkeypatch):
    order = Process("order")
    order.searchable("customer")
    order.conversation_key("order_id")
    with order.receive("paid").timeout("P7D"):
        order.end("Unpaid")
    order.end("Shipped")
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", url := f"sqlite:///{tmp_path}/store.db")
    with Sandbox(now=NOW, database_url=url) as box:
        box.deploy(order.to_bpmn())
        for id, customer in (("A", "ann"), ("B", "ann"), ("C", "bob"), ("D", "bob")):
            box.start("order", {"order_id": f"o-{id}", "customer": customer}, instance_id=id)
        box.advance("PT90M")
        box.send("paid", {"order_id": "o-A"})
        box.send("paid", {"order_id": "o-Z"}, message_id="stray")
        yield box


def command(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def test_http_searches_counts_and_times(http):
    def items(path, **query):
        return http.get(f"/api{path}", params=query).json()["items"]

    assert [each["id"] for each in items("/instances", where="customer=ann", outcome="shipped")] == ["A"]
    assert [each["id"] for each in items("/instances", key="bob")] == ["C", "D"]
    counts = items("/instance-counts", by="customer", state="active")
    assert [(each["value"], each["count"]) for each in counts] == [("ann", 1), ("bob", 2)]
    assert {"element_id": "paid", "count": 1, "median": 5400, "p95": 5400} in items("/processes/order/durations")
    assert "They have customer, order_id" in http.get("/api/instances?where=client=ann").json()["detail"]


def test_the_console_finds_an_order_and_shows_outcomes_and_durations(http):
    assert http.get("/search?q=o-A").headers["location"] == "/instance?id=A"
    assert http.get("/search?q=o-Z").headers["location"] == "/message?id=stray"
    assert parsed(http.get("/search?q=bob")).xpath("//td/a[@class='id']/@title") == ["D", "C"]
    assert "OutcomeShipped" in text_of(parsed(http.get("/instance?id=A")))

    page = parsed(http.get("/process?id=order"))
    assert text_of(page, "//*[@data-note-of='paid']") == "1 \N{MULTIPLICATION SIGN} 1.5 h, p95 1.5 h"
    assert "The whole process 1 1.5 h 1.5 h" in text_of(page, "//*[@id='durations']")
    [shipped] = page.xpath("//*[@id='outcomes']//a/@href")
    assert parsed(http.get(shipped)).xpath("//td/a[@class='id']/@title") == ["A"]


def test_the_command_line_searches_counts_and_times(shop):
    found = command("instances", "--where", "customer=ann", "--where", "order_id=o-B", "--json")
    assert [each["id"] for each in json.loads(found.stdout)] == ["B"]
    counted = command("instances", "--by", "customer", "--outcome", "shipped").stdout.splitlines()
    assert counted[1].split()[:5] == ["order", "ann", "completed", "shipped", "1"]
    assert ["paid", "1", "5400.0", "5400.0"] in map(str.split, command("durations", "order").stdout.splitlines())
    assert "twice" in command("instances", "--where", "customer=ann", "--where", "customer=bob").stderr


def test_why_takes_a_key_and_never_guesses_between_several(shop):
    for key in ("o-B", "ann"):  # Her other order has ended.
        assert json.loads(command("why", key, "--json").stdout)["instance_id"] == "B"
    assert json.loads(command("why", "o-Z", "--json").stdout)["message_id"] == "stray"
    assert 'Several instances have the key "bob"' in command("why", "bob").stderr
    assert "none has that key" in command("why", "eve").stderr


def test_each_way_in_erases(shop, http):
    assert submit(http, parsed(http.get("/instance?id=A")), "Erase it").url.path == "/instances"
    assert http.post("/api/instances/B/erase").status_code == 204
    assert command("erase", "--where", "order_id=o-C").stdout == "Erased 1 instance.\n"
    [address] = parsed(http.get("/instances?where=customer=bob")).xpath("//a[starts-with(., 'Erase')]/@href")
    assert "bob" not in text_of(parsed(submit(http, parsed(http.get(address)), "Erase 1 instance")))
    assert list(shop.instances()) == []
    erased = next(shop.messages(state="erased"))
    assert "were erased" in text_of(parsed(http.get("/message", params={"id": erased.id})))


def test_each_way_in_manages_hooks(shop, http):
    command("add-hook", "instance_ended", "shop.ended", "--process-id", "order")
    assert http.post("/api/hooks", json={"event": "message_expired", "task": "shop.expired"}).status_code == 204
    submit(http, parsed(http.get("/hooks")), "Add", task=" shop.alert ")
    shop.cancel("B")
    assert command("hooks").stdout.splitlines()[1].split()[:4] == ["instance_ended", "shop.ended", "order", "1"]
    submit(http, parsed(http.get("/hooks")), "Remove it")
    assert [each["task"] for each in http.get("/api/hooks").json()["items"]] == ["shop.expired", "shop.alert"]
