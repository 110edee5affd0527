"""Writes values as FEEL would: for `string()`, templates and the text of constant expressions."""

from collections.abc import Iterator
from typing import Any

from orchestrator.expressions.kinds import Closure, Range
from orchestrator.expressions.numbers import is_number, write_number
from orchestrator.expressions.scope import Evaluation

_ESCAPES = str.maketrans({'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def write_scalar(value: Any) -> str:
    if value is None or type(value) is bool:
        return "null" if value is None else str(value).lower()
    return write_number(value) if is_number(value) else str(value)


def write(value: Any, evaluation: Evaluation) -> str:
    return value if type(value) is str else joined(_pieces(value, evaluation, 0), evaluation)


def joined(pieces: Iterator[str], evaluation: Evaluation) -> str:
    """Stops as soon as the text is too long, because a small value with shared parts can have an enormous one."""
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece)
        if length > evaluation.environment.limits.max_payload_bytes:
            break
    evaluation.build_text(length)
    return "".join(kept)


def _pieces(value: Any, evaluation: Evaluation, depth: int) -> Iterator[str]:
    if type(value) is list or type(value) is dict:
        depth = evaluation.descend(depth, len(value) * (depth + 1))
        is_list = type(value) is list
        yield "[" if is_list else "{"
        for index, item in enumerate(value):
            yield ", " if index else ""
            if not is_list:
                yield f"{item if item.isidentifier() else quoted(item)}: "
            yield from _pieces(item if is_list else value[item], evaluation, depth)
        yield "]" if is_list else "}"
    elif type(value) is Range and value.operator:
        yield f"{value.operator} "
        yield from _pieces(value.endpoint, evaluation, evaluation.descend(depth, 1))
    elif type(value) is Range:
        yield "[" if value.start_included else "("
        yield from _pieces(value.start, evaluation, evaluation.descend(depth, 1))
        yield ".."
        yield from _pieces(value.end, evaluation, evaluation.descend(depth, 1))
        yield "]" if value.end_included else ")"
    elif type(value) is Closure:
        yield f"function({', '.join(value.parameters)})"
    else:
        yield quoted(value) if type(value) is str else write_scalar(value)
