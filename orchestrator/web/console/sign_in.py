"""Signing in and out, and the error pages."""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from orchestrator.identity import Identity, Role
from orchestrator.models.access.tokens import Holder
from orchestrator.web.access.credentials import SESSION_COOKIE, set_cookie
from orchestrator.web.access.oidc_settings import CALLBACK
from orchestrator.web.access.roles import identity_of, needs
from orchestrator.web.backend import Backend, BackendDep
from orchestrator.web.console import kept_forms
from orchestrator.web.console.kept_forms import parse_fields
from orchestrator.web.console.pages import View
from orchestrator.web.errors import HttpError
from orchestrator.web.guards import SIGN_IN, SIGN_IN_BYTES

if TYPE_CHECKING:
    from orchestrator.web.access.oidc import Provider

router = APIRouter()

_ATTEMPT_COOKIE = "orchestrator_sign_in_"  # With the attempt's state, so that two tabs can sign in at once.
_ATTEMPT_LIFETIME = timedelta(minutes=15)
_LONGEST_ADDRESS = 2000  # It has to fit in that cookie.


def error_page(request: Request, backend: Backend, http_error: HttpError) -> Response:
    view, status, headers = View(request, backend), http_error.status, http_error.headers
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS):
        if request.scope["path"] == CALLBACK or status == HTTPStatus.TOO_MANY_REQUESTS:
            view.error = http_error.body.detail
        wanted = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        return _sign_in_page(view, http_error, _own_address(wanted))
    # Loading the page again would lose a form that it has kept.
    again = {"Refresh": "5"} if status == HTTPStatus.SERVICE_UNAVAILABLE and not kept_forms.typed(request) else {}
    # For a caller who is not known, the page has no navigation and no form token.
    template = "error.html" if identity_of(request) else "forbidden.html"
    return view.render(template, status, headers | again, http_error=http_error)


def _sign_in_page(view: View, error: HttpError, wanted: str) -> Response:
    kept = urlencode(kept_forms.kept(view.request) or {}, errors="surrogatepass")
    fits = len(urlencode({"kept": kept, "wanted": wanted})) < SIGN_IN_BYTES - 4096
    return view.render("sign_in.html", error.status, error.headers, wanted=wanted, kept=kept, kept_fits=fits)


@router.get(SIGN_IN)
def page(request: Request, backend: BackendDep) -> Response:
    if not backend.credentials.are_required():
        return RedirectResponse("/", 303)
    if identity := backend.credentials.session_of(request):
        return RedirectResponse(_first_page(identity, "/"), 303)
    raise HttpError(401, "unauthorized", "Sign in.")


@router.post(SIGN_IN)
async def sign_in(request: Request, backend: BackendDep) -> Response:
    form, credentials = parse_fields(body := await request.body()), backend.credentials
    wanted = _own_address(form.get("wanted", ""))
    try:
        if (holder := await credentials.holder_of(request, form.get("token", "").strip(), bearer=False)) is None:
            raise HttpError(401, "unauthorized", "That token is wrong, or has been revoked.")
    except HttpError as error:
        if "kept" in form:
            kept_forms.keep(request, body)
        return _sign_in_page(View(request, backend, error=error.body.detail), error, wanted)
    response = RedirectResponse(_first_page(holder.identity, wanted), 307 if "kept" in form else 303)
    await run_in_threadpool(credentials.begin_session, request, response, holder)
    return response


@router.get("/sign-in/oidc")
def go_to_provider(request: Request, backend: BackendDep) -> Response:
    provider, wanted = _provider(backend), parse_fields(request.scope["query_string"]).get("wanted", "")
    begun = provider.begin(_redirect_url(request, provider))
    response = RedirectResponse(begun.pop("url"), 303)
    attempt = json.dumps(begun | {"wanted": _own_address(wanted) if len(wanted) < _LONGEST_ADDRESS else "/"})
    value = urlsafe_b64encode(attempt.encode()).decode().rstrip("=")
    set_cookie(request, response, _ATTEMPT_COOKIE + begun["state"], value, _ATTEMPT_LIFETIME)
    return response


@router.get(CALLBACK)
def return_from_provider(request: Request, backend: BackendDep) -> Response:
    provider, query = _provider(backend), parse_fields(request.scope["query_string"])
    if "code" not in query:
        cause = re.sub(r"[^a-z_]", "", query.get("error", ""))[:40] or "no code"
        raise HttpError(401, "unauthorized", f"The provider has not signed you in ({cause}).")
    begun = _attempt(request, query.get("state", ""))
    identity = provider.finish(query["code"], _redirect_url(request, provider), begun)
    response = RedirectResponse(_first_page(identity, _own_address(begun["wanted"])), 303)
    response.delete_cookie(_ATTEMPT_COOKIE + query["state"])
    backend.credentials.begin_session(request, response, Holder(identity))
    return response


@router.post("/sign-out")
def sign_out(request: Request, backend: BackendDep) -> Response:
    """It takes no form token, so that an old page can sign out too. Another site's request never gets here."""
    backend.credentials.end_session(request)
    response = RedirectResponse("/", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response


@router.get("/session")
@needs(*Role)
async def session() -> Response:
    """An open page asks this to learn that its session has ended."""
    return Response(status_code=204)


def _provider(backend: Backend) -> "Provider":
    if backend.credentials.provider is None:
        raise HttpError(404, "not_found", "This server has no OpenID provider.")
    return backend.credentials.provider


def _redirect_url(request: Request, provider: "Provider") -> str:
    return provider.settings.redirect_url or f"{request.scope['scheme']}://{request.headers.get('host', '')}{CALLBACK}"


def _attempt(request: Request, state: str) -> dict[str, str]:
    """Only the browser that has begun a sign-in has its cookie, so nobody can sign another in as themselves."""
    with suppress(KeyError, ValueError, TypeError):
        begun = json.loads(urlsafe_b64decode(request.cookies[_ATTEMPT_COOKIE + state] + "=="))
        if re.fullmatch(r"\w+", state, re.ASCII) and begun["nonce"]:
            return {name: str(begun[name]) for name in ("nonce", "code_verifier", "wanted")}
    raise HttpError(401, "unauthorized", "That sign-in took too long, or was begun in another browser. Try again.")


def _own_address(wanted: str) -> str:
    """Never redirect to another site."""
    is_page = re.fullmatch(r"/([a-z][a-z/-]*)?(\?[!-~]*)?", wanted) and not wanted.startswith("/sign-")
    return wanted if is_page else "/"


def _first_page(identity: Identity, wanted: str) -> str:
    if wanted != "/" or identity.has(Role.VIEWER):
        return wanted
    return "/inbox" if identity.has(Role.WORKER) else "/start" if identity.has(Role.SENDER) else wanted
