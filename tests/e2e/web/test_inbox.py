"""The inbox's pages, as a browser without JavaScript uses them."""

import pytest

from orchestrator.builder import Process
from tests.behaviour.people.models import ASKING, field, opened, task_with
from tests.behaviour.people.test_forms import OPTIONS, Line
from tests.e2e.web.pages import bearer, parsed, signed_in, submit, text_of
from tests.support.drawing import bpmn, node, process, row, xml


def press(http, page, button, status=200, **typed):
    [pressed] = page.xpath("//button[. = $text]", text=button)
    [form] = page.xpath("//form[@id='answers']")
    fields = dict(form.form_values()) | {f"field:{name}": value for name, value in typed.items()}
    return parsed(http.post(form.action, data=fields | {"action": pressed.get("value")}, follow_redirects=True), status)


def page_of(http, task):
    return parsed(http.get("/task", params={"id": task.id}))


def values_in(page):
    fields = page.xpath("//form[@id='answers']")[0].form_values()
    return {name.removeprefix("field:"): value.lstrip("\n") for name, value in fields if name.startswith("field:")}


def test_each_kind_of_field_keeps_what_was_typed_through_a_refusal_and_a_draft(shop, http):
    task = task_with(
        shop,
        field("number", "count", {"min": 1}, label="How many"),
        field("textarea", "note"),
        field("checkbox", "was_on", defaultValue=True),
        field("checklist", "tags", values=OPTIONS),
        field("select", "size", valuesExpression="=[1.5, 2]"),
        field("datetime", "at", subtype="datetime"),
        field("textfield", "city", defaultValue="Oslo"),
    )
    typed = {"count": "many", "note": "a\n<b>", "tags#2": "b", "size": "1.5", "at": "2031-01-02T03:04", "city": ""}
    page = press(http, page_of(http, task), "Complete", 400, was_on="", **typed)
    assert "How many: Enter a number" in text_of(page)
    assert values_in(page) == typed
    assert "draft was saved" in text_of(press(http, page, "Save a draft"))
    assert values_in(page := page_of(http, task)) == typed
    assert "was completed" in text_of(press(http, page, "Complete", count="2,5", note="a\r\n<b>"))
    stored = {"count": 2.5, "note": "a\n<b>", "was_on": False, "tags": ["b"], "size": 1.5, "city": ""}
    assert shop.instance(task.instance_id).variables == stored | {"at": "2031-01-02T03:04:00Z"}


def test_rows_are_added_and_removed_and_keep_their_identity(shop, http):
    lines = {"type": "dynamiclist", "path": "lines", "components": [field("number", "count")]}
    task = task_with(shop, lines, variables={"lines": [{"id": 1, "count": 1}, {"id": 2, "count": 2}]})
    page = press(http, press(http, page_of(http, task), "Add a row", **{"lines[2].count": "5"}), "Remove row 1")
    assert values_in(page) == {"lines[1].count": "5", "lines[2].count": ""}
    press(http, page, "Complete", **{"lines[2].count": "9"})
    assert shop.instance(task.instance_id).variables == {"lines": [{"id": 2, "count": 5}, {"count": 9}]}


def test_rows_without_an_id_keep_the_values_of_their_closed_fields(shop, http):
    fields = [field("number", "count"), field("number", "price", readonly="=locked")]
    variables = {"locked": True, "lines": [{"count": 1, "price": 5}, {"count": 1, "price": 7}]}
    task = task_with(shop, {"type": "dynamiclist", "path": "lines", "components": fields}, variables=variables)
    page = press(http, press(http, page_of(http, task), "Add a row"), "Remove row 1")
    press(http, page, "Complete", **{"lines[1].count": "3", "lines[2].count": "1"})
    assert shop.instance(task.instance_id).variables["lines"] == [{"count": 3, "price": 7}, {"count": 1}]


def test_a_field_that_an_answer_uncovers_is_shown_before_the_task_is_completed(shop, http):
    task = task_with(shop, field("checkbox", "more"), field("textfield", "what", hide="=not(more)"))
    page = page_of(http, task)
    assert values_in(page) == {}
    page = press(http, page, "Complete", 400, more="Yes")
    assert values_in(page) == {"more": "Yes", "what": ""}
    assert "was completed" in text_of(press(http, page, "Complete"))


def test_text_from_variables_stays_text_and_markup_is_sanitised(shop, http):
    text = '<b onclick="x">*a*</b> [b](http://127.0.0.1/) {{1}}'
    task = task_with(
        shop,
        {"type": "text", "text": "**Hi** {{text}} <script>x</script>[go]({{url}})\n\n{{#loop rows}}- {{n}}\n{{/loop}}"},
        {
            "type": "html",
            "content": '<i onclick="x" style="color:red" title="{{text}}">{{text}}</i><form><input></form>',
        },
        {"type": "table", "dataSource": "=rows", "columns": [{"key": "n", "label": "<u>"}, {"key": "gone"}]},
        field("radio", "pick", label="{{text}}", description="=text", valuesExpression="=[text]"),
        variables={"text": text, "url": "javascript:x", "rows": [{"n": text}, {"n": 2}]},
    )
    [form] = page_of(http, task).xpath("//form[@id='answers']")
    assert form.xpath(".//b | .//em | .//u | .//script | .//form | .//@onclick | .//@style | .//@href") == []
    assert form.xpath(".//strong/text() | .//li/text()") == ["Hi", text, "2"]
    assert form.xpath(".//i/@title | .//i/text() | .//td/text() | .//legend/text()") == [text, text, text, "2", text]


def test_a_task_without_a_form_asks_for_what_the_model_reads_next(shop, http):
    model = Process("plain")
    model.user_task("Decide")
    model.assign("total", "price * 2")
    with model.if_('approved and total > limit and speed = "fast"'):
        model.user_task("Next")
        with model.if_("later"):
            model.assign("x", "1")
    shop.deploy(model.to_bpmn())
    task = opened(shop, "plain", {"limit": 5, "buyer": {"firstName": "Ann"}})
    page = page_of(http, task)
    assert text_of(page, "//main//dl/*") == "Limit 5 Buyer First name: Ann"
    assert page.xpath("//input[starts-with(@name, 'field:')]/@name") == [
        f"field:{name}" for name in ("price", "approved", "approved", "speed")
    ]
    press(http, press(http, page, "Complete", 400), "Complete", price="3", approved="Yes", speed="fast")
    assert [each.name for each in shop.tasks()] == ["Next"]


def test_the_api_holds_a_worker_to_the_plain_fields_but_not_an_operator(shop, http):
    model = Process("plain")
    model.user_task("Decide", assignee="ann")
    with model.if_("approved and amount > 5"):
        model.user_task("Pay")
    shop.deploy(model.to_bpmn())
    for name, role, amount in [("ann", "worker", 9), ("bob", "operator", 900)]:
        task, headers = opened(shop, "plain", {"amount": 9}), bearer(shop.create_token(name, role).token)
        url = f"/api/waiters/{task.id}/complete"
        if role == "worker":
            assert http.post(url, json={"approved": "maybe"}, headers=headers).status_code == 400
        assert http.post(url, json={"approved": True, "amount": 900}, headers=headers).is_success
        assert shop.instance(task.instance_id).variables == {"approved": True, "amount": amount}


def test_a_task_with_output_mappings_asks_for_their_sources(shop, http):
    task = node("userTask", "ask", xml("documentation", "Call <them>."), outputs={"result": "=answer"})
    shop.deploy(bpmn(process("mapped", row(task))))
    task = opened(shop, "mapped")
    assert "Call <them>." in text_of(parsed(http.get("/inbox")))
    press(http, page_of(http, task), "Complete", answer="no")
    assert shop.instance(task.instance_id).variables == {"result": "no"}


@pytest.mark.parametrize("colleague", ["ann", "bob"], ids=["pressed twice", "after a colleague"])
def test_a_second_completion_says_who_was_first_and_keeps_the_text(shop, http, colleague):
    task = task_with(shop, field("textarea", "note", label="Your note"))
    signed_in(http, shop.create_token("ann", "operator").token)
    page, listed = page_of(http, task), parsed(http.get("/tasks"))
    if colleague == "ann":
        press(http, page, "Complete", note="first")
    else:
        shop.acting_as(colleague).complete(task.id, {"note": "first"})
    said = text_of(press(http, page, "Complete", 409, note="My <long> text"))
    assert f"Completed already, by {colleague}." in said
    assert "Your noteMy <long> text" in said
    said = text_of(parsed(submit(http, listed, "Complete", variables='{"note": "mine"}'), 400))
    assert f"Completed already, by {colleague}." in said
    assert '{"note": "mine"}' in said
    assert shop.instance(task.instance_id).variables == {"note": "first"}


def test_who_claims_second_is_told_who_has_it(shop, http):
    shop.deploy(ASKING)
    task = opened(shop, "ask", {"g": "sales"})
    ann, bob = (shop.create_token(name, "worker", ["sales"]).token for name in ("ann", "bob"))
    signed_in(http, bob)
    page, address = page_of(http, task), f"/api/waiters/{task.id}/claim"
    assert http.post(address, json={"user": "ann"}, headers=bearer(ann)).status_code == 204
    assert http.post(address, json={"user": "bob"}, headers=bearer(bob)).status_code == 409
    page = press(http, page, "Claim", 400)
    assert "ann has this task." in text_of(page)
    assert page.xpath("//main//button") == []
    assert http.get("/api/tasks?assignee=ann", headers=bearer(bob)).json()["items"][0]["id"] == task.id


def test_the_api_names_each_wrong_field(shop, http):
    answer = http.post(f"/api/waiters/{task_with(shop, field('number', 'n')).id}/complete", json={"n": "x"})
    assert (answer.status_code, [each["element_id"] for each in answer.json()["problems"]]) == (400, ["n"])


def test_a_form_that_is_out_of_date_does_nothing_and_is_shown_as_it_was_typed(shop, http):
    task = task_with(shop, field("textfield", "note"))
    page = page_of(http, task)
    page.xpath("//form[@id='answers']")[0].fields["form_token"] = "old"
    page = press(http, page, "Complete", 403, note="kept")
    assert "Nothing was done" in text_of(page)
    assert (values_in(page), len(list(shop.tasks()))) == ({"note": "kept"}, 1)


def test_a_start_form_starts_its_process_once(shop, http):
    model = Process("request", start_form=Line)
    model.user_task("Check")
    shop.deploy(model.to_bpmn())
    [address] = parsed(signed_in(http, shop.create_token("sam", "sender").token)).xpath("//main//a/@href")
    page = press(http, parsed(http.get(address)), "Start", 400)
    for _ in range(2):
        assert "was started" in text_of(press(http, page, "Start", size="l"))
    assert [each.variables for each in shop.instances("request")] == [{"size": "l", "count": 1}]
