"""Logs as JSON Lines, with ids and without data."""

import json
import logging
from datetime import UTC, datetime
from traceback import format_tb, walk_tb
from uuid import UUID

__all__ = ["JsonFormatter", "log_as_json"]

_STANDARD = frozenset({*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"})
# A field whose name has one of these words may hold a user's data or a secret.
_PRIVATE = frozenset(
    {"args", "authorization", "body", "cookie", "data", "key", "kwargs", "password", "payload", "secret", "token"}
    | {"url", "variables"}
)


class JsonFormatter(logging.Formatter):
    """One JSON object a line: `time`, `level`, `logger`, `message`, and the scalars given in `extra`.

    An exception is shown as its type and stack. Its text is left out, because that often quotes the data at fault.
    """

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        for name, value in vars(record).items():
            shown = name not in _STANDARD and _PRIVATE.isdisjoint(name.lower().split("_"))
            if shown and isinstance(value, str | int | float | UUID):
                line.setdefault(name, value)
        if record.exc_info and (error := record.exc_info[1]):
            line["exception"] = type(error).__name__
            line["stack"] = [
                f"{frame.f_code.co_filename}:{number} in {frame.f_code.co_name}"
                for frame, number in walk_tb(error.__traceback__)
            ]
        return json.dumps(line, default=str)


def described(error: BaseException) -> str:
    """An exception's type and stack. Its text is left out, as in `JsonFormatter`."""
    return f"{type(error).__name__} was raised at:\n{''.join(format_tb(error.__traceback__))}"


def traceback_of(error: BaseException) -> str:
    """Python's usual traceback, with the exceptions that led to this one, and without the text of any."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and all(link is not each for each in chain):
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "\n\nThat led to:\n\n".join(
        f"Traceback (most recent call last):\n{''.join(format_tb(each.__traceback__))}{type(each).__name__}"
        for each in reversed(chain)
    )


def log_as_json(level: int = logging.INFO) -> None:
    """Write the log to standard error as JSON Lines, unless the program has set up logging already."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    if handler in logging.getLogger().handlers:
        logging.getLogger("orchestrator").setLevel(level)
