"""Finding instances and messages by conversation keys and searchable variables."""

import pytest

from orchestrator import InvalidInput, check
from orchestrator.builder import Process
from tests.behaviour.engine.observing import only
from tests.support.drawing import bpmn, call, for_each, process, receive, row, xml


def order(*searchable):
    model = Process("order")
    model.conversation_key("order_id")
    model.searchable(*searchable)
    model.receive("paid")
    model.receive("packed", key='"lamp"')
    return model.to_bpmn()


def ids(found):
    return "".join(each.id for each in found)


@pytest.fixture
def shop(box):
    box.deploy(order("customer.id", "region", "items.sku", "gift"))
    for number, customer, region in (("A", 7, "north"), ("B", "7", "south"), ("C", 8, "north")):
        variables = {"order_id": f"o-{number}", "customer": {"id": customer, "notes": "x" * 600}, "region": region}
        more = {"items": [{"sku": "lamp"}, {"sku": number}, None], "gift": number == "C"}
        box.start("order", variables | more, instance_id=number, business_key="all")
    return box


def test_instances_are_found_by_name_and_value_or_by_the_value_alone(shop):
    shop.cancel("A")
    assert ids(shop.instances(where={"order_id": "o-A"})) == ids(shop.instances(key="o-A")) == "A"
    assert ids(shop.instances(where={"customer.id": 7.0})) == ids(shop.instances(where=" customer.id = 7")) == "AB"
    assert ids(shop.instances(where='{"customer.id": 7, "region": "north"}')) == "A"
    assert (
        ids(shop.instances(key="north", where={"items.sku": "C"})) == ids(shop.instances(where={"gift": True})) == "C"
    )
    assert ids(shop.instances(state="active", key="north")) == "C"
    assert ids(shop.instances(business_key="all", key="south")) == "B"
    assert ids(shop.instances(where={"region": "7"})) == ids(shop.instances(key="North")) == ""
    assert [(each.value, each.state, each.count) for each in shop.count_instances(key="lamp", by="customer.id")] == [
        ("7", "active", 1),
        ("7", "cancelled", 1),
        ("8", "active", 1),
    ]


def test_a_search_follows_each_change_of_the_variable(shop):
    shop.set_variables("A", {"region": "o-A"})
    shop.send("paid", {"order_id": "o-C", "region": None, "customer": {"id": "\x00"}})
    assert (ids(shop.instances(key="north")), ids(shop.instances(key="o-A"))) == ("", "A")
    assert ids(shop.instances(where={"customer.id": "\x00"})) == "C"
    assert [each.value for each in shop.count_instances(by="region")] == [None, "o-A", "south"]


def test_a_start_can_be_found_before_a_worker_has_taken_it(shop):
    with shop.outage():
        shop.start("order", {"region": "west"}, instance_id="D")
        assert ids(shop.instances(key="west")) == "D"


def test_a_migration_brings_and_takes_away_what_its_version_declares(box):
    box.deploy(order())
    box.start("order", {"order_id": 1, "region": "north"}, instance_id="A")
    box.deploy(order("region"))
    for version, found in ((2, "A"), (1, "")):
        box.migrate("A", version=version)
        assert (ids(box.instances(key="north")), ids(box.instances(key=1))) == (found, "A")


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_go_through_called_instances_and_past_what_other_filters_leave_out(box, newest_first):
    child = xml("process", row(receive("wait", "go")), id="child", isExecutable=True, orch__searchable="shop n")
    box.deploy(bpmn(child, process("p", row(call("each", "child", for_each("n", "=[1, 2, 3]"))))))
    for _ in range(2):
        box.start("p", {"shop": 1})
        box.cancel(box.start("child", {"shop": 1}))
    pages = [box.instances(state="active", key=1).page(None, 2, newest_first=newest_first)]
    while pages[-1].next:
        pages.append(box.instances(state="active", key=1).page(pages[-1].next, 2, newest_first=newest_first))
    found = [each.variables["n"] for page in pages for each in page.items]
    assert found == [1, 2, 3, 1, 2, 3][:: -1 if newest_first else 1]


def test_messages_are_found_by_any_of_their_keys_and_by_the_instance_that_got_them(shop):
    shop.send("paid", {"order_id": "o-A"}, message_id="a")
    shop.send("paid", instance_id="B", message_id="b", on_many="each")
    shop.send("packed", {"order_id": "o-C"}, key="desk", message_id="c")
    shop.send("unknown", key="o-A", message_id="d")
    assert (ids(shop.messages(key="o-A")), ids(shop.messages(key=7))) == ("ad", "ab")
    assert ids(shop.messages(key="desk")) == ids(shop.messages(state="held", key="o-C")) == "c"
    first = shop.messages(key="o-A").page(None, 1, newest_first=True)
    assert ids(first.items + shop.messages(key="o-A").page(first.next, 1, newest_first=True).items) == "da"


def test_a_message_that_came_before_its_model_is_found_by_the_key_in_its_payload(box):
    box.send("packed", {"order_id": 1}, message_id="a")
    box.deploy(order())
    assert ids(box.messages(key=1)) == "a"


def test_a_batch_takes_what_a_search_finds(shop):
    assert shop.batch(shop.suspend_all(where={"customer.id": 7}, key="north")).succeeded == 1
    assert ids(shop.instances(suspended=True)) == "A"


@pytest.mark.parametrize(
    ("where", "error"),
    [
        ({"customer": 7}, 'variable "customer". They have customer.id, gift, items.sku, order_id, region'),
        ({}, "must give a name and a value"),
        ("region", "must give a name and a value"),
        ({"region": None}, '"region" in where must be text or a number'),
    ],
)
def test_a_search_that_could_never_find_anything_is_refused(lite, where, error):
    lite.deploy(order("customer.id", "region", "items.sku", "gift"))
    for ask in (lambda: list(lite.instances(where=where)), lambda: lite.cancel_all(where=where)):
        with pytest.raises(InvalidInput, match=error):
            ask()


def test_an_expression_is_not_a_searchable_variable():
    [problem] = check(bpmn(xml("process", row(), id="p", isExecutable=True, orch__searchable="items[1]"))).problems
    assert (problem.severity, "List names or paths" in problem.message) == ("error", True)


def test_a_waiter_has_what_names_its_instance(shop):
    waiter = only(shop.waiters("B"))
    assert (waiter.business_key, waiter.version, waiter.conversation) == ("all", 1, {"order_id": "o-B"})
