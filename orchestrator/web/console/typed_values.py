"""Times and durations as people type them into a form, and errors in the form's own words."""

import re
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from orchestrator import arguments
from orchestrator.errors import InvalidInput
from orchestrator.wording import local_time, typed_duration

_WITH_UNIT = re.compile(r"(?:in |\+)?([0-9]{1,9}) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)")
_LABELS = {
    "business_key": "The business key",
    "due_at": "The new time",
    "element_id": "The element",
    "instance_id": "The instance",
    "older_than": "“Older than”",
    "on_many": "“With several receivers”",
    "process_id": "The process",
    "ttl": "The time to hold it",
    "to": "The element",
    "cursor": "The page in this address",
    **{name: f"The {name}" for name in ("code", "item", "key", "kind", "name", "state", "version")},
}
_PHRASES = {
    "a timedelta, a number of seconds or an ISO 8601 duration such as PT15M": "a duration, such as 2 hours or PT2H",
    "suspended must be True, False or None": "“Suspended” must be yes or no",
    "must be the `next` of an earlier page": "does not exist",
    "must be text or a number, not None": "must be filled in",
    "must be text or a number, not empty": "must be filled in",
    "version needs the process_id": "A version needs the process",
    "The variables object": "The variables field",
    "JSON object, not str": "JSON object, not text",
    "JSON object, not int": "JSON object, not a number",
    "JSON object, not Decimal": "JSON object, not a number",
    "JSON object, not bool": "JSON object, not true or false",
    "JSON object, not list": "JSON object, not a list",
}


def duration(text: str | None) -> Any:
    """`2 hours`, `15m`, `PT2H` or seconds, as the client takes it. The client refuses anything else."""
    if not (text := (text or "").strip()):
        return None
    if found := _WITH_UNIT.fullmatch(text.lower()):
        unit = found[2][0].upper()
        return f"P{'' if unit in 'DW' else 'T'}{found[1]}{unit}"
    return text.upper() if text.startswith("p") else typed_duration(text)


def time(text: str, now: datetime, zone: ZoneInfo) -> datetime:
    """A time in the console's zone, unless it has an offset; or a duration from now."""
    if (text := text.strip()).lower() == "now":
        return now
    try:
        if isinstance(span := duration(text), str) and span.startswith("P"):
            return arguments.shifted(now, arguments.span(span, "due_at"), "due_at", zone)
        return arguments.moment(text, "due_at", zone)
    except InvalidInput:
        example = f"{local_time(now, zone):%Y-%m-%d %H:%M}"
        raise InvalidInput(
            f"“{text[:40]}” is neither a time nor a duration. Write a time like {example}, or a duration like 2 hours."
        ) from None


def in_form_words(error: Exception) -> str:
    """The client's errors name its arguments and Python's types, which nobody has seen on the page."""
    message = str(error)
    for theirs, ours in _PHRASES.items():
        message = message.replace(theirs, ours)
    return re.sub(r"\A\w+(?=:| (must|has|is|lies|does) )", lambda name: _LABELS.get(name[0], name[0]), message)
