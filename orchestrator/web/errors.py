"""Errors as HTTP answers: a status, a code and a reason."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from orchestrator.errors import (
    AlreadyClaimed,
    Forbidden,
    InvalidForm,
    InvalidInput,
    ModelError,
    NotFound,
    Problem,
    Unavailable,
)

_ERRORS: dict[type[Exception], tuple[int, str]] = {
    AlreadyClaimed: (409, "already_claimed"),
    InvalidInput: (400, "invalid_input"),
    Forbidden: (403, "forbidden"),
    NotFound: (404, "not_found"),
    ModelError: (422, "model_error"),
    Unavailable: (503, "unavailable"),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_ROUTING = {404: "There is nothing at this address.", 405: "This address does not take that method."}


@dataclass(frozen=True, slots=True)
class Error:
    """The body of every error answer. `problems` holds the findings in a model, or in the answers to a form."""

    code: str
    detail: str
    problems: tuple[Problem, ...] = ()


class HttpError(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        problems: tuple[Problem, ...] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.body = Error(code, detail, problems)
        self.headers = {**_HEADERS.get(status, {}), **(headers or {})}


def http_error_for(error: Exception) -> HttpError | None:
    """The answer for an expected error, or None for a bug."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return HttpError(400, "invalid_input", f"{first['loc'][-1]}: {first['msg']}.")
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        return HttpError(status, status.name.lower(), _ROUTING.get(status, error.detail), headers=error.headers)
    if isinstance(error, InvalidForm):
        problems = tuple(Problem("error", key, 1, reason) for key, reason in error.fields.items())
        return HttpError(400, "invalid_input", str(error), problems)
    for kind, (number, code) in _ERRORS.items():
        if isinstance(error, kind):
            return HttpError(number, code, str(error), getattr(error, "problems", ()))
    return None
