"""Two people do their part of the approval example, in Chromium."""

import pytest
from playwright.sync_api import expect

from examples.approval import deploy
from tests.behaviour.people.models import field, task_with
from tests.e2e.web.test_browser import sign_in

PHONE = {"width": 375, "height": 700}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.parametrize("script", [True, False], ids=["with JavaScript", "without"])
def test_two_people_see_only_their_tasks_and_one_declines_a_request(browser, shop, http, script):
    ran = []
    shop.handlers |= {"expenses.pay": lambda: ran.append("pay"), "expenses.decline": lambda reason: ran.append(reason)}
    deploy(shop)
    trip = shop.start("approval", {"amount": 800, "category": "travel"}, business_key="Trip to Oslo")
    shop.start("approval", {"amount": 9000, "category": "equipment"}, business_key="New lathe")
    tokens = [shop.create_token("ann", "worker", ["managers"]), shop.create_token("bob", "worker", ["finance"])]
    with (
        browser.new_context(java_script_enabled=script, viewport=PHONE) as hers,
        browser.new_context(java_script_enabled=script) as his,
    ):
        ann, bob = hers.new_page(), his.new_page()
        for page, token, own in zip((ann, bob), tokens, ("Trip to Oslo", "New lathe"), strict=True):
            page.goto(str(http.base_url))
            sign_in(page, token.token)
            expect(page.get_by_role("article")).to_contain_text([own])
            expect(page.get_by_role("article")).to_have_count(1)
        assert fits(ann)

        ann.get_by_role("link", name="Review").press("Enter")
        ann.get_by_role("button", name="Claim").press("Enter")
        expect(ann.locator("main")).to_contain_text("You have this task.")
        bob.goto(ann.url)
        expect(bob.get_by_role("alert")).to_contain_text("not open to you")

        ann.get_by_label("Decline it").press("Space")
        reason = ann.get_by_role("textbox", name="Why do you decline it?")
        expect(reason).to_be_visible(visible=script)
        ann.get_by_role("button", name="Complete").press("Enter")
        expect(ann.get_by_role("link", name="Why do you decline it? This is required.")).to_be_visible()
        expect(ann.get_by_label("Decline it", exact=True)).to_be_checked()
        assert fits(ann)
        assert ran == []

        second_tab = hers.new_page()
        second_tab.goto(ann.url)
        second_tab.get_by_label("Pay it").check()
        reason.fill("No receipt")
        ann.get_by_role("button", name="Complete").press("Enter")
        expect(ann.get_by_role("status")).to_have_text("The task was completed.")
        expect(ann.get_by_role("article")).to_have_count(0)
        second_tab.get_by_role("button", name="Complete").click()
        expect(second_tab.get_by_role("alert")).to_have_text("Completed already, by ann.")
    shop.advance(1)
    assert ran == ["No receipt"]
    assert [(each.actor, each.action) for each in shop.audit(trip)] == [("ann", "claim"), ("ann", "complete")]


def test_a_list_grows_by_its_button_and_enter_completes_instead_of_removing_a_row(browser, shop, http):
    lines = {"type": "dynamiclist", "path": "lines", "components": [field("number", "count")]}
    task = task_with(shop, lines, {"type": "text", "text": "Total: {{sum(lines.count)}}"})
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{http.base_url}/task?id={task.id}")
        page.get_by_label("Count").fill("2")
        page.keyboard.press("Tab")
        expect(page.get_by_text("Total: 2")).to_be_visible()
        page.get_by_role("button", name="Add a row").click()
        page.get_by_label("Count").nth(1).fill("3")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("The task was completed.")
    assert shop.instance(task.instance_id).variables == {"lines": [{"count": 2}, {"count": 3}]}
