"""A signature's options: which are kept, which make no difference here, and which are refused."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NoReturn
from uuid import UUID

from orchestrator import arguments
from orchestrator.canvas.encoding import stored
from orchestrator.errors import InvalidInput
from orchestrator.settings import Settings

Options = Mapping[str, Any]

CALLBACKS = ("link", "link_error")
DELAYS = ("countdown", "eta")
_NAMES = ("queue", "exchange", "exchange_type", "routing_key")
_TIME_LIMITS = ("time_limit", "soft_time_limit")
_KEPT = {*CALLBACKS, *DELAYS, *_NAMES, *_TIME_LIMITS, "priority", "expires", "headers", "stamped_headers"}
# These concern a message or a result backend, or Celery has added them for its own bookkeeping.
_WITHOUT_EFFECT = {
    *("ignore_result", "retry", "retry_policy", "compression", "delivery_mode", "add_to_parent", "argsrepr"),
    *("kwargsrepr", "reply_to", "root_id", "parent_id", "group_id", "group_index", "chord", "immutable", "use_link"),
}
_ADVICE = {
    "task_id": "A task's id is its job's idempotency key. To name the run, pass instance_id.",
    "serializer": "Arguments and results are stored as JSON.",
}


def own_options(signature: Any) -> Options:
    """Those that have an effect. Raises `InvalidInput` for one that cannot be kept."""
    given = signature["options"]
    if not given:
        return {}
    stamps = given.get("stamped_headers") or ()
    kept = {}
    for name, value in given.items():
        if value is None:
            continue
        if name in _KEPT or name in stamps:
            kept[name] = value
        elif not (name in _WITHOUT_EFFECT or (name, value) == ("serializer", "json") or _is_frozen_id(signature, name)):
            advice = _ADVICE.get(name, "Remove it.")
            raise InvalidInput(
                f'The option "{name}" of {signature["task"]} cannot be kept in a durable canvas. {advice}'
            )
    return kept


def _is_frozen_id(signature: Any, name: str) -> bool:
    """Sending a canvas leaves ids in it: beside `reply_to` in a task, and alone in a chain, group or chord."""
    if name == "task_id" and signature["subtask_type"] in ("chain", "group", "chord"):
        with suppress(ValueError):
            return bool(UUID(str(signature["options"][name])))
    return name == "task_id" and "reply_to" in signature["options"]


def merged(own: Options, inherited: Options) -> Options:
    """As in Celery, the options of what encloses a signature replace its own. Callbacks add up."""
    if not own or not inherited:
        return own or inherited
    both = {name: unique([*listed(own, name), *listed(inherited, name)]) for name in CALLBACKS}
    return {**own, **inherited} | {name: callbacks for name, callbacks in both.items() if callbacks}


def listed(options: Options, name: str) -> list[Any]:
    value = options.get(name, ())
    return list(value) if isinstance(value, list | tuple) else [value]


def unique(signatures: list[Any]) -> list[Any]:
    found: list[Any] = []
    for each in signatures:
        if each not in found:
            found.append(each)
    return found


def without(options: Options, *names: str) -> Options:
    return {name: value for name, value in options.items() if name not in names}


def only(options: Options, *names: str) -> Options:
    return {name: value for name, value in options.items() if name in names}


def duration_text(value: object, what: str, settings: Settings) -> str:
    """As ISO 8601, for a timer."""
    span = arguments.span(value, what)
    arguments.shifted(datetime.now(UTC), span, what, settings.zone)
    return f"PT{Decimal(span // timedelta.resolution).scaleb(-6):f}S" if isinstance(span, timedelta) else str(value)


def date_text(value: object, what: str, settings: Settings) -> str:
    """Celery's workers take a time without a zone as UTC."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if not isinstance(value, datetime):
        raise InvalidInput(f"{what} must be a datetime, not {type(value).__name__}.")
    aware = value.replace(tzinfo=UTC) if value.utcoffset() is None else value
    return arguments.moment(aware, what, settings.zone).astimezone(UTC).isoformat()


def seconds(value: object, what: str) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or not math.isfinite(value):
        raise InvalidInput(f"{what} must be a number of seconds, not {str(value)[:40]!r}.")
    return float(value)


def call_options(options: Options, task: str, settings: Settings) -> dict[str, Any]:
    """What a call's variable holds beside the arguments."""

    def what(name: str) -> str:
        return f'The option "{name}" of {task}'

    def refuse(name: str, wanted: str) -> NoReturn:
        raise InvalidInput(f"{what(name)} must be {wanted}.")

    route: dict[str, Any] = {}
    for name, value in only(options, *_NAMES).items():
        if value != "":  # Kombu's Queue and Exchange stand for their names.
            route[name] = arguments.text(getattr(value, "name", value), what(name), settings.limits)
    if "priority" in options:
        route["priority"] = priority = options["priority"]
        if type(priority) is not int or not 0 <= priority <= 255:
            refuse("priority", "a whole number from 0 to 255")
    for name, value in only(options, *_TIME_LIMITS).items():
        route[name] = seconds(value, what(name))
        if route[name] < 0:
            refuse(name, "0 or more")

    call: dict[str, Any] = {"route": route} if route else {}
    if isinstance(expires := options.get("expires"), datetime | str):
        call["expires"] = date_text(expires, what("expires"), settings)
    elif expires is not None:  # Celery counts from before the countdown, and a job opens after it.
        call["expires"] = seconds(expires, what("expires")) - seconds(options.get("countdown", 0), what("countdown"))
    if not isinstance(options.get("headers", {}), Mapping):
        refuse("headers", "a dict")
    if headers := options.get("headers"):
        call["headers"] = stored(headers, what("headers"))
    if stamps := only(options, *options.get("stamped_headers", ())):
        call["stamps"] = stored(stamps, f"A stamp of {task}")
    return call
