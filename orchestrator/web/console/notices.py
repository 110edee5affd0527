"""The line that says what a form has done. It is shown once.

The redirect gives only a key, so that a crafted link cannot put its own text on the page. A cookie that the page then
deletes vouches for that key, so that a reload or a shared link claims nothing.
"""

from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from orchestrator.commands import no_effect
from orchestrator.web.access.credentials import set_cookie

_COOKIE = "orchestrator_done_"
_LIFETIME = timedelta(minutes=1)

NOTHING_DONE = {
    "was_completed": no_effect.COMPLETED,
    "was_cancelled": no_effect.CANCELLED,
    "was_suspended": no_effect.SUSPENDED,
    "was_not_suspended": no_effect.NOT_SUSPENDED,
}


def key_of(nothing_done: str) -> str:
    return next(key for key, text in NOTHING_DONE.items() if text == nothing_done)


def redirect(request: Request, address: str) -> Response:
    response = RedirectResponse(address, 303)
    for key in parse_qs(urlsplit(address).query).get("done", ()):
        set_cookie(request, response, _COOKIE + key, "1", _LIFETIME)
    return response


def is_due(request: Request, key: str) -> bool:
    return _COOKIE + key in request.cookies


def mark_shown(response: Response, key: str) -> None:
    response.delete_cookie(_COOKIE + key)
