"""The ASGI application: the routes, and the middleware that guards them, answers errors and logs each request."""

import asyncio
import logging
from contextlib import suppress
from importlib.metadata import version
from time import monotonic
from typing import Any
from uuid import uuid4

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.client import Client
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.web import guards, monitoring
from orchestrator.web.access.credentials import Credentials
from orchestrator.web.access.roles import needs, require_role
from orchestrator.web.api import operations, queries
from orchestrator.web.api.parameters import reject_unknown_parameters
from orchestrator.web.backend import Backend
from orchestrator.web.console import (
    access,
    batches,
    bulk,
    hooks,
    instance,
    kept_forms,
    lists,
    message,
    migration,
    overview,
    processes,
    sign_in,
)
from orchestrator.web.console.inbox import starting, tasks
from orchestrator.web.console.pages import SCRIPT_SOURCE, STYLE_SOURCE
from orchestrator.web.errors import Error, HttpError, http_error_for
from orchestrator.web.serialization import JsonResponse

log = logging.getLogger("orchestrator.web")

LINGER_SECONDS = 2

_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {STYLE_SOURCE}; script-src {SCRIPT_SOURCE}; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused. Nothing was stored."},
    503: {"model": Error, "description": "The database is out of reach. Try again, with the same id."},
}


def application(client: Client, credentials: Credentials) -> FastAPI:
    """The API, the metrics and the console. Each route declares its roles with `needs`."""
    app = FastAPI(
        title="bpmn-orchestrator",
        version=version("bpmn-orchestrator"),
        openapi_url=None,  # FastAPI's own route would skip the dependencies.
        dependencies=[Depends(require_role)],
        docs_url=None,  # Both of FastAPI's pages load their scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _reraise, RequestValidationError: _reraise},
    )
    app.state.backend = backend = Backend(client, credentials)
    for router in (operations.router(), queries.router):
        checks = [Depends(reject_unknown_parameters)]
        app.include_router(router, prefix="/api", dependencies=checks, responses=_ERROR_RESPONSES)
    console = (hooks, overview, lists, instance, message, processes, migration, bulk, batches, access, tasks, starting)
    for part in (monitoring, sign_in, *console):
        app.include_router(part.router, include_in_schema=False)
    app.add_middleware(_Middleware, backend=backend)

    @app.get("/api/openapi.json", include_in_schema=False)
    @needs(*Role)
    def openapi() -> Response:
        return JsonResponse(_with_token(app.openapi(), required=credentials.known_to_be_required))

    return app


def _with_token(document: dict[str, Any], *, required: bool) -> dict[str, Any]:
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}] if required else [{"token": []}, {}]}


async def _reraise(request: Request, error: Exception) -> Response:
    """Leave these errors to the middleware, because FastAPI would answer them in its own format."""
    raise error


class _Middleware:
    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app = app
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Routes match the path as it was sent, so that an encoded slash stays inside its segment.
        scope["path"] = scope["raw_path"].decode("latin-1")
        request_id, began, status = uuid4().hex, monotonic(), 0
        body_has_ended = False

        async def listen() -> Message:
            nonlocal body_has_ended
            event = await receive()
            body_has_ended = not event.get("more_body")
            return event

        async def answer(event: Message) -> None:
            nonlocal status
            if event["type"] == "http.response.start":
                status, headers = event["status"], MutableHeaders(scope=event)
                for name, value in (_HEADERS | {"X-Request-Id": request_id}).items():
                    headers.setdefault(name, value)
            await send(event)

        request = Request(scope, listen)
        try:
            await self._serve(request, receive, answer)
        except ClientDisconnect:
            return None
        except Exception as error:
            if (http_error := http_error_for(error)) is None:
                log.exception("A request crashed.", extra={"request_id": request_id})
                http_error = HttpError(500, "internal_error", f"The server failed. Its log has request {request_id}.")
            if not status:
                lingers = http_error.status == 413 and not body_has_ended
                await self._error_response(request, http_error)(
                    scope, receive, _lingering(answer, receive) if lingers else answer
                )
        return _log(scope, request_id, status, monotonic() - began)

    async def _serve(self, request: Request, receive: Receive, send: Send) -> None:
        scope, limits = request.scope, self._backend.settings.limits
        try:
            scope["identity"] = await guards.identify(request, self._backend.credentials)
        except Exception as error:
            is_form = request.method == "POST" and not guards.is_api_request(request)
            if is_form and (refusal := http_error_for(error)) and refusal.status in (401, 503):
                with suppress(InvalidInput, HttpError):
                    kept_forms.keep(request, await guards.read_body(request, limits))
            raise
        body, unrouted = await guards.read_body(request, limits), dict(scope)
        try:
            await self._app(scope, _replaying(body, receive), send)
        except kept_forms.OutOfDate:
            kept_forms.keep(request, body)
            await self._app(
                unrouted | {"method": "GET", "kept_form": scope["kept_form"]}, _replaying(b"", receive), send
            )

    def _error_response(self, request: Request, http_error: HttpError) -> Response:
        if guards.is_api_request(request):
            return JsonResponse(http_error.body, http_error.status, http_error.headers)
        return sign_in.error_page(request, self._backend, http_error)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _lingering(send: Send, receive: Receive) -> Send:
    """Send a whole answer at once, but keep the connection open for a moment and discard what still arrives.

    Many clients read no answer until they have sent everything, and would otherwise see only a broken connection.
    """

    async def answer(event: Message) -> None:
        if event["type"] != "http.response.body":
            return await send(event)
        await send({**event, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        return await send({"type": "http.response.body"})

    return answer


def _log(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    # The query holds keys and the body payloads. The path has only ids and names, and only if a route knows it.
    path = scope["path"] if "route" in scope else "-"
    routine = scope["method"] in guards.SAFE_METHODS and status < 400
    level = logging.DEBUG if routine else logging.WARNING if status >= 500 else logging.INFO
    fields = {"request_id": request_id, "method": scope["method"], "path": path, "status": status}
    fields["actor"] = (identity := scope.get("identity")) and identity.name
    log.log(level, "%s %s %s", scope["method"], path, status, extra=fields | {"seconds": round(seconds, 4)})
