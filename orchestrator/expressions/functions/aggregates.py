"""Functions that reduce a list to one value. Each also takes the items as separate arguments."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from orchestrator.expressions import numbers
from orchestrator.expressions.comparison import decided_by, places_in_line
from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.numbers import DECIMALS, Number
from orchestrator.expressions.scope import Evaluation

Aggregate = Callable[[Evaluation, list[Any]], Any]
Statistic = TypeVar("Statistic", bound=Callable[[list[Number]], Any])


def _aggregate(*names: str) -> Callable[[Aggregate], Aggregate]:
    return built_in(*(f"{name}({listed})" for name in names for listed in ("list: list", "list...: Any")))


def _statistic(name: str, steps_per_item: int = 1) -> Callable[[Statistic], Statistic]:
    """An aggregate of numbers, which is null if there is anything else among them."""

    def register(compute: Statistic) -> Statistic:
        @_aggregate(name)
        def checked(evaluation: Evaluation, items: list[Any]) -> Any:
            evaluation.spend(len(items) * steps_per_item)
            return compute(items) if all(map(numbers.is_number, items)) else None

        return compute

    return register


@_aggregate("min")
def _min(evaluation: Evaluation, items: list[Any]) -> Any:
    places = places_in_line(items, evaluation)
    return items[places.index(min(places))] if places else None


@_aggregate("max")
def _max(evaluation: Evaluation, items: list[Any]) -> Any:
    places = places_in_line(items, evaluation)
    return items[places.index(max(places))] if places else None


@_aggregate("all", "and")
def _all(evaluation: Evaluation, items: list[Any]) -> bool | None:
    evaluation.spend(len(items))
    return decided_by(False, items)


@_aggregate("any", "or")
def _any(evaluation: Evaluation, items: list[Any]) -> bool | None:
    evaluation.spend(len(items))
    return decided_by(True, items)


def _fold(combine: Callable[[Number, Number], Number | None], items: list[Number]) -> Number | None:
    if not items:
        return None
    total = items[0]
    for item in items[1:]:
        if (combined := combine(total, item)) is None:
            return None
        total = combined
    return total


@_statistic("sum")
def _sum(items: list[Number]) -> Number | None:
    return _fold(numbers.add, items)


@_statistic("product")
def _product(items: list[Number]) -> Number | None:
    return _fold(numbers.multiply, items)


@_statistic("mean")
def _mean(items: list[Number]) -> Number | None:
    total = _sum(items)
    return None if total is None else numbers.divide(total, len(items))


@_statistic("median", steps_per_item=2)
def _median(items: list[Number]) -> Number | None:
    return _mean(sorted(items)[(len(items) - 1) // 2 : len(items) // 2 + 1])


@_statistic("stddev", steps_per_item=4)
def _stddev(items: list[Number]) -> Number | None:
    """Of a sample."""
    if len(items) < 2 or (mean := _mean(items)) is None:
        return None
    squares = _sum([DECIMALS.power(DECIMALS.subtract(item, mean), 2) for item in items])
    return None if squares is None else numbers.checked(DECIMALS.sqrt(DECIMALS.divide(squares, len(items) - 1)))


@_statistic("mode")
def _mode(items: list[Number]) -> list[Number]:
    counts = Counter(items)
    most = max(counts.values(), default=0)
    return sorted(item for item, count in counts.items() if count == most)
