"""Functions that turn values into text, and text into numbers or JSON values."""

import json
from collections.abc import Iterator
from typing import Any

from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.notation import joined, write, write_scalar
from orchestrator.expressions.numbers import Number, read_number
from orchestrator.expressions.results import json_scalar
from orchestrator.expressions.scope import Evaluation


@built_in("string(from: Any)")
def _string(evaluation: Evaluation, value: Any) -> str | None:
    return None if value is None else write(value, evaluation)


@built_in("number(from: string, grouping separator?: string|null, decimal separator?: string|null)")
def _number(evaluation: Evaluation, text: str, grouping: str | None, point: str | None) -> Number | None:
    if grouping not in (None, " ", ",", ".") or point not in (None, ",", ".") or (grouping and grouping == point):
        return None
    evaluation.build_text(len(text))
    text = text.replace(grouping, "") if grouping else text
    if point == "," and "." in text:
        return None
    return read_number(text.replace(point or ".", "."))


@built_in("from json(value: string)")
def _from_json(evaluation: Evaluation, text: str) -> Any:
    def number(digits: str) -> Number:
        evaluation.spend(4)
        if (value := read_number(digits)) is None:
            raise ValueError
        return value

    evaluation.spend(len(text) // 2)
    try:
        return json.loads(text, parse_int=number, parse_float=number, parse_constant=number)
    except (ValueError, RecursionError):
        return None


@built_in("to json(value: Any)")
def _to_json(evaluation: Evaluation, value: Any) -> str:
    return joined(_json_pieces(value, evaluation, 0), evaluation)


def _json_pieces(value: Any, evaluation: Evaluation, depth: int) -> Iterator[str]:
    if type(value) is list:
        depth = evaluation.descend(depth, len(value) * (depth + 2))
        yield "["
        for index, item in enumerate(value):
            yield "," if index else ""
            yield from _json_pieces(item, evaluation, depth)
        yield "]"
    elif type(value) is dict:
        depth = evaluation.descend(depth, len(value) * (depth + 2))
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else ''}{json.dumps(key, ensure_ascii=False)}:"
            yield from _json_pieces(item, evaluation, depth)
        yield "}"
    else:
        scalar = json_scalar(value)
        yield json.dumps(scalar, ensure_ascii=False) if type(scalar) is str else write_scalar(scalar)
