"""JSON with exact numbers: checking what comes in, encoding what is stored, converting what goes out.

Inside the product a whole number is an `int` and every other number a `Decimal`. A float exists only at the edges.
A `datetime`, `date`, `UUID` or lazy string that comes in becomes text, and a Pydantic model or dataclass an object.
"""

import dataclasses
import sys
from collections.abc import Mapping, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import partial
from json import detect_encoding
from typing import Any
from uuid import UUID

import msgspec
import simplejson

from orchestrator.errors import InvalidInput
from orchestrator.settings import Limits

Document = dict[str, Any]

# Python refuses to convert longer integers to and from text, and 1e999999999 would fill the memory.
MAX_DIGITS = 4000
_TOO_LARGE = 10**MAX_DIGITS
_PLAIN = {str, int, float, bool, dict, list, type(None)}

# msgspec is ten times faster. simplejson also takes half a surrogate pair, and says where bad JSON goes wrong.
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str.__str__).encode  # The hook is for subclasses.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode_any = simplejson.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode_any = simplejson.JSONDecoder(parse_float=Decimal).decode


def encode(value: Any) -> str:
    """JSON text that every database can store: NUL and half a surrogate pair are escaped."""
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        return _encode_any(value)


def decode(text: str) -> Any:
    """The value of text that `encode` wrote."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        return _decode_any(text)


def parse(text: str | bytes, what: str, limits: Limits) -> Any:
    """The value of JSON text from outside, in any Unicode encoding. It has yet to be `checked`."""
    # Layout and escapes can make the text several times longer than the value that the limit is about.
    if len(text) > 8 * limits.max_payload_bytes:
        raise _too_large(what, limits)
    try:
        if isinstance(text, bytes):
            text = text.decode(detect_encoding(text))
        return _decode_any(text.removeprefix("\ufeff"))
    except RecursionError:
        raise _too_deep(what, limits) from None
    except simplejson.JSONDecodeError as error:
        cause = error.msg.partition(" %r")[0]
        raise InvalidInput(f"{what} is not JSON: {cause} at line {error.lineno}, column {error.colno}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{what} is not JSON: it is not Unicode text. Save it as UTF-8.") from None
    except (ValueError, ArithmeticError):
        raise InvalidInput(f"{what} has a number of more than {MAX_DIGITS:,} digits.") from None


def checked(value: object, what: str, limits: Limits) -> Document:
    """A private copy of a JSON object, with exact numbers. None is the empty object."""
    if value is None:
        return {}
    value = unpacked(value)
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be a JSON object, not {type(value).__name__}.")
    try:
        document: Document = _Copier(what, limits).copy(value, ())
    except RecursionError:
        raise _too_deep(what, limits) from None
    if len(encode(document).encode()) > limits.max_payload_bytes:
        raise _too_large(what, limits)
    return document


def exported(value: Any, decimals: bool) -> Any:
    """A private copy of a stored value as users get it: fractions are floats unless they ask for decimals."""
    if isinstance(value, dict):
        return {name: exported(item, decimals) for name, item in value.items()}
    if isinstance(value, list):
        return [exported(item, decimals) for item in value]
    return float(value) if isinstance(value, Decimal) and not decimals else value


def unpacked(value: Any) -> Any:
    """The fields of a Pydantic model or a dataclass. Any other value stays as it is."""
    if hasattr(type(value), "__pydantic_serializer__"):
        dump = partial(type(value).__pydantic_serializer__.to_python, value, by_alias=True, warnings=False)
        return with_decimals(dump(mode="json"), dump(mode="python"))
    if dataclasses.is_dataclass(type(value)):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return value


def with_decimals(dumped: Any, exact: Any) -> Any:
    """Pydantic's JSON form of a value has a `Decimal` as text. This takes those numbers from its Python form."""
    if isinstance(dumped, dict) and isinstance(exact, dict) and len(dumped) == len(exact):
        return {name: with_decimals(dumped[name], each) for name, each in zip(dumped, exact.values(), strict=True)}
    if isinstance(dumped, list) and isinstance(exact, list | tuple | Set) and len(dumped) == len(exact):
        return list(map(with_decimals, dumped, exact))
    return exact if isinstance(exact, Decimal) and dumped == str(exact) else dumped


def is_lazy(value: object) -> bool:
    """True for Django's lazy strings, such as those of `gettext_lazy`."""
    functional = sys.modules.get("django.utils.functional")
    return functional is not None and isinstance(value, functional.Promise)


def _as_text(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, UUID) or is_lazy(value) else value


class _Copier:
    def __init__(self, what: str, limits: Limits) -> None:
        self.what = what
        self.limits = limits
        self.room = limits.max_payload_bytes  # Spent while copying, since shared references can hide a huge value.

    def copy(self, value: object, path: tuple[str | int, ...]) -> Any:
        value = _as_text(value)
        self.room -= len(value) + 1 if isinstance(value, str) else 1
        if self.room < 0:
            raise _too_large(self.what, self.limits)
        if value is None or isinstance(value, str | bool):
            return value
        if isinstance(value, int | float | Decimal):
            return self.number(value, path)
        if len(path) >= self.limits.max_nesting:
            raise _too_deep(self.what, self.limits)
        if isinstance(value, list | tuple):
            self.room -= len(value)  # Its commas, so that a list that is far too long is refused unread.
            return [self.copy(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, Mapping):
            if (fields := unpacked(value)) is not value:
                return self.copy(fields, path)
            raise self.refusal(path, f"a {type(value).__name__}, which JSON cannot hold. Convert it first")
        named = {_as_text(name): item for name, item in value.items()}
        if not all(isinstance(name, str) for name in named):
            raise self.refusal(path, "a name that is not text")
        if len(named) < len(value):
            raise self.refusal(path, "two names that are the same as text")
        self.room -= sum(map(len, named))
        return {name: self.copy(item, (*path, name)) for name, item in named.items()}

    def number(self, value: float | Decimal, path: tuple[str | int, ...]) -> int | Decimal:
        if isinstance(value, int):
            if abs(value) < _TOO_LARGE:
                return int(value)
        else:
            number = Decimal(float.__repr__(value)) if isinstance(value, float) else value
            if not number.is_finite():
                raise self.refusal(path, "NaN or Infinity, which JSON cannot hold")
            if abs(number.adjusted()) < MAX_DIGITS:
                return int(number) if number == number.to_integral_value() else number
        raise self.refusal(path, f"a number of more than {MAX_DIGITS:,} digits")

    def refusal(self, path: tuple[str | int, ...], cause: str) -> InvalidInput:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:40]}" for step in path).lstrip(".")
        return InvalidInput(f"{self.what} has{f', at {place},' if place else ''} {cause}.")


def _too_large(what: str, limits: Limits) -> InvalidInput:
    return InvalidInput(f"{what} has more bytes than {limits.describe('max_payload_bytes')}.")


def _too_deep(what: str, limits: Limits) -> InvalidInput:
    return InvalidInput(f"{what} is nested deeper than {limits.describe('max_nesting')}.")
