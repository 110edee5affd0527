"""The pages of processes, migrations, bulk repairs and batches."""

import pytest

from tests.e2e.web.conftest import served
from tests.e2e.web.pages import parsed, submit, text_of
from tests.e2e.web.shop import HANDLERS, ORDER, RENAMED, place
from tests.e2e.web.test_console import visit
from tests.support.manual_sandbox import ManualSandbox


def follow(http, page, text):
    return visit(http, page.xpath("//main//a[starts-with(., $text)]/@href", text=text)[0])


def counts(page, state, figure=1):
    badges = page.xpath(f"(//figure)[{figure}]//*[@data-count-of][contains(@class, 'bpmn-{state}')]")
    return {each.get("data-count-of"): each.text_content().strip("! \n") for each in badges}


def offers(http, path, **filters):
    return [each.text.rstrip("…") for each in visit(http, path, **filters).xpath("//main//header//a")]


def test_a_process_counts_the_instances_of_each_version_on_its_diagram(box):
    box.handlers |= HANDLERS
    box.deploy(ORDER)
    place(box, "A-1", "a", "b", "c")
    place(box, "A-2", "d")
    place(box, "A-3", "e", card="expired")
    box.cancel(place(box, "A-4", "f"))
    box.deploy(RENAMED)
    place(box, "A-5", "g")
    with served(box) as http:
        processes = visit(http, "/processes")
        assert text_of(processes, "//tbody/tr/td[position() > 3]") == "4 3 on 1 version"
        assert counts(follow(http, processes, "Order"), "waiting") == {"await_stock": "1", "deadline": "1"}
        older = follow(http, processes, "3 on")
        assert counts(older, "waiting") == {"await_item": "2", "deadline": "2"}
        assert counts(older, "incident") == {"charge": "1"}
        assert "2 waiting instances" in text_of(older, "//*[@data-element='await_item']")
        visit(http, "/process", 404, id="order", version=3)
        visit(http, "/migration", 400, id="order", to="latest")


def test_a_dry_run_shows_problems_until_a_mapping_mends_them(shop, http):
    order = place(shop, "A-1", "a")
    shop.deploy(RENAMED)
    preview = follow(http, visit(http, "/instances", process_id="order"), "Migrate")
    assert (counts(preview, "waiting", 2), "await_stock (likely)" in text_of(preview)) == ({"deadline": "1"}, True)

    refused = parsed(submit(http, preview, "Dry run", action="dry_run"))
    assert (counts(refused, "incident"), "0 of 1 instance" in text_of(refused)) == ({"await_item": "1"}, True)
    mistyped = parsed(submit(http, refused, "Dry run", action="dry_run", mapping="[1]"), 400)
    assert text_of(mistyped, "//textarea[@name='mapping']") == "[1]"

    typed = {"map:await_item": "await_stock", "variables": '{"price": 0.10000000000000000001}'}
    mended = parsed(submit(http, refused, "Dry run", action="dry_run", **typed))
    assert (counts(mended, "waiting", 2)["await_stock"], shop.instance(order).version) == ("1", 1)

    shop.deploy(RENAMED.replace(b"P2D", b"P3D"))
    batch = parsed(submit(http, mended, "Migrate", action="migrate"))
    assert ("1 succeeded, 0 failed" in text_of(batch), shop.instance(order).version) == (True, 2)
    instance = visit(http, "/instance", id=order)
    assert "0.10000000000000000001" in text_of(instance)
    assert text_of(follow(http, instance, "by a batch"), "//h1") == "Migrate 1 instance"


def test_a_list_offers_only_the_repairs_that_honour_all_its_filters(shop, http):
    place(shop, "A-1", "a")
    shop.cancel(place(shop, "A-2", "b"))
    shop.send("confirm", key="a")
    place(shop, "A-3", "c")
    assert "Cancel instances" in offers(http, "/instances", state="active")
    assert offers(http, "/instances", state="cancelled") == ["Erase instances"]
    assert offers(http, "/instances", version=1) == []
    assert offers(http, "/waiters", older_than=0) == ["Rekey subscriptions", "Reschedule timers"]
    assert offers(http, "/waiters", key="c") == ["Rekey subscriptions"]
    assert offers(http, "/instances", process_id="order", suspended="no") == ["Suspend instances"]
    assert offers(http, "/messages", state="delivered") == []
    for query in ({"process": "order"}, {"everything": "1"}, {"version": "x", "process_id": "order"}):
        visit(http, "/bulk", 400, repair="cancel", **query)


@pytest.mark.parametrize(
    ("path", "filters", "button", "typed", "effect"),
    [
        ("/instances", {"business_key": "<b>&"}, "Cancel", {}, lambda box: box.instances(state="cancelled")),
        (
            "/instances",
            {"business_key": "<b>&"},
            "Set variables",
            {"variables": '{"rush": true}'},
            lambda box: [each for each in box.instances() if each.variables.get("rush")],
        ),
        (
            "/instances",
            {"business_key": "<b>&"},
            "Cancel",
            {"compensate": "yes"},
            lambda box: [
                line for each in box.instances() for line in box.history(each.id) if line.event == "compensating"
            ],
        ),
        ("/instances", {"business_key": "<b>&"}, "Suspend", {}, lambda box: box.instances(suspended=True)),
        ("/waiters", {"kind": "timer"}, "Reschedule", {}, lambda box: box.instances(state="completed")),
        ("/messages", {"name": "Confirm"}, "Replay", {"name": "confirm"}, lambda box: box.messages(state="delivered")),
        (
            "/incidents",
            {"element_id": "charge"},
            "Retry",
            {},
            lambda box: [each for one in box.instances() for each in box.history(one.id) if each.event == "retried"],
        ),
    ],
)
def test_a_bulk_repair_is_confirmed_and_starts_once(shop, http, path, filters, button, typed, effect):
    place(shop, "<b>&", "a")
    place(shop, "A-2", "b", card="expired")
    shop.send("Confirm", key="a")
    confirming = follow(http, visit(http, path, **filters), button)
    assert (" 1 " in text_of(confirming, "//h1"), list(effect(shop))) == (True, [])
    for _ in range(2):
        assert "1 succeeded, 0 failed" in text_of(parsed(submit(http, confirming, button, **typed)))
    assert (len(list(effect(shop))), len(visit(http, "/batches").xpath("//tbody/tr"))) == (1, 1)


def test_a_running_batch_is_stopped():
    with ManualSandbox("sqlite://") as stack, served(stack) as http:
        stack.deploy(ORDER)
        order = stack.started("order", {"items": [], "total": 1})
        page = visit(http, "/batch", id=stack.cancel_all("order"))
        assert "1 to go" in text_of(page, "//*[@data-live]")
        stopped = parsed(submit(http, page, "Stop"))
        stack.work()
        assert (text_of(stopped, "//*[@id='state']//*[contains(@class, 'badge')]"), stack.state(order)) == (
            "stopped",
            "active",
        )
