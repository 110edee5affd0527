"""The Java methods that JUEL can call on strings, numbers, lists, maps and dates.

A method is found by its name in the tables here, never on a Python object. None of them changes its value.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from orchestrator.expressions import arithmetic, numbers
from orchestrator.expressions.comparison import equal, order
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.juel_operators import as_number, as_text
from orchestrator.expressions.kinds import kind_of
from orchestrator.expressions.properties import property_of
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Date,
    DateTime,
    DaysDuration,
    MonthsDuration,
    OutOfRange,
    Time,
)
from orchestrator.expressions.temporal_text import read_date_time, write_iso

Methods = dict[str, Callable[..., Any]]  # Each gets the evaluation, the value and the arguments.

GETTER = re.compile(r"(?:get|is)([A-Z]\w*)")
_EPOCH = Date(1970, 1, 1).ordinal * DAY


def _whole(value: Any) -> int:
    if not -(2**63) < (number := as_number(value)) < 2**63:
        raise ExpressionError("a number is too large for a Java method")
    return int(number)


def _feel(name: str, evaluation: Evaluation, *arguments: Any) -> Any:
    if (result := BUILT_INS[name].call(evaluation, arguments)) is None:
        raise ExpressionError("a method's argument is not a regular expression, or not a replacement for its matches")
    return result


def _built(evaluation: Evaluation, text: str) -> str:
    evaluation.build_text(len(text))
    return text


def _substring(evaluation: Evaluation, text: str, start: Any, end: Any = None) -> str:
    first, last = _whole(start), len(text) if end is None else _whole(end)
    if not 0 <= first <= last <= len(text):
        raise ExpressionError("a position lies outside the string")
    return _built(evaluation, text[first:last])


def _replace(evaluation: Evaluation, text: str, old: Any, new: Any) -> str:
    old, new = as_text(old, evaluation), as_text(new, evaluation)
    evaluation.build_text(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _split(evaluation: Evaluation, text: str, pattern: Any) -> list[str]:
    parts: list[str] = list(_feel("split", evaluation, text, pattern))
    while text and parts and not parts[-1]:  # As Java does.
        parts.pop()
    return parts


def _with_text(rule: Callable[[str, str], Any]) -> Callable[..., Any]:
    return lambda evaluation, text, other: rule(text, as_text(other, evaluation))


def _index_of(evaluation: Evaluation, items: list[Any], wanted: Any) -> int:
    evaluation.spend(len(items))
    return next((index for index, item in enumerate(items) if equal(item, wanted, evaluation) is True), -1)


def _item(evaluation: Evaluation, items: list[Any], position: Any) -> Any:
    if not 0 <= (index := _whole(position)) < len(items):
        raise ExpressionError("a position lies outside the list")
    return items[index]


def _sub_list(evaluation: Evaluation, items: list[Any], start: Any, end: Any) -> list[Any]:
    if not 0 <= (first := _whole(start)) <= (last := _whole(end)) <= len(items):
        raise ExpressionError("a position lies outside the list")
    return _listed(evaluation, items[first:last])


def _contains_all(evaluation: Evaluation, items: list[Any], wanted: Any) -> bool:
    if type(wanted) is not list:
        raise ExpressionError(f"containsAll() needs a list, not a {kind_of(wanted)}")
    return all(_index_of(evaluation, items, each) >= 0 for each in wanted)


def _find(evaluation: Evaluation, text: str, wanted: Any, start: Any = 0) -> int:
    return text.find(as_text(wanted, evaluation), min(max(_whole(start), 0), len(text)))


def _to_string(evaluation: Evaluation, value: Any) -> str:
    """A date is written as a variable would hold it."""
    return write_iso(value) if isinstance(value, DateTime) else as_text(value, evaluation)


def _listed(evaluation: Evaluation, items: Any) -> list[Any]:
    evaluation.copy_items(len(items))
    return list(items)


def _compare(evaluation: Evaluation, value: Any, other: Any) -> int:
    if (difference := order(value, other, evaluation)) is None:
        raise ExpressionError(f"JUEL cannot put a {kind_of(value)} and a {kind_of(other)} in order")
    return difference


def _moment(evaluation: Evaluation, value: Any) -> DateTime:
    """Variables hold dates as ISO 8601 text. One without an offset is in the engine's time zone."""
    moment = read_date_time(str(value)) if isinstance(value, str | Date) else value
    if not isinstance(moment, DateTime):
        raise ExpressionError(f"this {kind_of(value)} is not a date")
    if moment.time.offset is None:
        return DateTime.of(moment.date, Time(moment.time.nanoseconds, None, evaluation.environment.zone.key))
    return moment


def _plus(unit: str, sign: int, evaluation: Evaluation, moment: DateTime, amount: Any) -> Any:
    """Days and longer units keep the time of day, also across a change of the clocks."""
    count = sign * _whole(amount)
    if days := {"Weeks": 7, "Days": 1}.get(unit):
        return DateTime.of(Date.from_ordinal(moment.date.ordinal + days * count), moment.time_of_day)
    months = {"Years": 12, "Months": 1}.get(unit)
    duration = MonthsDuration(months * count) if months else DaysDuration(_ELAPSED[unit] * count)
    if (shifted := arithmetic.add(moment, duration, evaluation)) is None:
        raise OutOfRange
    return shifted


def _at_time(evaluation: Evaluation, moment: DateTime, hour: Any, minute: Any, second: Any, millis: Any) -> DateTime:
    parts = [_whole(each) for each in (hour, minute, second, millis)]
    if not all(0 <= part < limit for part, limit in zip(parts, (24, 60, 60, 1000), strict=True)):
        raise OutOfRange
    clock, since = moment.time_of_day, sum(map(int.__mul__, parts, _ELAPSED.values()))
    return DateTime.of(moment.date, Time(since, clock.offset, clock.zone))


def _is_on_side(side: int, evaluation: Evaluation, moment: DateTime, other: Any) -> bool:
    return (moment.instant - _moment(evaluation, other).instant) * side > 0


def _date_part(name: str, evaluation: Evaluation, moment: DateTime) -> Any:
    return property_of(moment, name, evaluation)


_ELAPSED = {"Hours": HOUR, "Minutes": MINUTE, "Seconds": SECOND, "Millis": SECOND // 1000}
_DATE_PARTS = {
    "getYear": "year",
    "getMonthOfYear": "month",
    "getDayOfMonth": "day",
    "getDayOfWeek": "weekday",
    "getHourOfDay": "hour",
    "getMinuteOfHour": "minute",
}
_OF_DATES: Methods = {
    **{
        f"{verb}{unit}": partial(_plus, unit, sign)
        for verb, sign in (("plus", 1), ("minus", -1))
        for unit in ("Years", "Months", "Weeks", "Days", *_ELAPSED)
    },
    **{method: partial(_date_part, name) for method, name in _DATE_PARTS.items()},
    **dict.fromkeys(("isBefore", "before"), partial(_is_on_side, -1)),
    **dict.fromkeys(("isAfter", "after"), partial(_is_on_side, 1)),
    **dict.fromkeys(("getMillis", "getTime"), lambda _, moment: (moment.instant - _EPOCH) // _ELAPSED["Millis"]),
    **dict.fromkeys(("toDate", "toInstant"), lambda _, moment: moment),
    "toLocalDate": lambda _, moment: moment.date,
    "withTime": _at_time,
    "withTimeAtStartOfDay": lambda evaluation, moment: _at_time(evaluation, moment, 0, 0, 0, 0),
}
_OF_SIZED: Methods = {"size": lambda _, items: len(items), "isEmpty": lambda _, items: not items}
_OF_NUMBERS: Methods = {
    **dict.fromkeys(("intValue", "longValue"), lambda _, number: _whole(number)),
    **dict.fromkeys(("doubleValue", "floatValue"), lambda _, number: number),
}
_OF_ALL: Methods = {
    "equals": lambda evaluation, value, other: equal(value, other, evaluation) is True,
    "compareTo": _compare,
    "toString": _to_string,
}
_OF_STRINGS: Methods = {
    "length": lambda _, text: len(text),
    "isEmpty": lambda _, text: not text,
    "isBlank": lambda _, text: not text.strip(),
    "contains": _with_text(str.__contains__),
    "startsWith": _with_text(str.startswith),
    "endsWith": _with_text(str.endswith),
    "indexOf": _find,
    "lastIndexOf": _with_text(str.rfind),
    "equalsIgnoreCase": lambda _, text, other: isinstance(other, str) and text.lower() == other.lower(),
    "toUpperCase": lambda evaluation, text: _built(evaluation, text.upper()),
    "toLowerCase": lambda evaluation, text: _built(evaluation, text.lower()),
    **dict.fromkeys(("trim", "strip"), lambda evaluation, text: _built(evaluation, text.strip())),
    "concat": lambda evaluation, text, other: arithmetic.add(text, as_text(other, evaluation), evaluation),
    "charAt": lambda evaluation, text, at: _substring(evaluation, text, at, _whole(at) + 1),
    "substring": _substring,
    "replace": _replace,
    "replaceAll": lambda evaluation, text, pattern, new: _feel("replace", evaluation, text, pattern, new),
    "matches": lambda evaluation, text, pattern: _feel("matches", evaluation, text, f"^({pattern})$"),
    "split": _split,
}
_OF_LISTS: Methods = {
    **_OF_SIZED,
    "get": _item,
    "subList": _sub_list,
    "containsAll": _contains_all,
    "indexOf": _index_of,
    "contains": lambda evaluation, items, wanted: _index_of(evaluation, items, wanted) >= 0,
}
_OF_MAPS: Methods = {
    **_OF_SIZED,
    "get": lambda evaluation, entries, key: entries.get(as_text(key, evaluation)),
    "getOrDefault": lambda evaluation, entries, key, default: entries.get(as_text(key, evaluation), default),
    "containsKey": lambda evaluation, entries, key: as_text(key, evaluation) in entries,
    "containsValue": lambda evaluation, entries, value: _index_of(evaluation, [*entries.values()], value) >= 0,
    "keySet": _listed,
    "entrySet": lambda evaluation, entries: _listed(evaluation, [{"key": k, "value": v} for k, v in entries.items()]),
    "values": lambda evaluation, entries: _listed(evaluation, entries.values()),
}
_BY_TYPE: dict[type, Methods] = {str: _OF_STRINGS, list: _OF_LISTS, dict: _OF_MAPS}
METHODS = frozenset().union(_OF_ALL, _OF_DATES, _OF_NUMBERS, *_BY_TYPE.values())


def call_method(name: str, value: Any, arguments: Sequence[Any], evaluation: Evaluation) -> Any:
    """As in JUEL, a method of null gives null. A getter reads a map's entry, which stands for a Java object's field."""
    if value is None:
        return None
    own = _OF_NUMBERS if numbers.is_number(value) else _BY_TYPE.get(type(value), {})
    method = own.get(name) or _OF_ALL.get(name)
    if method is None and type(value) is dict and not arguments and (getter := GETTER.fullmatch(name)):
        return value.get(getter[1][0].lower() + getter[1][1:])
    if method is None and name in _OF_DATES:
        method, value = _OF_DATES[name], _moment(evaluation, value)
    if method is None:
        raise ExpressionError(f"in JUEL a {kind_of(value)} has no method {name}()")
    try:
        inspect.signature(method).bind(evaluation, value, *arguments)
    except TypeError:
        raise ExpressionError(f"{name}() cannot be called with {len(arguments)} arguments here") from None
    evaluation.read_text(len(value) if type(value) is str else 0)
    try:
        return method(evaluation, value, *arguments)
    except OutOfRange:
        raise ExpressionError(f"{name}() gives a date or time that does not exist") from None
