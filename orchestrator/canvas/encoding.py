"""Arguments and results as variables. A task gets what it would get after a trip through kombu's JSON.

Kombu writes a type that JSON lacks as `{"__type__": "datetime", "__value__": ...}`. Variables cannot tell 1.0 from 1,
and have no NaN, so such floats get a marker of the same form.
"""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from kombu.utils import json as kombu_json

from orchestrator.errors import InvalidInput

_MARKER = {"__type__", "__value__"}


def _marked_float(text: str) -> dict[str, str]:
    return {"__type__": "float", "__value__": text}


def _float(text: str) -> object:
    return _marked_float(text) if float(text).is_integer() else Decimal(text)


_parse = json.JSONDecoder(parse_float=_float, parse_constant=_marked_float).decode


def stored(value: object, what: str) -> Any:
    try:
        return _parse(kombu_json.dumps(value))
    except RecursionError:
        raise InvalidInput(f"{what} is nested too deeply, or contains itself.") from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{what} cannot be stored as kombu's JSON: {error}.") from None


def restored(value: Any) -> Any:
    if isinstance(value, list):
        return [restored(each) for each in value]
    if not isinstance(value, dict):
        return float(value) if isinstance(value, Decimal) else value
    fields = {name: restored(each) for name, each in value.items()}
    if fields.keys() == _MARKER:
        with suppress(Exception):  # A payload may only look like a marker. Decoders can raise anything.
            return float(fields["__value__"]) if fields["__type__"] == "float" else kombu_json.object_hook(fields)
    return fields


def as_json(value: Any) -> Any:
    """For the command line and HTTP: kombu's JSON, in which 1.0 needs no marker."""
    if isinstance(value, list):
        return [as_json(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == _MARKER and isinstance(number := restored(value), float) and number.is_integer():
        return Decimal(repr(number))
    return {name: as_json(each) for name, each in value.items()}
