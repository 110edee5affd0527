"""When a session ends, what becomes of a form then, and how failed sign-ins are slowed."""

import asyncio

import pytest

from orchestrator import Unavailable
from orchestrator.client import store_of
from orchestrator.web.access import throttle
from orchestrator.web.errors import HttpError
from tests.e2e.web.conftest import TOKEN, served
from tests.e2e.web.pages import bearer, parsed, signed_in, submit, text_of
from tests.e2e.web.shop import place

pytestmark = pytest.mark.long


def test_a_session_holds_on_every_server_until_it_ends(box):
    token = box.create_token("ann", "viewer").token
    with served(box) as one, served(box) as other:
        for end in (lambda: one.post("/sign-out"), lambda: box.advance("PT12H"), lambda: box.revoke_token("ann")):
            signed_in(one, token)
            other.cookies = dict(one.cookies)
            assert other.get("/api/waiters").status_code == 200
            end()
            assert other.get("/api/waiters").status_code == 401
        box.create_token("ann", "admin")
        assert other.get("/api/waiters").status_code == 401


def test_changing_the_servers_token_ends_its_sessions(shop, locked, monkeypatch):
    signed_in(locked, TOKEN)
    shop.create_token("ann", "viewer")
    for token, status in ((TOKEN, 200), ("another", 401), ("", 401)):
        monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", token)
        with served(shop) as restarted:
            restarted.cookies = dict(locked.cookies)
            assert restarted.get("/").status_code == status


def test_a_form_too_large_for_the_sign_in_form_is_kept_too(shop, locked):
    order, typed = place(shop, "A-1", "a"), f'{{"note": "{"é" * 50_000}"}}'
    signed_in(locked, TOKEN)
    page = parsed(locked.get(f"/instance?id={order}"))
    locked.post("/sign-out")
    gate = parsed(submit(locked, page, "Set", variables=typed), 401)
    signed_in(locked, TOKEN)
    back = parsed(submit(locked, gate, "Then return"), 403)
    assert (typed in back.xpath("//textarea/text()"), list(shop.audit())) == (True, [])


def test_what_was_typed_is_shown_even_if_its_page_is_gone(shop, http):
    order = place(shop, "A-1", "a")
    page = parsed(http.get(f"/instance?id={order}"))
    shop.cancel(order)
    shop.prune(0)
    text = text_of(parsed(submit(http, page, "Set", variables="<my text>", form_token="old"), 404))
    assert ("<my text>" in text, "Nothing was done" in text) == (True, True)


def test_failed_sign_ins_hold_up_guesses_from_their_address_and_nothing_else(shop, locked, monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_PAUSE", 60)
    monkeypatch.setattr(throttle, "LONGEST_PAUSE", 60)
    named = shop.create_token("ann", "viewer").token
    assert {locked.get("/api/waiters", headers=bearer("an old token")).status_code for _ in range(10)} == {401}
    assert [signed_in(locked, "wrong").status_code for _ in range(5)] == [401] * 4 + [429]

    assert "Too many sign-ins" in text_of(parsed(signed_in(locked, TOKEN), 429))
    refused = locked.get("/api/waiters", headers=bearer(TOKEN))
    assert (refused.status_code, 0 < int(refused.headers["Retry-After"]) <= 60) == (429, True)
    assert locked.get("/api/waiters", headers=bearer(TOKEN) | {"X-Forwarded-For": "192.0.2.1"}).status_code == 200
    assert signed_in(locked, named).status_code == 200


def test_the_pause_doubles_and_covers_an_ipv6_network(monkeypatch):
    now, pauses, slowed = [0.0], [], throttle.Throttle()

    async def sleep(seconds):
        pauses.append(seconds)
        now[0] += seconds

    async def guess():
        for number in range(12):
            await slowed.turn(f"2001:db8::{number}")
            slowed.note_failure(f"2001:db8::{number}", "wrong")

    monkeypatch.setattr(throttle, "monotonic", lambda: now[0])
    monkeypatch.setattr(throttle.asyncio, "sleep", sleep)
    asyncio.run(guess())
    assert pauses == [0.25, 0.5, 1, 2, 4, 8, 8]
    monkeypatch.setattr(throttle, "LONGEST_WAIT", 1)
    with pytest.raises(HttpError, match="Try again in 8 s"):
        asyncio.run(guess())


def test_an_outage_keeps_a_form_and_tells_a_stranger_nothing_of_the_database(shop, locked, monkeypatch):
    signed_in(locked, TOKEN)
    page = parsed(locked.get(f"/instance?id={place(shop, 'A-1', 'a')}"))

    def out_of_reach(*_):
        raise Unavailable("The database at db.internal is out of reach.")

    monkeypatch.setattr(store_of(shop), "_run", out_of_reach)
    answer = submit(locked, page, "Set", variables="my text")
    text = text_of(parsed(answer, 503))
    assert ("Nothing was done" in text, "my text" in text, "Refresh" in answer.headers) == (True, True, False)
    assert "db.internal" not in text + locked.get("/api/waiters", headers=bearer("orc_unknown")).text
