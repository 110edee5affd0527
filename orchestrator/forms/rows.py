"""Which existing row of a list an answered row stands for, after others were added or removed.

The answer tells by repeating what it cannot change, such as the row's id. Where rows have nothing like that, it tells
by the fields that a condition may close. A row that repeats neither is new.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.forms.definitions import Component, Type
from orchestrator.forms.reader import fields_in
from orchestrator.forms.validation import Refused

MAX_ROWS = 500

Rows = list[tuple[int | None, Any]]  # Each row's position in the existing list, and its answers.


def matched(component: Component, answer: Any, existing: list[Any], unanswered: Rows) -> Rows:
    """Raises `Refused`."""
    answer = [] if answer is None else answer
    if not isinstance(answer, list) or not all(isinstance(each, Mapping) for each in answer):
        raise Refused("This must be a list of objects.")
    if len(answer) > max(MAX_ROWS, len(existing)):
        raise Refused(f"This can have at most {MAX_ROWS} rows.")
    if component.fixed_rows:
        if len(answer) != len(unanswered):
            raise Refused("Rows cannot be added here, or removed.")
        return [(origin, row) for (origin, _), row in zip(unanswered, answer, strict=True)]
    fields = fields_in(component.children)
    changing = {each.path[0] for each in fields if not each.readonly or each.readonly.names}
    closable = set(_closable(component.children))
    free = {index: row for index, row in enumerate(existing) if isinstance(row, Mapping)}
    rows: Rows = []
    for row in answer:
        if fixed := row.keys() - changing:
            origin = next((index for index, old in free.items() if _shared(row, old, fixed) == len(fixed)), None)
        else:
            scores = {index: _shared(row, old, closable) for index, old in free.items() if old.keys() <= changing}
            origin = max((index for index in scores if scores[index]), key=scores.__getitem__, default=None)
        if origin is not None:
            del free[origin]
        rows.append((origin, row))
    return rows


def _shared(row: Mapping[str, Any], old: Mapping[str, Any], names: set[str]) -> int:
    return sum(name in row and name in old and row[name] == old[name] for name in names)


def _closable(components: Sequence[Component]) -> Iterator[str]:
    for each in components:
        if each.hidden or each.readonly:
            yield from (field.path[0] for field in fields_in([each]))
        elif each.type is Type.GROUP:
            yield from _closable(each.children)
