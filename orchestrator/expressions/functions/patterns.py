"""Functions on regular expressions. Their steps cannot be counted, so they pay for the time that they take."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time
from typing import TYPE_CHECKING

from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.notation import joined
from orchestrator.expressions.pattern_syntax import compile_pattern
from orchestrator.expressions.scope import Evaluation

if TYPE_CHECKING:
    from regex import Match, Pattern

_SECONDS_PER_STEP = 4e-7
_REPLACEMENT_PART = re.compile(r"\\(.)|\$([0-9]+)|([^\\$]+)|.", re.DOTALL)


@contextmanager
def _timed(evaluation: Evaluation) -> Iterator[float]:
    """Gives the seconds that are left, and charges those that were used."""
    started = thread_time()
    try:
        yield (evaluation.steps_left + 1) * _SECONDS_PER_STEP
    except (TimeoutError, MemoryError):
        evaluation.spend(evaluation.steps_left + 1)
    evaluation.spend(int((thread_time() - started) / _SECONDS_PER_STEP))


def _all_matches(evaluation: Evaluation, pattern: "Pattern[str]", text: str, timeout: float) -> Iterator["Match[str]"]:
    for match in pattern.finditer(text, timeout=timeout):
        evaluation.spend(1)
        yield match


@built_in("matches(input: string, pattern: string, flags?: string|null)")
def _matches(evaluation: Evaluation, text: str, source: str, flags: str | None) -> bool | None:
    with _timed(evaluation) as timeout:
        pattern = compile_pattern(source, flags or "")
        return None if pattern is None else pattern.search(text, timeout=timeout) is not None


@built_in("replace(input: string, pattern: string, replacement: string, flags?: string|null)")
def _replace(evaluation: Evaluation, text: str, source: str, replacement: str, flags: str | None) -> str | None:
    def pieces(matches: Iterator["Match[str]"], parts: list[str | int]) -> Iterator[str]:
        position = 0
        for match in matches:
            evaluation.spend(len(parts))
            yield text[position : match.start()]
            yield from (part if isinstance(part, str) else match[part] or "" for part in parts)
            position = match.end()
        yield text[position:]

    with _timed(evaluation) as timeout:
        if (pattern := compile_pattern(source, flags or "")) is None:
            return None
        parts = _replacement_parts(replacement, pattern.groups, literal="q" in (flags or ""))
        return (
            None
            if parts is None
            else joined(pieces(_all_matches(evaluation, pattern, text, timeout), parts), evaluation)
        )


def _replacement_parts(replacement: str, groups: int, literal: bool) -> list[str | int] | None:
    """Text and group numbers. With one group, `$12` is that group and a 2."""
    if literal:
        return [replacement]
    parts: list[str | int] = []
    for escaped, digits, plain in _REPLACEMENT_PART.findall(replacement):
        if digits:
            length = 2 if int(digits[:2]) <= groups else 1
            parts += [int(digits[:length]) if int(digits[:length]) <= groups else "", digits[length:]]
        elif escaped or plain:
            parts.append(escaped or plain)
        else:
            return None
    return parts


@built_in("split(string: string, delimiter: string)")
def _split(evaluation: Evaluation, text: str, source: str) -> list[str] | None:
    with _timed(evaluation) as timeout:
        if (pattern := compile_pattern(source, "")) is None:
            return None
        evaluation.build_text(len(text))
        parts, position = [], 0
        for match in _all_matches(evaluation, pattern, text, timeout):
            if match.end() > 0 and match.start() < len(text):
                parts.append(text[position : match.start()])
                position = match.end()
        return [*parts, text[position:]]


@built_in("extract(string: string, pattern: string)")
def _extract(evaluation: Evaluation, text: str, source: str) -> list[str] | None:
    with _timed(evaluation) as timeout:
        if (pattern := compile_pattern(source, "")) is None:
            return None
        evaluation.build_text(len(text))
        return [match[0] for match in _all_matches(evaluation, pattern, text, timeout)]
