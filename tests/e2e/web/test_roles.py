"""What each role may do, over HTTP and in the console."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from orchestrator.identity import Role
from orchestrator.web import monitoring
from orchestrator.web.access.credentials import Credentials
from orchestrator.web.access.roles import OPEN_PATHS, roles_of
from orchestrator.web.application import application
from tests.e2e.web.pages import bearer, parsed, signed_in, submit, text_of
from tests.e2e.web.shop import place
from tests.support.drawing import bpmn, chain, end, node, process, start, xml

ADMINS = {"admin"}
OPERATORS = {"operator", "admin"}
EVERYBODY = set(Role)
# The first that matches counts. A new route that a sender or a worker may call has to be added here.
ALLOWED = {
    r"GET (/api/openapi.json|/session)": EVERYBODY,
    r"\w+ (/api)?/tokens.*|POST /api/(deployments|prune|hooks.*|.*/migrate|.*/erase)|POST /(migration|hooks)": ADMINS,
    r"POST /api/(processes/x/instances|messages|messages/x|signals/x)": {"sender", *OPERATORS},
    r"\w+ /start": {"sender", *OPERATORS},
    r"GET (/api/user-tasks|/api/tasks|/task)": {"viewer", "worker", *OPERATORS},
    r"POST /api/waiters/x/(complete|claim|release|draft)|POST /task|GET /inbox": {"worker", *OPERATORS},
    r"GET .*": {"viewer", *OPERATORS},
    r".*": OPERATORS,
}


def test_every_route_lets_in_exactly_the_roles_that_it_should(shop, http):
    tokens = {role: bearer(shop.create_token(role, role).token) for role in Role}
    routes = list(iter_route_contexts(application(shop, Credentials(shop)).routes))
    assert len(routes) > 70
    for route in (each for each in routes if each.path not in OPEN_PATHS):
        path = re.sub(r"{.*?}", "x", route.path)
        assert roles_of(route.endpoint), f"{path} declares no role"
        for method in route.methods:
            assert http.request(method, path).status_code == 401, (method, path)
            answers = {role: http.request(method, path, headers=headers) for role, headers in tokens.items()}
            refused = {
                role for role, each in answers.items() if each.status_code == 403 and "needs the role" in each.text
            }
            expected = next(roles for pattern, roles in ALLOWED.items() if re.fullmatch(pattern, f"{method} {path}"))
            assert EVERYBODY - refused == expected, (method, path)
            assert not [each for each in answers.values() if each.status_code in (401, 500)], (method, path)


def test_a_route_without_a_role_is_refused_even_for_an_admin(http, monkeypatch):
    assert http.get("/metrics").status_code == 200
    monkeypatch.delattr(monitoring.metrics, "roles")
    assert http.get("/metrics").json()["detail"] == "This route declares no role, so nobody may call it."


def test_the_first_token_closes_a_running_server_and_revoking_it_does_not_open_it(shop, http):
    made = http.post("/api/tokens", json={"name": "a/b", "role": "admin"}).json()
    assert [http.get(path).status_code for path in ("/api/waiters", "/", "/healthz")] == [401, 401, 200]
    admin = bearer(made["token"]) | {"Host": "shop.example"}
    assert [each["name"] for each in http.get("/api/tokens", headers=admin).json()["items"]] == ["a/b"]
    assert http.post("/api/tokens", json={"name": "b", "role": None}, headers=admin).status_code == 400
    assert http.delete("/api/tokens/a%2Fb", headers=admin).status_code == 204
    assert [http.get("/api/waiters", headers=each).status_code for each in (admin, {})] == [401, 401]
    assert not [*shop.tokens()]
    assert Credentials(shop).are_required()


@pytest.fixture
def tasks(shop):
    """The ids of some tasks, by whom they are for."""
    people = xml("zeebe:assignmentDefinition", assignee="=a", candidateUsers="=u", candidateGroups="=g")
    shop.deploy(bpmn(process("ask", chain(start("begun"), node("userTask", "ask", extensions=[people]), end("done")))))
    variables = {
        "nobody": {},
        "sales": {"g": "sales"},
        "ann": {"a": "ann"},
        "annie": {"a": "annie", "g": "finances"},
        "candidate": {"u": "bob,ann"},
        "finance": {"g": "sales,finance"},
        "colleague": {"a": "bob", "g": "finance"},
    }
    return {name: next(shop.waiters(shop.start("ask", each))).id for name, each in variables.items()}


def test_a_worker_sees_and_completes_only_their_own_and_their_groups_tasks(shop, http, tasks):
    ann = bearer(shop.create_token("ann", "worker", ["finance"]).token)
    first = http.get("/api/user-tasks?limit=3", headers=ann).json()
    rest = http.get("/api/user-tasks", params={"cursor": first["next"]}, headers=ann).json()
    assert [each["id"] for each in first["items"]] == [tasks[each] for each in ("ann", "candidate", "finance")]
    assert ([each["id"] for each in rest["items"]], rest["next"]) == ([tasks["colleague"]], None)

    del shop.handlers["charge"]
    others = {"job": next(shop.waiters(place(shop, "A-1", "a"))).id}
    answers = {name: http.post(f"/api/waiters/{id}/complete", headers=ann) for name, id in (tasks | others).items()}
    assert [name for name, each in answers.items() if each.status_code != 403] == ["ann", "candidate", "finance"]
    assert answers["colleague"].json()["detail"] == 'This task is assigned to "bob".'
    assert [each.target for each in shop.audit(actor="ann")] == [each["id"] for each in first["items"]]
    assert len(list(shop.waiters())) == 5


def test_a_worker_in_the_console_gets_only_their_tasks(shop, http, tasks):
    page = parsed(signed_in(http, shop.create_token("sam", "worker", ["sales"]).token))
    assert text_of(page, "//nav[@aria-label='Sections']") == "Inbox"
    assert page.xpath("//main//h3/a/@href") == [f"/task?id={tasks[each]}" for each in ("sales", "finance")]
    assert "not open to you" in text_of(parsed(http.get(f"/task?id={tasks['ann']}"), 404))
    form = dict(parsed(http.get(f"/task?id={tasks['sales']}")).forms[-1].form_values())
    for action in ("complete", "claim", "draft", "release"):
        assert http.post(f"/task?id={tasks['ann']}", data=form | {"action": action}).status_code == 409
    assert [*shop.audit(actor="sam")] == []


def test_a_viewer_is_offered_no_repair(shop, http):
    order = place(shop, "A-1", "a", card="expired")
    signed_in(http, shop.create_token("vic", "viewer").token)
    for address in (f"/instance?id={order}", "/incidents", "/instances?process_id=order"):
        assert parsed(http.get(address)).xpath("//main//form[@method='post'] | //a[contains(@href, '/bulk')]") == []


def test_the_timeline_says_who_has_changed_what_and_why_on_the_right_page(shop, http, monkeypatch):
    monkeypatch.setattr("orchestrator.web.console.instance.STEPS", 1)
    token = shop.create_token("<olga>", "operator").token
    headers = bearer(token) | {"Audit-Reason": "für <Ann>".encode()}
    order = http.post("/api/processes/order/instances", json={"items": ["a"], "total": 1}, headers=headers).json()["id"]
    shop.advance("PT1H")
    signed_in(http, token)
    page = parsed(submit(http, parsed(http.get(f"/instance?id={order}")), "Cancel it", reason="Ordered twice"))
    shown = [text_of(page, "//*[@id='timeline']//td[strong]")]
    while earlier := page.xpath("//*[@id='timeline']//a[@rel='next']/@href"):
        shown.append(text_of(page := parsed(http.get(earlier[0])), "//*[@id='timeline']//td[strong]"))
    assert list(filter(None, shown)) == ["cancel by <olga> “Ordered twice”", "start by <olga> “für <Ann>”"]
    assert "Ordered twice" in text_of(parsed(http.get("/audit?action=cancel")))
    assert len(http.get("/api/audit", params={"actor": "<olga>", "instance_id": order}).json()["items"]) == 2


def test_an_admin_manages_tokens_in_the_console(shop, http):
    signed_in(http, shop.create_token("root", "admin").token)
    page = parsed(submit(http, parsed(http.get("/tokens")), "Create", name="ann", role="worker", groups="a, b,"))
    ann = bearer(text_of(page, "//*[@id='secret']"))
    assert (http.get("/api/user-tasks", headers=ann).status_code, [*shop.tokens()][1].groups) == (200, ("a", "b"))
    assert "was revoked" in text_of(parsed(submit(http, page, "Revoke ann")))
    assert http.get("/api/user-tasks", headers=ann).status_code == 401


def test_a_messages_page_says_who_has_sent_and_replayed_it(shop, http):
    shop.acting_as("warehouse").send("confirm", key="a", message_id="order")
    shop.acting_as("olga", reason="Wrong key").replay("order", key="b")
    shop.acting_as("web-shop").start("order", {"items": [], "total": 1})  # Its target is also "order".
    text = text_of(parsed(http.get("/message?id=order")))
    assert ("Sent by warehouse Replayed by olga “Wrong key”" in text, "web-shop" in text) == (True, False)
