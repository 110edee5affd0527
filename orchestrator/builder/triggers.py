"""The messages and timers that several of the builder's calls take, each timer with its label."""

from datetime import date, datetime

from orchestrator.builder import arguments
from orchestrator.builder.arguments import Span, feel, text
from orchestrator.builder.labels import plain
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import Message, Timer

When = datetime | date | str


def message(name: str, key: str | None = None, payload_key: str | None = None) -> Message:
    if key is None and payload_key is not None:
        caller().refuse('payload_key needs a key to be compared with, as in key="item.sku", payload_key="sku".')
    own = None if key is None else feel(key, "key")
    return Message(text(name, "The message"), own, None if payload_key is None else feel(payload_key, "payload_key"))


def once(when: When | None, cron: str | None) -> tuple[Timer, str]:
    """At a date, or at the next time that a cron expression matches."""
    if (when is None) == (cron is None):
        caller().refuse('Give either a date or cron, as in "2031-07-01T09:00" or cron="0 9 * * MON".')
    timer = Timer("timeCycle", text(cron, "cron")) if when is None else Timer("timeDate", _date(when))
    return timer, timer.text.removeprefix("=")


def repeating(interval: Span | None, times: int | None, cron: str | None) -> tuple[Timer, str]:
    if (interval is None) == (cron is None):
        caller().refuse('Give either an interval or cron, as in "P1D" or cron="0 9 * * MON".')
    if interval is None:
        if times is not None:
            caller().refuse("times counts intervals, and cannot limit cron. Remove it, or give an interval.")
        timer, label = once(None, cron)
        return timer, f"At {label}"
    span, repeats = arguments.duration(interval), f"R{arguments.count(times, 'times') or ''}/"
    cycle = f'="{repeats}" + string({span[1:]})' if span.startswith("=") else repeats + span
    return Timer("timeCycle", cycle), f"Every {plain(span).removeprefix('1 ')}"


def _date(when: When) -> str:
    if isinstance(when, date):
        return when.isoformat()
    if not isinstance(when, str):
        caller().refuse(f'A date is a datetime, a date, ISO 8601 text or "=expression", not {type(when).__name__}.')
    if (written := text(when, "The date"))[0].isalpha():
        caller().refuse(f'"{written}" is not an ISO 8601 date. To read it from a variable, write "={written}".')
    return written
