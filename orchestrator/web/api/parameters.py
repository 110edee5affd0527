"""Reading a call's arguments from the path, the query and the headers. The client checks their values."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, unquote

from fastapi import Depends, Header, Query, Request
from pydantic import AfterValidator

from orchestrator.errors import InvalidInput
from orchestrator.queries import LARGEST_PAGE, Page, Results
from orchestrator.web.api.bodies import DURATION_FORMAT
from orchestrator.wording import typed_duration

T = TypeVar("T")


def _unquoted(segment: str) -> str:
    try:
        return unquote(segment, errors="surrogatepass")
    except UnicodeDecodeError:
        raise InvalidInput("The path is not percent-encoded UTF-8.") from None


def _header_text(value: str | None) -> str | None:
    try:
        return value and value.encode("latin-1").decode()
    except UnicodeDecodeError:
        return value


async def _raw_body(request: Request) -> bytes:
    return await request.body()


# Routes are matched before the path is decoded, so that %2F is part of a name and not a separator.
Segment = Annotated[str, AfterValidator(_unquoted)]
RawBody = Annotated[bytes, Depends(_raw_body)]
IdempotencyKey = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="The id. A request that repeats one counts once."),
    AfterValidator(_header_text),
]
Reason = Annotated[
    str | None, Header(alias="Audit-Reason", description="Why, for the audit trail."), AfterValidator(_header_text)
]
Duration = Annotated[str | None, Query(description=DURATION_FORMAT)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]


@dataclass(frozen=True, slots=True)
class _Paging:
    cursor: Cursor = None
    limit: Limit = 100
    newest_first: bool = False

    def of(self, results: Results[T]) -> Page[T]:
        return results.page(self.cursor, self.limit, newest_first=self.newest_first)


Paging = Annotated[_Paging, Depends()]


def span(text: str | None) -> Any:
    return text and typed_duration(text)


async def reject_unknown_parameters(request: Request) -> None:
    """A misspelt `key` or filter must not quietly widen what a call does."""
    known = _parameters_of(request.scope["route"].dependant)
    try:
        pairs = parse_qsl(request.scope["query_string"].decode("ascii"), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InvalidInput("The query is not percent-encoded UTF-8.") from None
    seen = set()
    for name, _ in pairs:
        if name not in known:
            others = f"They are {', '.join(known)}." if known else "This call has none."
            raise InvalidInput(f"{name[:40]!r} is not a query parameter. {others}")
        if name in seen:
            raise InvalidInput(f"{name} is given twice.")
        seen.add(name)


def _parameters_of(dependant: Any) -> list[str]:
    inherited = [name for each in dependant.dependencies for name in _parameters_of(each)]
    return [*(parameter.alias for parameter in dependant.query_params), *inherited]
