"""What a request must pass before any route sees it.

1. Without a token only this machine may call, so the Host must name it. A page that points its own DNS name at
   127.0.0.1 still sends that name.
2. A browser says which site a request comes from. Another site may link here, and nothing else.
3. With a token, everything but /healthz and signing in needs it, or a session. A session can only read the API.
4. The body is read only after that, and only if it is within the limit of its route.
"""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from orchestrator.settings import Limits
from orchestrator.web.credentials import SESSION_COOKIE, Credentials
from orchestrator.web.errors import HttpError

TOKEN_VARIABLE = "ORCHESTRATOR_API_TOKEN"
SAFE_METHODS = ("GET", "HEAD")
SIGN_IN = "/sign-in"

_SIGN_IN_BYTES = 64 * 1024
_MODEL_PATHS = ("/api/deployments", "/api/checks")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_api_request(request: Request) -> bool:
    """Whether the answer is read by a program, not shown as a page."""
    return request.scope["path"].split("/")[1:2] in (["api"], ["metrics"], ["healthz"])


def check_access(request: Request, credentials: Credentials) -> None:
    if request.scope["path"] == "/healthz":
        return
    if not credentials.required:
        _require_local_host(request)
    _require_own_site(request)
    if credentials.required and (request.method, request.scope["path"]) != ("POST", SIGN_IN):
        _require_token(request, credentials)


def _require_local_host(request: Request) -> None:
    with suppress(ValueError):
        address = urlsplit(f"//{request.headers.get('host', '')}")
        if address.username is None and is_loopback(address.hostname or ""):
            return
    raise HttpError(403, "forbidden", f"The Host header must name this machine, unless {TOKEN_VARIABLE} is set.")


def _require_own_site(request: Request) -> None:
    headers = request.headers
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site is not None:  # Unlike Origin, it stays right behind a proxy that changes the Host.
        followed_link = request.method in SAFE_METHODS and headers.get("sec-fetch-dest") == "document"
        allowed = site in ("same-origin", "none") or followed_link
    else:
        allowed = origin is None or origin.partition("://")[2].lower() == headers.get("host", "?").lower()
    if not allowed:
        raise HttpError(403, "forbidden", "The request comes from another site's page.")


def _require_token(request: Request, credentials: Credentials) -> None:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        if credentials.is_token(offered.encode("latin-1").strip().decode(errors="replace")):
            return
        raise HttpError(401, "unauthorized", "The token is wrong.")
    may_use_session = request.method in SAFE_METHODS or not is_api_request(request)
    if not (may_use_session and credentials.is_session(request.cookies.get(SESSION_COOKIE, ""))):
        raise HttpError(401, "unauthorized", "Send the token as `Authorization: Bearer <token>`.")


async def read_body(request: Request, limits: Limits) -> bytes:
    """The whole body. One that declares too great a length is not read, and one in chunks only up to the limit."""
    limit, reason = _body_limit(request.scope["path"], limits)
    too_large = HttpError(
        413, "too_large", f"The body has more than {limit:,} bytes.{reason}", headers={"Connection": "close"}
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _body_limit(path: str, limits: Limits) -> tuple[int, str]:
    if path in (SIGN_IN, "/healthz"):  # Anybody may call these.
        return _SIGN_IN_BYTES, ""
    if path in _MODEL_PATHS:
        return limits.max_model_bytes, f" A model has {limits.describe('max_model_bytes')}."
    # Escapes and layout make a payload's text longer than the payload, which is checked once it is parsed.
    return 8 * limits.max_payload_bytes, f" A payload has {limits.describe('max_payload_bytes')}."
