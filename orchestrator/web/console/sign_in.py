"""Signing in and out, and the error pages."""

import re
from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.web.backend import Backend, BackendDep
from orchestrator.web.console.pages import View, ViewDep, parse_fields
from orchestrator.web.credentials import SESSION_COOKIE, SESSION_SECONDS
from orchestrator.web.errors import HttpError
from orchestrator.web.guards import SIGN_IN

router = APIRouter()


def error_page(request: Request, backend: Backend, http_error: HttpError) -> Response:
    view = View(request, backend)
    if http_error.status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        return view.render("sign_in.html", http_error.status, http_error.headers, wanted=wanted)
    if http_error.status == HTTPStatus.FORBIDDEN:  # The caller is not trusted, so this page has no form token.
        return view.render("forbidden.html", http_error.status, http_error.headers, http_error=http_error)
    again = {"Refresh": "5"} if http_error.status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    return view.render("error.html", http_error.status, http_error.headers | again, http_error=http_error)


@router.get(SIGN_IN)
def already_signed_in() -> Response:
    return RedirectResponse("/", 303)


@router.post(SIGN_IN)
async def sign_in(request: Request, backend: BackendDep) -> Response:
    form = parse_fields(await request.body())
    wanted = form.get("wanted", "")
    wanted = wanted if re.fullmatch(r"/[a-z]*(\?[!-~]*)?", wanted) else "/"  # Never redirect to another site.
    if not backend.credentials.is_token(form.get("token", "").strip()):
        view = View(request, backend, error="That is not the token.")
        return view.render("sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, wanted=wanted)
    response = RedirectResponse(wanted, 303)
    session, secure = backend.credentials.new_session(), request.scope["scheme"] == "https"
    response.set_cookie(SESSION_COOKIE, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(view: ViewDep) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(SESSION_COOKIE)
    return response
