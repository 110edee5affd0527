"""How values are written on a page. Everything is escaped; what returns `Markup` escapes its own input."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from orchestrator.service.diagnostics.health import spoken
from orchestrator.web.serialization import as_json
from orchestrator.wording import local_time

LONGEST_VALUE = 20_000  # Characters. A longer one has a link that shows it whole.


def link(path: str, **query: object) -> str:
    """Ids go in the query, because a browser would fold an id such as `..` out of a path."""
    given = {name: str(value) for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='surrogatepass', quote_via=quote)}" if given else path


def exact(text: str) -> Markup:
    """A name or key, with invisible characters and odd spaces shown. They are often why a message missed."""
    odd_spaces = {place for found in re.finditer(r"\A +| +\Z| {2,}", text) for place in range(*found.span())}

    def shown(place: int, character: str) -> str:
        if place in odd_spaces:
            return Markup('<span class="unseen" title="a space">␣</span>')
        if character != " " and unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zs", "Zl", "Zp"):
            return Markup('<span class="unseen">U+{:04X}</span>').format(ord(character))
        return character

    return Markup('<code class="key">{}</code>').format(Markup().join(shown(*each) for each in enumerate(text)))


def short(identifier: str) -> str:
    """A generated id is told apart by its ends."""
    generated = re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", identifier)
    return f"{identifier[:4]}…{identifier[-6:]}" if generated else clipped(identifier, 48)


def clipped(text: str, length: int = LONGEST_VALUE) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def json(value: object, indent: int | None = None, length: int | None = LONGEST_VALUE) -> str:
    text = as_json(value, indent)
    return text if length is None else clipped(text, length)


def words(code: str) -> str:
    return code.replace("_", " ")


def brief(seconds: float) -> str:
    """A length of time in few characters, for a table or a diagram."""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds * 1000:.0f} ms"


def number(count: int) -> str:
    return f"{count:,}"


@pass_context
def moment(context: Context, at: datetime) -> Markup:
    return _time(at, context["zone"], f"{local_time(at, context['zone']):%Y-%m-%d %H:%M:%S}")


@pass_context
def ago(context: Context, at: datetime) -> Markup:
    seconds = (context["now"] - at).total_seconds()
    text = f"in {spoken(-seconds)}" if seconds <= -1 else f"{spoken(seconds)} ago" if seconds >= 1 else "just now"
    return _time(at, context["zone"], text)


@pass_context
def in_zone(context: Context, text: str) -> str:
    """A stored time, which is ISO 8601 text in any zone, in the page's own."""
    return f"{local_time(datetime.fromisoformat(text), context['zone']):%Y-%m-%d %H:%M:%S}"


def labelled(rows: Markup, headings: list[str]) -> Markup:
    """Gives each cell its column's heading, which a narrow screen shows beside it."""
    labels: Iterator[str] = iter(())

    def label(tag: re.Match[str]) -> str:
        nonlocal labels
        if tag[0] == "<tr":
            labels = iter(headings)
            return tag[0]
        return str(Markup('<td data-label="{}"').format(next(labels, "")))

    return Markup(re.sub(r"<t[rd]\b", label, str(rows)))


def _time(at: datetime, zone: ZoneInfo, text: str) -> Markup:
    full = f"{local_time(at, zone):%Y-%m-%d %H:%M:%S %Z}"
    return Markup('<time datetime="{}" title="{}">{}</time>').format(at.isoformat(), full, text)


FILTERS = (exact, short, clipped, json, words, brief, number, moment, ago, spoken, local_time, in_zone, labelled)
