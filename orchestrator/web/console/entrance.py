"""Signing in and out, and the pages that refuse."""

import re
from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.web.backend import Backend, TheBackend
from orchestrator.web.console.visits import TheVisit, Visit, fields_of
from orchestrator.web.credentials import SESSION_COOKIE, SESSION_SECONDS
from orchestrator.web.guards import SIGN_IN
from orchestrator.web.refusals import Refusal

router = APIRouter()


def refusal_page(request: Request, backend: Backend, refusal: Refusal) -> Response:
    visit = Visit(request, backend)
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        return visit.render("sign_in.html", refusal.status, refusal.headers, wanted=wanted)
    if refusal.status == HTTPStatus.FORBIDDEN:  # Whoever this is gets no form token.
        return visit.render("forbidden.html", refusal.status, refusal.headers, refusal=refusal)
    again = {"Refresh": "5"} if refusal.status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    return visit.render("error.html", refusal.status, refusal.headers | again, refusal=refusal)


@router.get(SIGN_IN)
def already_signed_in() -> Response:
    return RedirectResponse("/", 303)


@router.post(SIGN_IN)
async def sign_in(request: Request, backend: TheBackend) -> Response:
    form = fields_of(await request.body())
    wanted = form.get("wanted", "")
    wanted = wanted if re.fullmatch(r"/[a-z]*(\?[!-~]*)?", wanted) else "/"  # Only ever a page of this console.
    if not backend.credentials.is_token(form.get("token", "").strip()):
        visit = Visit(request, backend, error="That is not the token.")
        return visit.render("sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, wanted=wanted)
    response = RedirectResponse(wanted, 303)
    session, secure = backend.credentials.new_session(), request.scope["scheme"] == "https"
    response.set_cookie(SESSION_COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(visit: TheVisit) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response
