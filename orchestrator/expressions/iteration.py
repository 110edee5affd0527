"""The constructs that repeat: `for`, `some`, `every` and filters. `steps` is what one pass costs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.expressions.comparison import decided_by
from orchestrator.expressions.kinds import Range
from orchestrator.expressions.numbers import is_number, truncated, whole
from orchestrator.expressions.scope import Code, Scope
from orchestrator.expressions.temporal import Date


class _NotIterable(Exception):
    """A domain is neither a list nor a run of whole numbers or dates, which makes the whole construct null."""


@dataclass(frozen=True, slots=True)
class Domain:
    name: str
    source: Code
    end: Code | None

    def items(self, scope: Scope) -> tuple[Iterable[Any], int]:
        """The items, not yet made, and how many they are."""
        source = self.source(scope)
        if self.end:
            return _run_of(source, self.end(scope))
        if type(source) is list:
            return source, len(source)
        if type(source) is Range and not source.operator:
            return _run_of(source.start, source.end, source)
        raise _NotIterable


def _run_of(start: Any, end: Any, interval: Range | None = None) -> tuple[Iterable[Any], int]:
    dates = type(start) is Date and type(end) is Date
    first, last = (point.ordinal if dates else whole(point) if is_number(point) else None for point in (start, end))
    if first is None or last is None or (interval and first > last):
        raise _NotIterable
    step = 1 if first <= last else -1
    if interval:
        first, last = first + (not interval.start_included), last - (not interval.end_included)
    numbers = range(first, last + step, step)
    return map(Date.from_ordinal, numbers) if dates else numbers, max((last - first) * step + 1, 0)


def _passes(domains: Sequence[Domain], scope: Scope, steps: int, prepaid: bool) -> Iterator[Scope]:
    """A scope for each combination. Paying beforehand makes a loop that cannot finish fail at once."""
    domain, rest, evaluation = domains[0], domains[1:], scope.evaluation
    items, count = domain.items(scope)
    name = domain.name
    if prepaid:
        evaluation.spend(count * steps)
    for item in items:
        if not prepaid:
            evaluation.spend(steps)
        inner = Scope({name: item}, scope, evaluation)
        if rest:
            yield from _passes(rest, inner, steps, prepaid)
        else:
            yield inner


def loop(domains: Sequence[Domain], body: Code, steps: int) -> Code:
    def evaluate(scope: Scope) -> list[Any] | None:
        try:
            return [body(inner) for inner in _passes(domains, scope, steps, prepaid=True)]
        except _NotIterable:
            return None

    return evaluate


def loop_with_partial(domains: Sequence[Domain], body: Code, steps: int, may_keep: bool) -> Code:
    """`partial` is the results so far. A body that may keep that list gets a copy, as the original goes on growing."""

    def evaluate(scope: Scope) -> list[Any] | None:
        results: list[Any] = []
        try:
            for inner in _passes(domains, scope, steps, prepaid=True):
                if may_keep:
                    scope.evaluation.copy_items(len(results))
                results.append(body(inner.inner({"partial": results.copy() if may_keep else results})))
        except _NotIterable:
            return None
        return results

    return evaluate


def quantified(domains: Sequence[Domain], body: Code, steps: int, decisive: bool) -> Code:
    def evaluate(scope: Scope) -> bool | None:
        try:
            return decided_by(decisive, map(body, _passes(domains, scope, steps, prepaid=False)))
        except _NotIterable:
            return None

    return evaluate


def selection(subject: Code, selector: Code, steps: int) -> Code:
    """`list[selector]`. The selector's value for the first item tells a position from a condition."""

    def evaluate(scope: Scope) -> Any:
        items = subject(scope)
        if items is None:
            return None
        if type(items) is not list:
            items = [items]
        first = selector(_item_scope(items[0] if items else None, scope))
        if is_number(first):
            index = index_of_position(first, len(items))
            return None if index is None else items[index]
        scope.evaluation.spend(len(items) * steps)
        kept = items[:1] if first is True else []
        return kept + [item for item in items[1:] if selector(_item_scope(item, scope)) is True]

    return evaluate


def index_of_position(position: Any, length: int) -> int | None:
    """Positions count from 1 at the front and from -1 at the back."""
    number = truncated(position)
    index = number - 1 if number > 0 else length + number
    return index if 0 <= index < length else None


def _item_scope(item: Any, outer: Scope) -> Scope:
    scope = Scope({"item": item}, outer, outer.evaluation)
    return Scope(item, scope, outer.evaluation) if type(item) is dict else scope
