import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from orchestrator import InvalidInput
from orchestrator.testing import Sandbox
from orchestrator.web import application
from orchestrator.web.server import background, serve
from tests.e2e.web.conftest import TOKEN, served
from tests.e2e.web.pages import parsed, submit, text_of
from tests.e2e.web.shop import place

BEARER = {"Authorization": f"Bearer {TOKEN}"}


def test_an_address_for_other_machines_needs_a_token(shop, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", "  ")
    for host in ("0.0.0.0", "", "0"):
        with pytest.raises(InvalidInput, match="ORCHESTRATOR_API_TOKEN"), background(shop, host, 0):
            pass


def test_a_named_token_lets_the_server_listen_beyond_loopback(shop, monkeypatch):
    monkeypatch.setattr("orchestrator.web.server.is_loopback", lambda host: False)
    with pytest.raises(InvalidInput, match="tokens create"), background(shop):
        pass
    shop.create_token("ann", "viewer")
    with served(shop) as http:
        assert http.get("/").status_code == 401


def test_a_port_that_is_taken_or_impossible_is_refused(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InvalidInput, match=f"Port {port} .* in use"):
            serve(shop, "127.0.0.1", port)
    with pytest.raises(InvalidInput, match="65535"):
        serve(shop, "127.0.0.1", 70_000)


def test_with_a_token_everything_but_healthz_needs_it(locked, shop):
    for path in ("/", "/instances", "/metrics", "/api/waiters", "/api/openapi.json"):
        for offered in ("", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xff"):
            assert locked.get(path, headers={"Authorization": offered}).status_code == 401, (path, offered)
        assert locked.get(path, headers=BEARER).status_code == 200
    assert [locked.get(path).status_code for path in ("/healthz", "/healthz/x", "/nothing")] == [200, 401, 401]
    assert locked.post("/api/messages/confirm").headers["WWW-Authenticate"] == "Bearer"
    assert list(shop.messages()) == []


def test_signing_in_leads_to_the_page_that_was_wanted(locked):
    gate = parsed(locked.get("/waiters?kind=timer"), 401)
    assert "token is wrong" in text_of(parsed(submit(locked, gate, "Sign in", token="wrong"), 401))

    entered = submit(locked, gate, "Sign in", token=TOKEN)
    assert entered.url.raw_path == b"/waiters?kind=timer"
    cookie = entered.history[0].headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, TOKEN in cookie) == (True, True, False)
    assert (locked.get("/api/waiters").status_code, locked.post("/api/signals/s").status_code) == (200, 401)

    assert submit(locked, parsed(entered), "Sign out").status_code == 401
    for elsewhere in ("//shop.example", "/\\shop.example", "https://shop.example"):
        assert locked.post("/sign-in", data={"token": TOKEN, "wanted": elsewhere}).headers["Location"] == "/"


def test_without_a_token_the_host_must_name_this_machine(http):
    for host in ("localhost:8000", "127.0.0.1", "[::1]:1", "console.localhost"):
        assert http.get("/api/waiters", headers={"Host": host}).status_code == 200, host
    for host in ("shop.example", "localhost.shop.example", "127.0.0.1.example", "a@localhost", "[", ""):
        refused = http.get("/", headers={"Host": host})
        assert (refused.status_code, "form_token" in refused.text) == (403, False), host


def test_with_a_token_any_host_will_do(locked):
    assert locked.get("/api/waiters", headers=BEARER | {"Host": "shop.example"}).status_code == 200


def test_another_sites_page_may_link_here_and_nothing_else(http, shop):
    for headers in (
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert http.post("/api/messages/confirm", headers=headers).status_code == 403, headers
    assert list(shop.messages()) == []

    assert http.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status_code == 200
    assert http.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}).status_code == 403
    assert http.post("/api/messages/confirm", headers={"Origin": str(http.base_url).rstrip("/")}).status_code == 202


def test_a_form_needs_the_token_of_its_page(http, shop):
    order = place(shop, "A-1", "a")
    page = parsed(http.get("/instance", params={"id": order}))
    for offered in ("", "0" * 64, "é"):
        assert submit(http, page, "Cancel it", form_token=offered).status_code == 403
    assert shop.instance(order).state == "active"


def test_a_body_over_the_limit_is_refused_whether_declared_or_chunked(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_MAX_PAYLOAD_BYTES", "1000")
    monkeypatch.setenv("ORCHESTRATOR_MAX_MODEL_BYTES", "8000")
    with Sandbox() as box, served(box) as http:
        for body in (b"{}" + b" " * 7999, b" " * 2**23, iter([b"{}", *[b" " * 1000] * 2000])):
            refused = http.post("/api/messages/confirm", content=body)
            assert (refused.status_code, refused.json()["code"]) == (413, "too_large")
            assert "ORCHESTRATOR_MAX_PAYLOAD_BYTES" in refused.json()["detail"]
        assert list(box.messages()) == []
        assert http.post("/api/messages/confirm", content=iter([b"{}", b" " * 7998])).status_code == 202


@pytest.mark.parametrize("expect", [None, "100-continue"])
@pytest.mark.parametrize(
    ("path", "limit", "setting"),
    [("/api/messages/confirm", 32 * 2**20, "MAX_PAYLOAD_BYTES"), ("/api/deployments", 16 * 2**20, "MAX_MODEL_BYTES")],
)
def test_a_declared_length_is_refused_before_any_of_the_body_is_sent(http, monkeypatch, path, limit, setting, expect):
    monkeypatch.setattr(application, "LINGER_SECONDS", 600)  # So an answer that waited for the body would not come.
    with closing(HTTPConnection(http.base_url.host, http.base_url.port, timeout=30)) as connection:
        connection.request("POST", path, headers={"Content-Length": limit + 1} | ({"Expect": expect} if expect else {}))
        answer = connection.getresponse()
        assert (answer.status, setting in json.load(answer)["detail"]) == (413, True)


def test_somebody_who_is_not_signed_in_may_send_only_a_small_body(locked):
    assert locked.post("/sign-in", content=b"x" * 100_000).status_code == 413


def test_every_answer_forbids_foreign_content_and_framing(locked):
    for path, headers in (("/", {}), ("/", BEARER), ("/nothing", BEARER), ("/api/processes/order/diagram", BEARER)):
        answer = locked.get(path, headers=headers)
        policy = answer.headers["Content-Security-Policy"]
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert ("unsafe" in policy, answer.headers["X-Content-Type-Options"]) == (False, "nosniff")
