"""Turning a token or a session's cookie into an identity."""

import hmac
import secrets
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from orchestrator.client import Client, store_of
from orchestrator.identity import SERVER_TOKEN, Identity
from orchestrator.models.access import sessions, tokens
from orchestrator.models.access.tokens import Holder, hashed
from orchestrator.web.access.throttle import Throttle

if TYPE_CHECKING:
    from orchestrator.web.access.oidc import Provider

SESSION_COOKIE = "orchestrator_session"
SESSION_LIFETIME = timedelta(hours=12)


class Credentials:
    """Tokens and sessions are looked up for each request, so that all servers stop taking one as soon as it ends."""

    def __init__(self, client: Client, token: str | None = None, provider: "Provider | None" = None) -> None:
        self.provider = provider
        self.known_to_be_required = bool(token or provider)  # Once true, it stays so.
        self._store = store_of(client)
        self._token = token
        self._throttle = Throttle()
        self._form_secret = secrets.token_hex(32)

    def are_required(self) -> bool:
        if not self.known_to_be_required and self._store.peek(tokens.ever_created):
            self.known_to_be_required = True
        return self.known_to_be_required

    async def holder_of(self, request: Request, secret: str, *, bearer: bool) -> Holder | None:
        """Only the server's own token is chosen by a person and could be guessed, so no other right one has to wait."""
        address = request.client.host if request.client else ""
        is_ours = self._token is not None and hmac.compare_digest(hashed(secret), hashed(self._token))
        if not is_ours and (holder := await run_in_threadpool(self._look_up, secret, bearer)):
            return holder
        if is_ours and self._throttle.is_slowing(address):  # A refusal must take as long as that of a wrong guess.
            await run_in_threadpool(self._look_up, secrets.token_hex(32), bearer)
        if bearer and self._throttle.has_refused(address, secret):  # A program with an old token is not guessing.
            return None
        await self._throttle.turn(address)
        if is_ours:
            return Holder(SERVER_TOKEN)
        self._throttle.note_failure(address, secret)
        return None

    def _look_up(self, secret: str, bearer: bool) -> Holder | None:
        if secret.startswith(tokens.PREFIX):
            return self._store.peek(partial(tokens.holder_of, secret=secret))
        identity = self.provider.bearer(secret) if bearer and self.provider else None
        return Holder(identity) if identity else None

    # Sessions

    def begin_session(self, request: Request, response: Response, holder: Holder) -> None:
        self.end_session(request)
        cookie = secrets.token_urlsafe(32)
        proof = None if holder.token else self._proof(cookie, holder.identity)
        self._store.write(lambda tx: sessions.add(tx, cookie, holder, proof, SESSION_LIFETIME))
        set_cookie(request, response, SESSION_COOKIE, cookie, SESSION_LIFETIME)

    def end_session(self, request: Request) -> None:
        if cookie := request.cookies.get(SESSION_COOKIE):
            self._store.write(partial(sessions.end, cookie=cookie))

    def session_of(self, request: Request) -> Identity | None:
        cookie = request.cookies.get(SESSION_COOKIE, "")
        session = self._store.peek(partial(sessions.find, cookie=cookie)) if cookie else None
        return session.identity if session and session.proof in (None, self._proof(cookie, session.identity)) else None

    def _proof(self, cookie: str, identity: Identity) -> str:
        """Changing the server's token, or the provider's settings, ends the sessions that came from it."""
        source = self._token if identity == SERVER_TOKEN else self.provider and repr(self.provider.settings)
        return _signed(cookie, source or "")

    def form_token(self, request: Request) -> str:
        """What a form must send back. Another site can neither read it from a page nor compute it."""
        cookie = request.cookies.get(SESSION_COOKIE) if self.known_to_be_required else None
        return _signed(cookie or self._form_secret, "form")

    def is_form_token(self, request: Request, offered: str) -> bool:
        return hmac.compare_digest(hashed(offered), hashed(self.form_token(request)))


def set_cookie(request: Request, response: Response, name: str, value: str, lifetime: timedelta) -> None:
    """A browser's own Origin shows TLS even behind a proxy whose X-Forwarded-Proto is missing or not trusted."""
    provider = request.app.state.backend.credentials.provider
    addresses = (
        f"{request.scope['scheme']}:",
        request.headers.get("origin"),
        provider and provider.settings.redirect_url,
    )
    secure = any(each and each.startswith("https:") for each in addresses)
    response.set_cookie(name, value, int(lifetime.total_seconds()), secure=secure, httponly=True, samesite="lax")


def _signed(key: str, text: str) -> str:
    return hmac.new(hashed(key), hashed(text), "sha256").hexdigest()
