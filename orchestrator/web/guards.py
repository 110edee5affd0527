"""What a request must pass before any route sees it.

1. A server without credentials serves only this machine, so the Host must name it. A page that points its own DNS name
   at 127.0.0.1 still sends that name.
2. A browser says which site a request comes from. Another site may link here, and nothing else.
3. Once there are credentials, everything but /healthz and signing in needs a token or a session. A session can only
   read the API.
4. The body is read only after that, and only if it is within the limit of its route.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from orchestrator.errors import Unavailable
from orchestrator.identity import ANONYMOUS, Identity
from orchestrator.settings import Limits
from orchestrator.web.access.credentials import Credentials
from orchestrator.web.access.roles import OPEN_PATHS
from orchestrator.web.addresses import is_loopback
from orchestrator.web.errors import HttpError

SAFE_METHODS = ("GET", "HEAD")
SIGN_IN = "/sign-in"
SIGN_IN_BYTES = 64 * 1024
KEPT_FORM_BYTES = 2**20  # Of a form whose session has ended.

_MODEL_PATHS = ("/api/deployments", "/api/checks")


def is_api_request(request: Request) -> bool:
    """Whether the answer is read by a program, not shown as a page."""
    return request.scope["path"].split("/")[1:2] in (["api"], ["metrics"], ["healthz"])


async def identify(request: Request, credentials: Credentials) -> Identity | None:
    """Who is asking. None on the paths that are open to anybody."""
    if request.scope["path"] == "/healthz":
        return None
    _require_own_site(request)
    try:
        if not (credentials.known_to_be_required or await run_in_threadpool(credentials.are_required)):
            if not _names_this_machine(request):
                raise HttpError(403, "forbidden", "The Host header must name this machine, until there is a token.")
            return ANONYMOUS
        return None if request.scope["path"] in OPEN_PATHS else await _authenticate(request, credentials)
    except Unavailable:
        if credentials.known_to_be_required or not _names_this_machine(request):  # The reason names the database.
            raise Unavailable("The database is out of reach, so nobody can be recognised. Try again.") from None
        raise


def _names_this_machine(request: Request) -> bool:
    with suppress(ValueError):
        address = urlsplit(f"//{request.headers.get('host', '')}")
        return address.username is None and is_loopback(address.hostname or "")
    return False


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


async def _authenticate(request: Request, credentials: Credentials) -> Identity:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        secret = offered.encode("latin-1").strip().decode(errors="replace")
        if holder := await credentials.holder_of(request, secret, bearer=True):
            return holder.identity
        other = " One of the provider's must be meant for this server, and not expired." if credentials.provider else ""
        raise HttpError(401, "unauthorized", f"The token is wrong, or has been revoked.{other}")
    may_use_session = request.method in SAFE_METHODS or not is_api_request(request)
    if may_use_session and (identity := await run_in_threadpool(credentials.session_of, request)):
        return identity
    raise HttpError(401, "unauthorized", "Send the token as `Authorization: Bearer <token>`.")


async def read_body(request: Request, limits: Limits) -> bytes:
    """The whole body. One that declares too great a length is not read, and one in chunks only up to the limit."""
    limit, reason = _body_limit(request, limits)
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


def _body_limit(request: Request, limits: Limits) -> tuple[int, str]:
    if (path := request.scope["path"]) in OPEN_PATHS:
        return SIGN_IN_BYTES, ""
    if "identity" not in request.scope:
        return KEPT_FORM_BYTES, ""
    if path in _MODEL_PATHS:
        return limits.max_model_bytes, f" A model has {limits.describe('max_model_bytes')}."
    # Escapes and layout make a payload's text longer than the payload, which is checked once it is parsed.
    return 8 * limits.max_payload_bytes, f" A payload has {limits.describe('max_payload_bytes')}."
