"""The console in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from orchestrator.web.server import background
from tests.e2e.web.conftest import TOKEN
from tests.e2e.web.shop import ORDER, RENAMED, place
from tests.support.tls_proxy import tls_proxy
from tests.support.waiting import eventually

pytestmark = pytest.mark.long


def test_an_operator_finds_a_stuck_order_learns_why_and_replays_its_message(page, dev):
    client, url = dev
    client.deploy(ORDER)
    order = place(client, "A-1042", "SKU-117", "SKU-230")
    client.send("confirm", key="SKU-230")
    missed = client.send("confirm", {"warehouse": "Porto"}, key="sku-117 ")
    eventually(lambda: [each.key for each in client.waiters(kind="message")] == ["SKU-117"], "the order to stall")
    eventually(lambda: client.message(missed).state == "held", "the message to be held")

    page.goto(url)
    expect(page.get_by_role("link", name=re.compile(r"Held messages\s*1"))).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("A-1042\n")
    expect(page.get_by_role("heading", name="Order A-1042")).to_be_visible()
    expect(page.locator(".bpmn-waiting[data-element=await_item]")).to_be_visible()

    page.get_by_role("link", name="See why it missed").press("Enter")
    expect(page.get_by_text('It waits for key "SKU-117", and the message has "sku-117 ".')).to_be_visible()
    expect(page.locator("[name=key]")).to_have_value("SKU-117")
    page.get_by_role("button", name="Replay").press("Enter")

    expect(page.locator("#state .badge")).to_have_text("delivered")
    page.get_by_title(order).click()
    expect(page.locator("#state .badge")).to_have_text("completed")
    expect(page.locator(".bpmn-visited[data-element=shipped]")).to_be_visible()
    expect(page.locator("#facts")).to_contain_text("Porto")
    assert client.message(missed).state == "replayed"


def test_a_page_updates_by_itself_but_not_where_somebody_is_typing(page, shop, locked):
    order = place(shop, "A-1", "a")
    page.goto(f"{locked.base_url}/instance?id={order}")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    page.get_by_text("Set variables", exact=True).click()
    page.get_by_label("Variables, as JSON").fill('{"half')

    shop.send("confirm", key="a")
    expect(page.locator("#state .badge")).to_have_text("completed")
    expect(page.get_by_label("Variables, as JSON")).to_have_value('{"half')


def test_a_key_that_a_text_field_cannot_hold_survives_the_replay_form(page, shop, http):
    order = place(shop, "A-1", "a\nb\0")
    sent = shop.send("confirm", key="A\nb\0")
    page.goto(f"{http.base_url}/message?id={sent}")
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#state .badge")).to_have_text("delivered")
    assert shop.instance(order).state == "completed"


def test_an_operator_previews_a_migration_maps_an_element_and_watches_the_batch(page, dev):
    client, url = dev
    client.deploy(ORDER)
    order = place(client, "A-1", "a")
    eventually(lambda: any(client.waiters(kind="message")), "the order to wait")
    client.deploy(RENAMED)

    page.goto(f"{url}/process?id=order")
    page.get_by_role("link", name="Migrate").click()
    page.get_by_role("button", name="Dry run").click()
    expect(page.locator("#dry-run")).to_contain_text('map "await_item" to it')
    expect(page.locator(".bpmn-incident[data-element=await_item]")).to_be_visible()
    page.get_by_label("Counterpart of await_item").select_option("await_stock")
    page.get_by_role("button", name="Migrate 1 instance").click()
    expect(page.locator("#state .badge")).to_have_text("done")
    assert client.instance(order).version == 2


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def type_variables(page, text):
    page.get_by_text("Set variables", exact=True).click()
    page.get_by_label("Variables, as JSON").fill(text)


def test_signing_out_ends_the_session_of_a_second_tab(browser, shop, locked):
    order = place(shop, "A-1", note="private")  # It has ended, so its page is not updated.
    with browser.new_context() as context:
        context.clock.install()
        first, second = context.new_page(), context.new_page()
        first.goto(f"{locked.base_url}/instances")
        sign_in(first, TOKEN)
        expect(first.get_by_role("button", name="Sign out")).to_be_visible()
        second.goto(f"{locked.base_url}/instance?id={order}")
        expect(second.locator("body")).to_contain_text("private")
        locked.cookies = {each["name"]: each["value"] for each in context.cookies()}
        assert locked.get("/").status_code == 200

        first.get_by_role("button", name="Sign out").click()
        expect(first.get_by_role("heading", name="Sign in")).to_be_visible()
        context.clock.run_for(5000)
        expect(second.get_by_role("heading", name="Sign in")).to_be_visible()
        expect(second.locator("body")).not_to_contain_text("private")
        assert locked.get("/").status_code == 401


@pytest.mark.parametrize("script", [False, True], ids=["sent by hand", "noticed by the page"])
def test_a_form_whose_session_has_ended_does_nothing_and_keeps_what_was_typed(browser, shop, locked, script):
    order, typed = place(shop, "A-1", "a"), '{"note": "a&b=<é>"}'
    with browser.new_context(java_script_enabled=script) as context:
        page = context.new_page()
        page.goto(f"{locked.base_url}/instance?id={order}")
        sign_in(page, TOKEN)
        type_variables(page, typed)
        shop.advance("PT13H")
        if not script:
            page.locator("#facts").get_by_role("button", name="Set", exact=True).click()
        expect(page.get_by_text("Your session has ended, so nothing was done")).to_be_visible()
        sign_in(page, "a typing error")
        expect(page.get_by_role("alert")).to_contain_text("token is wrong")
        sign_in(page, TOKEN)

        expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
        expect(page.get_by_label("Variables, as JSON")).to_have_value(typed)
        assert "note" not in shop.instance(order).variables
        page.locator("#facts").get_by_role("button", name="Set", exact=True).click()
        expect(page.get_by_text("The variables were set.")).to_be_visible()
    assert shop.instance(order).variables["note"] == "a&b=<é>"


def test_a_form_from_before_a_restart_does_nothing_and_keeps_what_was_typed(page, shop):
    order = place(shop, "A-1", "a")
    with background(shop) as url:
        page.goto(f"{url}/instance?id={order}")
        type_variables(page, '{"note": 1}')
    with background(shop, port=int(url.rpartition(":")[2])):
        page.locator("#facts").get_by_role("button", name="Set", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
        expect(page.get_by_label("Variables, as JSON")).to_have_value('{"note": 1}')
    assert "note" not in shop.instance(order).variables


def test_behind_a_proxy_that_ends_tls_the_cookie_is_secure_and_forms_work(browser, shop, http):
    order, token = place(shop, "A-1", "a"), shop.create_token("olga", "operator").token
    with (
        tls_proxy(http.base_url.port, forwards_scheme=False) as (url, _),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        page.goto(f"{url}/instance?id={order}")
        sign_in(page, token)
        page.get_by_role("button", name="Suspend").click()
        expect(page.locator("#timeline")).to_contain_text("suspend by olga")
        assert (page.url.startswith(url), [each["secure"] for each in context.cookies()]) == (True, [True])
