"""Signing in through a real OpenID provider on loopback, and calling the API with its tokens."""

import socket
import time

import httpx
import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from orchestrator import InvalidInput
from tests.e2e.web.conftest import served
from tests.e2e.web.pages import bearer, parsed, submit, text_of
from tests.e2e.web.shop import place
from tests.support.oidc_provider import provider_on_loopback
from tests.support.tls_proxy import tls_proxy

PEOPLE = {
    "u1": {"preferred_username": "ann", "roles": ["worker", "other"], "groups": ["finance"]},
    "u2": {"preferred_username": "olga", "roles": "operator", "realm": {"roles": ["staff", "shop", "admin"]}},
    "u3": {"preferred_username": "guest"},
}


@pytest.fixture(scope="module")
def provider():
    with provider_on_loopback(PEOPLE) as running:
        yield running


@pytest.fixture(autouse=True)
def configure(provider, monkeypatch):
    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"ORCHESTRATOR_OIDC_{name.upper()}", value)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    configure(issuer=provider.url, client_id="console", client_secret="secret")
    return configure


def authorized(http, provider, wanted="/", **form):
    """The address at the provider, and the one to which it sends the browser back."""
    [address] = parsed(http.get(wanted), 401).xpath("//a[contains(., 'your account')]/@href")
    there = http.get(address).headers["Location"]
    return httpx.URL(there), provider.http.post(there, data=form).headers["Location"]


def tokens_of(provider, subject, client="console"):
    back = "http://127.0.0.1/unused"
    asked = {
        "client_id": client,
        "redirect_uri": back,
        "response_type": "code",
        "scope": "openid profile",
        "nonce": "n",
    }
    answer = provider.http.post("/oauth2/authorize", params=asked, data={"sub": subject})
    code = httpx.URL(answer.headers["Location"]).params["code"]
    form = {"grant_type": "authorization_code", "code": code, "redirect_uri": back}
    return provider.http.post("/oauth2/token", data=form, auth=(client, "secret")).json()


def test_a_person_signs_in_with_pkce_and_has_the_role_and_groups_of_their_claims(shop, http, provider):
    order = place(shop, "A-1", "a", total=2000)
    there, back = authorized(http, provider, sub="u1")
    page = http.get(back, follow_redirects=True)
    challenge = create_s256_code_challenge(provider.exchanges[-1]["code_verifier"])
    assert (there.params["code_challenge_method"], there.params["code_challenge"]) == ("S256", challenge)
    assert (page.url.path, list(http.cookies)) == ("/inbox", ["orchestrator_session"])

    task = parsed(http.get(parsed(page).xpath("//main//h3/a/@href")[0]))
    submit(http, task, "Complete", action="complete", **dict.fromkeys(task.xpath("//*[@type='radio']/@name"), "Yes"))
    assert [(each.actor, each.action) for each in shop.audit(order)] == [("ann", "complete")]
    assert http.get("/instances").status_code == 403


def test_a_sign_in_that_is_denied_foreign_replayed_or_without_a_role_gives_no_session(http, provider):
    def refusal(address, status=401):
        text = text_of(parsed(http.get(address), status))
        assert "orchestrator_session" not in http.cookies
        return text

    assert "access_denied" in refusal(authorized(http, provider, action="deny")[1])
    without_role = authorized(http, provider, sub="u3")[1]
    assert '"guest" has no role here' in refusal(without_role, 403)
    assert "invalid_grant" in refusal(without_role)

    first, second = (httpx.URL(authorized(http, provider, sub="u2")[1]) for _ in range(2))
    assert "sign-in has failed" in refusal(first.copy_set_param("state", second.params["state"]))  # Another nonce.
    http.cookies.clear()
    assert "another browser" in refusal(second)


def test_roles_can_be_mapped_from_a_nested_claim_and_new_settings_end_sessions(shop, provider, configure):
    configure(roles_claim="realm.roles", roles='{"staff": "viewer", "shop": "sender"}')
    with served(shop) as http:
        olga = bearer(tokens_of(provider, "u2")["id_token"])
        calls = [("GET", "/api/waiters"), ("POST", "/api/signals/sale"), ("POST", "/api/incidents/1_1/retry")]
        assert [http.request(*each, headers=olga).status_code for each in calls] == [200, 202, 403]
        assert http.get(authorized(http, provider, sub="u2")[1], follow_redirects=True).status_code == 200
    configure(roles='{"shop": "sender"}')
    with served(shop) as restarted:
        restarted.cookies = dict(http.cookies)
        assert restarted.get("/").status_code == 401


def test_the_api_takes_only_tokens_that_the_provider_has_signed_for_it(http, provider, monkeypatch):
    def status(token):
        return http.get("/api/waiters", headers=bearer(token)).status_code

    monkeypatch.setattr("orchestrator.web.access.throttle.FREE_FAILURES", 100)
    olga, ann = tokens_of(provider, "u2"), tokens_of(provider, "u1")
    header, claims, _ = olga["id_token"].split(".")
    with provider_on_loopback(PEOPLE) as another:
        foreign = tokens_of(another, "u2")["id_token"]
    wrong = [
        tokens_of(provider, "u2", "another-client")["id_token"],
        foreign,
        f"{header}.{claims}.{ann['id_token'].split('.')[2]}",
        f"eyJhbGciOiJub25lIn0.{claims}.",
        olga["access_token"],
        "a.b.c",
        "W10.W10.W10",
    ]
    assert [status(each) for each in (olga["id_token"], ann["id_token"], *wrong)] == [200, 403] + [401] * len(wrong)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7200)
    assert status(olga["id_token"]) == 401


def test_opaque_tokens_are_taken_on_request_until_the_provider_revokes_them(shop, provider, configure):
    configure(opaque_tokens="true")
    olga = bearer(tokens_of(provider, "u2")["access_token"])
    with served(shop) as http:
        assert http.post("/api/signals/sale", headers=olga).status_code == 202
        provider.http.post("/users/u2/revoke-tokens")
        assert http.post("/api/signals/sale", headers=olga).status_code == 401
    assert [each.actor for each in shop.audit()] == ["olga"]


def test_named_tokens_work_while_the_provider_is_down(shop, configure):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        configure(issuer=f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with served(shop) as http:
            assert "provider cannot be used" in text_of(parsed(http.get("/sign-in/oidc"), 502))
            assert http.get("/api/waiters", headers=bearer("a.b.c")).json()["code"] == "provider_unavailable"
            assert http.get("/api/waiters", headers=bearer(shop.create_token("v", "viewer").token)).status_code == 200


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("client_id", ""),
        ("issuer", "http://login.example"),
        ("roles", '{"a": "boss"}'),
        ("roles", "[]"),
        ("scopes", "email"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_server(shop, configure, setting, value):
    configure(**{setting: value})
    with pytest.raises(InvalidInput, match=f"ORCHESTRATOR_OIDC_{setting.upper()}"), served(shop):
        pass


def test_signing_in_behind_a_proxy_that_ends_tls(http, provider):
    with (
        tls_proxy(http.base_url.port) as (url, trust),
        httpx.Client(base_url=url, verify=trust, trust_env=False) as outside,
    ):
        there, back = authorized(outside, provider, "/waiters?kind=timer", sub="u2")
        page = outside.get(back, follow_redirects=True)
    assert there.params["redirect_uri"] == f"{url}/sign-in/callback"
    assert (page.status_code, page.url) == (200, f"{url}/waiters?kind=timer")
    assert [(each.name, each.secure) for each in outside.cookies.jar] == [("orchestrator_session", True)]
