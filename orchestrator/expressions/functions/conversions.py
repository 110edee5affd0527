"""Functions that turn values into text, and text into numbers or JSON values."""

import json
from collections.abc import Iterator
from typing import Any

from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.notation import joined, write, write_scalar
from orchestrator.expressions.numbers import Number, read_number
from orchestrator.expressions.results import json_scalar
from orchestrator.expressions.scope import Run


@built_in("string(from: Any)")
def _string(run: Run, value: Any) -> str | None:
    return None if value is None else write(value, run)


@built_in("number(from: string, grouping separator?: string|null, decimal separator?: string|null)")
def _number(run: Run, text: str, grouping: str | None, point: str | None) -> Number | None:
    if grouping not in (None, " ", ",", ".") or point not in (None, ",", ".") or (grouping and grouping == point):
        return None
    run.build_text(len(text))
    text = text.replace(grouping, "") if grouping else text
    if point == "," and "." in text:
        return None
    return read_number(text.replace(point or ".", "."))


@built_in("from json(value: string)")
def _from_json(run: Run, text: str) -> Any:
    def number(digits: str) -> Number:
        run.spend(4)
        if (value := read_number(digits)) is None:
            raise ValueError
        return value

    run.spend(len(text) // 2)
    try:
        return json.loads(text, parse_int=number, parse_float=number, parse_constant=number)
    except (ValueError, RecursionError):
        return None


@built_in("to json(value: Any)")
def _to_json(run: Run, value: Any) -> str:
    return joined(_json_pieces(value, run, 0), run)


def _json_pieces(value: Any, run: Run, depth: int) -> Iterator[str]:
    if type(value) is list:
        depth = run.descend(depth, len(value) * (depth + 2))
        yield "["
        for index, item in enumerate(value):
            yield "," if index else ""
            yield from _json_pieces(item, run, depth)
        yield "]"
    elif type(value) is dict:
        depth = run.descend(depth, len(value) * (depth + 2))
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else ''}{json.dumps(key, ensure_ascii=False)}:"
            yield from _json_pieces(item, run, depth)
        yield "}"
    else:
        scalar = json_scalar(value)
        yield json.dumps(scalar, ensure_ascii=False) if type(scalar) is str else write_scalar(scalar)
