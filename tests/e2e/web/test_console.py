from datetime import timedelta
from decimal import Decimal
from xml.sax.saxutils import quoteattr

from orchestrator.web.console.pages import PAGE_SIZE
from tests.conftest import NOW
from tests.e2e.web.conftest import served
from tests.e2e.web.pages import parsed, submit, text_of
from tests.e2e.web.shop import ORDER, place
from tests.support.drawing import bpmn, call, node, process, row

LISTS = ("/processes", "/batches", "/instances", "/waiters", "/messages", "/incidents", "/tasks")


def visit(http, path, status=200, **query):
    return parsed(http.get(path, params=query or None, follow_redirects=True), status)


def marked(page, state):
    return set(page.xpath("//*[contains(@class, $state)]/@data-element", state=f"bpmn-{state}"))


def test_an_empty_store_says_what_to_do(box):
    with served(box) as http:
        overview = text_of(visit(http, "/"))
        assert "Nothing is deployed yet" in overview
        assert "Beat has never ticked" in overview
        for path in LISTS:
            assert text_of(visit(http, path), "//*[@class='empty']").startswith("No "), path


def test_the_overview_shows_what_needs_attention(shop, http):
    place(shop, "A-1", "a", card="expired")
    shop.send("confirm", key="gone", ttl=1)
    shop.send("confirm", key="early")
    shop.advance(2)
    page = visit(http, "/")
    assert [each.text for each in page.xpath("//*[@id='counts']//strong")] == ["1", "1", "1", "0", "0"]
    assert all(each in text_of(page) for each in ("the card has expired", "gone", "early"))


def test_an_instance_shows_its_path_waiters_iterations_and_timeline(shop, http):
    order = place(shop, "A-1", "a", "b", price=Decimal("0.10000000000000000001"))
    sent = shop.send("confirm", key="a")
    page = visit(http, "/instance", id=order)
    assert {"placed", "charge"} <= marked(page, "visited")
    assert not {"approve", "ship"} & marked(page, "visited")
    assert marked(page, "waiting") == {"await_item", "deadline"}
    assert "iteration 2" in text_of(page, "//*[@id='tracks']")
    assert "iteration 1" not in text_of(page, "//*[@id='tracks']")
    assert "0.10000000000000000001" in text_of(page, "//*[@id='facts']")
    assert page.xpath("//*[@id='timeline']//a/@href") == [f"/message?id={sent}"]


def test_a_called_instance_and_its_caller_link_to_each_other(shop, http):
    shop.deploy(bpmn(process("outer", row(call("place", "order")))))
    outer = shop.start("outer", {"items": ["a"], "total": 1})
    [inner] = (each.id for each in shop.instances("order"))
    assert f"/instance?id={inner}" in visit(http, "/instance", id=outer).xpath("//*[@id='tracks']//a/@href")
    assert f"/instance?id={outer}" in visit(http, "/instance", id=inner).xpath("//*[@id='facts']//a/@href")


def test_an_incident_is_mended_and_retried(shop, http):
    order = place(shop, "A-1", "a", card="expired")
    page = visit(http, "/instance", id=order)
    assert marked(page, "incident") == {"charge"}
    assert submit(http, visit(http, "/incidents"), "Retry").status_code == 200

    refused = parsed(submit(http, page, "Set", variables='{"card": '), 400)
    assert "not JSON" in text_of(refused, "//*[@role='alert']")
    assert '{"card":' in text_of(refused, "//details[@open]//textarea")
    page = parsed(submit(http, refused, "Set", variables='{"card": "new"}'))
    assert marked(parsed(submit(http, page, "Retry")), "incident") == set()
    assert "no open incident" in text_of(parsed(submit(http, page, "Retry"), 400))


def test_tracks_are_repaired_from_the_instances_page(shop, http):
    order = place(shop, "A-1", "a", "b")
    shop.set_variables(order, {"item": "z"}, track_id=next(shop.waiters(key="a")).track_id)
    page = visit(http, "/instance", id=order)
    assert 'now gives "z"' in text_of(page)
    page = parsed(submit(http, page, "Evaluate the key"))
    page = parsed(submit(http, page, "Move the timer", due_at="2030-03-04T13:00"))
    assert [each.key or each.due_at for each in shop.waiters()] == [NOW + timedelta(hours=1), "b", "z"]
    assert "deadline" not in marked(page, "visited")

    page = parsed(submit(http, page, "Yes, cancel iteration"))
    assert [each.key for each in shop.waiters(kind="message")] == ["b"]
    assert "refunded" in marked(parsed(submit(http, page, "Fire it now")), "visited")

    other = place(shop, "A-2", "a")
    submit(http, visit(http, "/instance", id=other), "Cancel it")
    assert shop.instance(other).state == "cancelled"


def test_an_instance_is_steered_suspended_and_undone_from_its_page(shop, http):
    order = place(shop, "A-1", "a", card="expired")
    page = parsed(submit(http, visit(http, "/instance", id=order), "Skip", variables='{"receipt": 7}'))
    assert (marked(page, "incident"), shop.instance(order).variables["receipt"]) == (set(), 7)
    refused = parsed(submit(http, page, "Move the track", to="aprove"), 400)
    assert 'Did you mean "approve"' in text_of(refused, "//*[@role='alert']")
    assert refused.xpath("//details[@open]//input[@name='to']/@value") == ["aprove"]
    page = parsed(submit(http, refused, "Move the track", to="approve"))
    assert marked(page, "waiting") == {"approve"}
    page = parsed(submit(http, page, "Suspend"))
    assert shop.instance(order).suspended
    submit(http, parsed(submit(http, page, "Resume")), "Undo and cancel")
    assert [each.event for each in shop.history(order) if each.element_id == "order"][-3:] == [
        "resumed",
        "compensating",
        "cancelled",
    ]


def test_a_user_task_is_completed_with_its_result(shop, http):
    order = place(shop, "A-1", "a", total=5000, reviewer="accounts")
    page = visit(http, "/tasks")
    assert "Assigned to accounts" in text_of(page)
    assert "No user tasks" in text_of(parsed(submit(http, page, "Complete", variables='{"approved": true}')))
    assert shop.instance(order).variables["approved"] is True


def test_an_ambiguous_message_is_replayed_to_the_candidate_that_is_chosen(shop, http):
    first, second = place(shop, "A-1", "a"), place(shop, "A-2", "a")
    page = visit(http, "/message", id=shop.send("confirm", {"n": 1}, key="a"))
    [_, other] = page.xpath("//a[. = 'Replay to this one']/@href")
    delivered = parsed(submit(http, visit(http, other), "Replay", payload='{"n": true}'))
    assert (shop.instance(first).state, shop.instance(second).variables["n"] is True) == ("active", True)
    assert delivered.xpath("//button[. = 'Replay']") == []


def test_a_message_that_is_like_no_waiter_is_not_steered_to_one(shop, http):
    order = place(shop, "A-1", "SKU-318")
    page = visit(http, "/message", id=shop.send("confirm", key="parcel 7"))
    assert page.xpath("//input[@name='key']/@value") == ["parcel 7"]
    assert "nearly" not in text_of(visit(http, "/instance", id=order))


def test_lists_are_filtered_and_paged(shop, http):
    shop.send_many({"name": "confirm", "key": number} for number in range(PAGE_SIZE + 2))
    first = visit(http, "/messages", state="held")
    second = visit(http, first.xpath("//a[@rel='next']/@href")[0])
    keys = [int(each.text) for page in (first, second) for each in page.xpath("//tbody//code")]
    assert keys == list(reversed(range(PAGE_SIZE + 2)))
    assert second.xpath("//option[@selected]/@value") == ["held"]
    assert "No messages match" in text_of(visit(http, "/messages", name="Confirm"))
    assert "must be a duration" in text_of(visit(http, "/waiters", 400, older_than="soon"))


def test_search_finds_ids_business_keys_and_keys(shop, http):
    order, sent = place(shop, "A-1", "SKU-1"), shop.send("other")
    for text, title in ((order, "Order A-1"), (" A-1 ", "Order A-1"), (sent, "Message other")):
        assert text_of(visit(http, "/search", q=text), "//h1") == title
    track = next(shop.waiters(key="SKU-1")).track_id
    assert f"/instance?id={order}&track={track}#tracks" in visit(http, "/search", q="SKU-1").xpath("//a/@href")
    assert "Nothing found" in text_of(visit(http, "/search", q="SKU-2"))


def test_names_keys_and_payloads_stay_text_on_every_page(shop, http):
    odd = "\"'></textarea></title><blink>{{ 7 * 7 }}"
    shop.deploy(bpmn(process("odd", row(node("userTask", "look", name=odd)))))
    shop.deploy(ORDER.replace(b'name="Order"', f"name={quoteattr(odd)}".encode()))
    task = shop.start("odd", {odd: odd, "half": "\ud800"}, business_key=odd, instance_id="..")
    order = place(shop, odd, odd)
    shop.send("confirm", {odd: odd}, key=f"{odd} ", message_id=odd)
    shop.send(odd, message_id="\ud800")
    batch = shop.set_variables_all({odd: odd}, business_key=odd, batch_id=odd)
    pages = [visit(http, path) for path in ("/", *LISTS) if path != "/incidents"]
    pages += [visit(http, "/batch", id=batch), visit(http, "/bulk", repair="cancel", business_key=odd)]
    pages += [visit(http, path, id="order") for path in ("/process", "/migration")]
    pages += [visit(http, "/instance", id=each) for each in (task, order)]
    pages += [visit(http, "/message", id=odd), visit(http, "/search", q=odd), visit(http, "/instance", 404, id=odd)]
    pages += [visit(http, link) for link in visit(http, "/messages").xpath("//tbody//a/@href")]
    for page in pages:
        assert page.xpath("//blink") == []
        assert odd in text_of(page)


def test_a_wrong_address_gets_a_page_with_the_reason(http):
    assert 'no message "x"' in text_of(visit(http, "/message", 404, id="x"))
    assert "needs an id" in text_of(visit(http, "/instance", 400))
    assert "nothing at this address" in text_of(visit(http, "/nothing", 404))
