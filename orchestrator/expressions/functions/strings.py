"""Functions on strings. Lengths and positions count code points."""

import base64
import uuid
from typing import Any

from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.iteration import index_of_position
from orchestrator.expressions.numbers import Number, truncated
from orchestrator.expressions.scope import Evaluation


def _built(evaluation: Evaluation, text: str) -> str:
    evaluation.build_text(len(text))
    return text


@built_in("substring(string: string, start position: number, length?: number|null)")
def _substring(evaluation: Evaluation, text: str, position: Number, length: Number | None) -> str | None:
    start = index_of_position(position, len(text))
    if not truncated(position) or (length is not None and length < 0):
        return None
    if start is None:
        return "" if position > 0 else None
    return _built(evaluation, text[start : None if length is None else start + truncated(length)])


@built_in("string length(string: string)")
def _string_length(evaluation: Evaluation, text: str) -> int:
    return len(text)


@built_in("upper case(string: string)")
def _upper_case(evaluation: Evaluation, text: str) -> str:
    return _built(evaluation, text.upper())


@built_in("lower case(string: string)")
def _lower_case(evaluation: Evaluation, text: str) -> str:
    return _built(evaluation, text.lower())


@built_in("substring before(string: string, match: string)")
def _substring_before(evaluation: Evaluation, text: str, match: str) -> str:
    evaluation.read_text(len(text))
    return _built(evaluation, text[: max(text.find(match), 0)])


@built_in("substring after(string: string, match: string)")
def _substring_after(evaluation: Evaluation, text: str, match: str) -> str:
    evaluation.read_text(len(text))
    index = text.find(match)
    return "" if index < 0 else _built(evaluation, text[index + len(match) :])


@built_in("contains(string: string, match: string)")
def _contains(evaluation: Evaluation, text: str, match: str) -> bool:
    evaluation.read_text(len(text))
    return match in text


@built_in("starts with(string: string, match: string)")
def _starts_with(evaluation: Evaluation, text: str, match: str) -> bool:
    evaluation.read_text(len(match))
    return text.startswith(match)


@built_in("ends with(string: string, match: string)")
def _ends_with(evaluation: Evaluation, text: str, match: str) -> bool:
    evaluation.read_text(len(match))
    return text.endswith(match)


@built_in(
    "string join(list: list, delimiter?: string|null)",
    "string join(list: list, delimiter: string|null, prefix: string, suffix: string)",
)
def _string_join(
    evaluation: Evaluation, items: list[Any], delimiter: str | None, prefix: str = "", suffix: str = ""
) -> str | None:
    evaluation.spend(len(items))
    parts, delimiter = [item for item in items if item is not None], delimiter or ""
    if any(type(part) is not str for part in parts):
        return None
    evaluation.build_text(sum(map(len, parts)) + len(delimiter) * max(len(parts) - 1, 0) + len(prefix) + len(suffix))
    return prefix + delimiter.join(parts) + suffix


@built_in("trim(string: string)")
def _trim(evaluation: Evaluation, text: str) -> str:
    evaluation.build_text(len(text))
    return text.strip()


@built_in("is blank(string: string)")
def _is_blank(evaluation: Evaluation, text: str) -> bool:
    evaluation.read_text(len(text))
    return not text or text.isspace()


@built_in("uuid()")
def _uuid(evaluation: Evaluation) -> str:
    evaluation.spend(5)
    return str(uuid.uuid4())


@built_in("to base64(value: string)")
def _to_base64(evaluation: Evaluation, text: str) -> str:
    return _built(evaluation, base64.b64encode(text.encode(errors="replace")).decode())


@built_in("from base64(value: string)")
def _from_base64(evaluation: Evaluation, text: str) -> str | None:
    evaluation.build_text(len(text))
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return None
