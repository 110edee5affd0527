"""What the console says, and where its repairs go: in Chromium, on one server over PostgreSQL."""

import re
from datetime import timedelta
from itertools import count

import pytest
from playwright.sync_api import expect

from orchestrator.testing import Sandbox
from orchestrator.web.server import background
from tests.conftest import NOW, available
from tests.e2e.web.shop import HANDLERS, ORDER, place
from tests.support.drawing import bpmn, call, for_each, job, message, process, receive, row, xml
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long

PICKING = bpmn(
    process("picking", row(call("each", "pick", for_each("line", "=lines")))),
    process("pick", row(job("take", retries=1))),
    process("paying", row(receive("await_payment", "paid"))),
    process("polling", row(receive("poll", "tick", xml("standardLoopCharacteristics", loopMaximum=3)))),
    message("paid", "=order"),
)
_numbers = count(1)


def take(line):
    if line["sku"] != "fine":
        raise ValueError("out of stock")


@pytest.fixture(scope="module")
def site(postgres):
    database_url = postgres.new_database()
    sandbox = Sandbox(NOW, "Asia/Tokyo", HANDLERS | {"take": take}, database_url=database_url)
    with sandbox, background(sandbox) as url:
        sandbox.deploy(ORDER)
        sandbox.deploy(PICKING)
        yield sandbox, url
    postgres.drop_database(database_url)


@pytest.fixture
def shop(site):
    return site[0]


@pytest.fixture
def visit(page, site):
    return lambda path: page.goto(site[1] + path)


@pytest.fixture
def sku():
    """A key that is like no other test's."""
    return f"SKU-{next(_numbers)}"


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def test_cancelling_an_instance_that_has_completed_meanwhile_says_so_once(page, shop, visit, sku):
    order = place(shop, "A-1", sku)
    visit(f"/instance?id={order}")
    page.get_by_text("Cancel the instance").click()
    shop.send("confirm", key=sku)
    expect(page.locator("#state .badge")).to_have_text("completed")
    press(page, "Cancel it")
    expect(page.get_by_role("status")).to_have_text("It had already completed, so nothing was done.")
    page.reload()
    assert page.get_by_role("status").count() == 0


def test_a_form_says_what_it_has_done_and_takes_a_reason(page, shop, visit, sku):
    order = place(shop, "A-2", sku)
    visit(f"/instance?id={order}")
    page.get_by_text("Set variables", exact=True).click()
    page.locator("#facts").get_by_role("button", name="Set", exact=True).click()
    expect(page.get_by_role("alert")).to_have_text("No variables were given, so nothing was done.")

    page.locator("#state").get_by_text("Reason").click()
    page.locator("#state").get_by_label("Reason").fill("fraud check")
    press(page, "Suspend")
    expect(page.get_by_role("status")).to_have_text("The instance was suspended.")
    expect(page.locator("#timeline")).to_contain_text("fraud check")
    page.reload()
    assert page.get_by_role("status").count() == 0


def test_a_refused_form_that_the_page_has_lost_keeps_its_text(page, shop, visit, sku):
    visit(f"/instance?id={place(shop, 'A-6', sku)}")
    page.get_by_text("Set variables", exact=True).click()
    page.get_by_label("Variables, as JSON").fill('{"note": "late"}')
    shop.send("confirm", key=sku)
    expect(page.get_by_text("Things have moved on")).to_be_visible()
    press(page, "Set")
    expect(page.get_by_role("alert")).to_contain_text("is completed")
    expect(page.get_by_label("What you typed")).to_contain_text('{"note": "late"}')


def test_a_message_page_is_current_everywhere_even_with_the_focus_in_it(page, shop, visit, sku):
    place(shop, "A-3", sku.lower())
    visit(f"/message?id={shop.send('confirm', key=sku)}")
    page.locator("[name=key]").focus()
    place(shop, "A-4", sku)
    expect(page.locator("#state .badge")).to_have_text("delivered")
    text = page.locator("main").inner_text()
    assert [each for each in ("Received by", "A-4", "Held until", "Near misses", "Replay") if each in text] == [
        "Received by",
        "A-4",
    ]


def test_tracks_are_updated_around_a_field_that_keeps_its_text_and_focus(page, shop, visit, sku):
    order = place(shop, "A-5", f"{sku}a", f"{sku}b")
    first, second = (f"#track-{each.track_id}" for each in shop.waiters(order, kind="message"))
    visit(f"/instance?id={order}")
    page.locator(second).get_by_text("Variables and repairs").click()
    (field := page.locator(second).get_by_label("Set variables from this track")).fill('{"half')
    expect(page.locator(second)).to_contain_text("is seen by this iteration only")
    shop.send("confirm", key=f"{sku}a")
    expect(page.locator(first)).to_have_count(0)
    expect(field).to_be_focused()
    expect(field).to_have_value('{"half')


def test_a_replay_goes_to_the_waiter_that_was_chosen_after_the_list_has_changed(page, shop, visit, sku):
    orders = [place(shop, f"B-{number}", sku) for number in range(12)]
    sent = shop.send("confirm", key=sku)
    visit(f"/message?id={sent}")
    assert page.locator("#misses .key").all_inner_texts() == [f"B-{number}" for number in range(12)]
    assert page.locator("[name=instance_id]").input_value() == ""
    gone, chosen = (each.get_attribute("href") for each in page.get_by_text("Replay to this one").all()[:2])

    shop.cancel(orders[0])
    visit(gone)
    expect(page.get_by_text("no longer waits for this message")).to_be_visible()
    assert page.locator("[name=instance_id]").input_value() == ""
    visit(chosen)
    press(page, "Replay")
    expect(page.locator("#misses")).to_contain_text("B-1")
    assert [each.business_key for each in map(shop.instance, orders) if each.state == "completed"] == ["B-1"]

    page.locator("dt:text('Replay of') + dd a").click()
    expect(page.locator("#state .badge")).to_have_text("replayed")
    page.locator("dt:text('Replayed as') + dd a").click()
    expect(page.locator("#state .badge")).to_have_text("delivered")


def test_a_held_message_is_found_from_its_order_and_steered_to_no_neighbour(page, shop, visit):
    shop.start("paying", {"order": "ORD-2004"}, business_key="ORD-2004")
    order = place(shop, "ORD-2003", "unrelated")
    shop.send("paid", key="ORD-2003", business_key="ORD-2003")
    visit(f"/instance?id={order}")
    page.locator("#undelivered").get_by_role("link", name="paid").click()
    assert page.locator("[name=key]").input_value() == "ORD-2003"
    visit("/messages?business_key=ORD-2003")
    expect(page.locator("tbody tr")).to_have_text([re.compile("paid.*ORD-2003.*held", re.DOTALL)])


def test_an_incident_of_a_large_fan_out_opens_at_its_own_track(page, shop, visit):
    order = shop.start("picking", {"lines": [{"sku": f"L{n}"} for n in range(1, 61)]}, business_key="C-1")
    visit("/incidents?business_key=C-1")
    expect(page.locator(".total")).to_have_text("60 in all")
    first_page = page.locator("tbody").inner_text()
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("tbody tr")).to_have_count(10)
    page.get_by_role("link", name="Previous page").click()
    expect(page.locator("tbody tr")).to_have_count(50)
    assert page.locator("tbody").inner_text() == first_page

    page.locator("tbody tr").nth(60 - 45).get_by_role("link").click()
    expect(page.locator("#tracks article")).to_have_text([re.compile('iteration 45.*"L45".*Retry', re.DOTALL)])
    page.get_by_text("Cancel this iteration").click()
    expect(page.locator("#tracks")).to_contain_text("This ends iteration 45 of “each”")
    assert len(list(shop.incidents(business_key="C-1"))) == 60
    press(page, "Yes, cancel iteration 45")
    expect(page.get_by_role("status")).to_have_text("The iteration was cancelled.")

    visit(f"/instance?id={order}")
    for link, number in (("More tracks", 26), ("More tracks", 52), ("Previous page", 26), ("Previous page", 1)):
        page.get_by_role("link", name=link).click()
        expect(page.locator("#tracks article .badge").first).to_have_text(f"iteration {number}")
    page.get_by_label("Item").fill("L58")
    page.get_by_label("With an incident").check()
    press(page, "Filter")
    expect(page.locator("#tracks article")).to_have_text([re.compile("iteration 58.*Cancel this", re.DOTALL)])
    page.get_by_role("link", name="Show all tracks").click()
    expect(page.locator("#tracks article")).to_have_count(25)


def test_tasks_show_and_are_filtered_by_business_key(page, shop, visit):
    for business_key in ("T-1", "T-2"):
        place(shop, business_key, total=5000, reviewer="accounts")
    for path in ("/tasks", "/inbox"):
        visit(path)
        page.get_by_label("Business key", exact=True).fill("T-2")
        press(page, "Filter")
        expect(page.locator("main article")).to_have_text([re.compile("T-2")])


def test_a_search_for_a_key_opens_at_its_track(page, shop, visit, sku):
    place(shop, "C-2", *(f"{sku}-{number}" for number in range(30)))
    visit(f"/search?q={sku}-28")
    page.locator("tbody").get_by_role("link").click()
    expect(page.locator("#tracks article")).to_have_text([re.compile("iteration 29")])


def test_a_standard_loop_offers_no_cancelling_of_its_iteration(page, shop, visit):
    visit(f"/instance?id={shop.start('polling')}")
    expect(page.locator("#tracks")).to_contain_text("iteration 1")
    assert page.get_by_text("Cancel this iteration").count() == 0


def test_every_variable_can_be_read_whole(page, shop, visit, sku):
    order = place(shop, "D-1", sku, **{f"v{number}": number for number in range(120)}, long="x" * 30_000 + "END")
    visit(f"/instance?id={order}")
    assert page.locator("#facts .variables dt").count() == len(shop.instance(order).variables)
    page.locator("#facts summary", has_text="xxx").click()
    page.get_by_role("link", name="Show all 30,005 characters").click()
    expect(page.locator("#whole pre")).to_contain_text("xEND")


def test_a_timer_is_moved_by_a_duration_and_every_time_is_in_one_zone(page, shop, visit, sku):
    order = place(shop, "D-2", sku)
    visit(f"/instance?id={order}&track={next(shop.waiters(order, kind='timer')).track_id}")
    page.get_by_text("Variables and repairs").click()
    page.get_by_label("New time").fill("soon")
    press(page, "Move the timer")
    expect(page.get_by_role("alert")).to_contain_text("“soon” is neither a time nor a duration")
    page.get_by_label("New time").fill("3 hours")
    press(page, "Move the timer")
    expect(page.locator("#timeline")).to_contain_text("rescheduled 2030-03-05 00:00:00")
    assert next(shop.waiters(order, kind="timer")).due_at == NOW + timedelta(hours=3)

    visit(f"/message?id={shop.send('unknown', ttl='PT1H')}")
    expect(page.locator(".lead")).to_contain_text("until 2030-03-04 22:00:00 JST")
    page.get_by_text("Payload and options").click()
    page.get_by_label("Hold for").fill("long")
    press(page, "Replay")
    expect(page.get_by_role("alert")).to_contain_text("The time to hold it must be a duration, such as 2 hours")


def test_on_a_phone_no_tab_or_button_lies_beyond_the_edge(page, shop, visit, sku):
    failed, waiting = place(shop, "E-1", sku, card="expired"), place(shop, "E-2", sku)
    page.set_viewport_size({"width": 375, "height": 700})
    paths = ["/", "/incidents", "/waiters", "/messages", "/instances", "/processes", "/process?id=order", "/audit"]
    paths += [f"/instance?id={failed}", f"/instance?id={waiting}", f"/message?id={shop.send('confirm', key=sku + ' ')}"]
    for path in paths:
        visit(path)
        beyond = page.evaluate("""() => {
            document.querySelectorAll("details").forEach((each) => (each.open = true));
            const all = [...document.querySelectorAll("nav a, button, .button, summary, input, td a")];
            return all.filter((each) => each.getBoundingClientRect().right > 375).map((each) => each.outerHTML);
        }""")
        assert (path, beyond, page.evaluate("document.documentElement.scrollWidth")) == (path, [], 375)


def test_with_real_workers_a_replay_arrives_and_no_warning_hides_another(page, postgres_url, tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SWEEP_INTERVAL", "0.2")
    with available(Redis) as redis, Stack(postgres_url, redis.url, tmp_path, sweep_interval=0.2) as stack:
        client = stack.client
        client.deploy(PICKING)
        with background(client) as url:
            page.goto(url)
            expect(page.get_by_text("No worker is running.")).to_be_visible()
            worker, beat = stack.start(stack.worker(), stack.beat())
            client.start("pick")
            order, sent = client.start("paying", {"order": "ORD-7"}), client.send("paid", {"order": "ord7"}, key="ord7")
            eventually(lambda: client.message(sent).state == "held", stack.logs)
            page.goto(f"{url}/message?id={sent}")
            press(page, "Replay")
            expect(page.locator("#state .badge")).to_have_text("delivered")
            assert client.instance(order).variables == {"order": "ORD-7"}

            page.goto(url)
            expect(page.get_by_text("The engine is running")).to_be_visible()
            page.get_by_role("link", name="1 open job").focus()
            beat.teardown()
            worker.stop()
            expect(page.get_by_text("Beat last ticked")).to_be_visible()
            expect(page.get_by_text("No worker is running.")).to_be_visible()
            expect(page.get_by_text("No worker has a task named take")).to_be_visible()
            assert page.get_by_text("The engine is running").count() == 0
