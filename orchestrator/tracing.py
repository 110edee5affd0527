"""Every use of OpenTelemetry. It is imported only once the program has done so, and used only with a tracer provider.

A span carries ids and names. It never carries a variable, a key or an exception's text.

A span's context is stored as text: the W3C `traceparent`, and after a space any `tracestate`.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer, TracerProvider

Kind = Literal["INTERNAL", "PRODUCER", "CONSUMER"]
Ids = Mapping[str, str | int | None]

_HEADERS = ("traceparent", "tracestate")
_NOTHING = nullcontext()


def is_on() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def request(verb: str, subject: str, **ids: str | int | None) -> AbstractContextManager[object]:
    """The span of a caller's request, under the caller's own."""
    return _as_current(_start(f"{verb} {subject}", "PRODUCER", None, ids)) if is_on() else _NOTHING


def work(name: str, parent: str | None, ids: Ids) -> AbstractContextManager[object]:
    """A span under a stored context, which is the current one while the block runs."""
    return _as_current(_start(name, "CONSUMER", _restored(parent), ids)) if is_on() else _NOTHING


def current() -> str | None:
    if not is_on():
        return None
    from opentelemetry import trace

    return _stored(trace.get_current_span())


def note_failure(error: BaseException) -> None:
    """Mark the current span as failed."""
    if is_on():
        from opentelemetry import trace

        _fail(trace.get_current_span(), type(error).__qualname__)


class Pending:
    """A span that is exported only if `end` is called, such as after a commit. Without a `parent` it begins a trace."""

    def __init__(
        self,
        name: str,
        parent: str | None,
        ids: Ids,
        *,
        kind: Kind = "INTERNAL",
        since: datetime | None = None,
        link: str | None = None,
        failure: str | None = None,
    ) -> None:
        self._span = _start(name, kind, _restored(parent), ids, since, link)
        if failure:
            _fail(self._span, failure)

    @property
    def context(self) -> str | None:
        return _stored(self._span)

    def end(self, at: datetime | None = None) -> None:
        self._span.end(_nanoseconds(at))


def _start(
    name: str, kind: Kind, parent: "Context | None", ids: Ids, since: datetime | None = None, link: str | None = None
) -> "Span":
    from opentelemetry import trace

    attributes = {f"orchestrator.{key}": value for key, value in ids.items() if value is not None}
    links = [trace.Link(trace.get_current_span(_restored(link)).get_span_context())] if link else []
    tracer = _tracer_of(trace.get_tracer_provider())
    return tracer.start_span(name, parent, trace.SpanKind[kind], attributes, links, _nanoseconds(since))


@lru_cache(maxsize=1)
def _tracer_of(provider: "TracerProvider") -> "Tracer":
    return provider.get_tracer("orchestrator")


@contextmanager
def _as_current(span: "Span") -> Iterator[None]:
    from opentelemetry import trace

    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield
        except Exception as error:
            _fail(span, type(error).__qualname__)
            raise


def _fail(span: "Span", error_type: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


def _stored(span: "Span") -> str | None:
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers, trace.set_span_in_context(span, context.Context()))
    return " ".join(headers[name] for name in _HEADERS if name in headers) or None


@lru_cache(maxsize=256)
def _restored(stored: str | None) -> "Context":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract(dict(zip(_HEADERS, (stored or "").split(" ", 1), strict=False)))


def _nanoseconds(time: datetime | None) -> int | None:
    return None if time is None else round(time.timestamp() * 1_000_000) * 1000
