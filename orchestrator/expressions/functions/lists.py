"""Functions that search lists or make new ones."""

from collections import Counter
from collections.abc import Hashable
from functools import cmp_to_key
from typing import Any

from orchestrator.expressions.comparison import equal, fingerprint, places_in_line
from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.iteration import index_of_position
from orchestrator.expressions.kinds import Closure
from orchestrator.expressions.numbers import Number, truncated
from orchestrator.expressions.scope import Evaluation

Items = list[Any]


@built_in("count(list: list)")
def _count(evaluation: Evaluation, items: Items) -> int:
    return len(items)


@built_in("is empty(list: list)")
def _is_empty(evaluation: Evaluation, items: Items) -> bool:
    return not items


@built_in("list contains(list: list, element: Any)")
def _list_contains(evaluation: Evaluation, items: Items, element: Any) -> bool:
    for item in items:
        evaluation.spend(1)
        if equal(item, element, evaluation):
            return True
    return False


@built_in("index of(list: list, match: Any)")
def _index_of(evaluation: Evaluation, items: Items, match: Any) -> list[int]:
    evaluation.spend(len(items))
    return [position for position, item in enumerate(items, 1) if equal(item, match, evaluation)]


@built_in("sublist(list: list, start position: number, length?: number|null)")
def _sublist(evaluation: Evaluation, items: Items, position: Number, length: Number | None) -> Items | None:
    start = index_of_position(position, len(items))
    if length is not None and length < 0:
        return None
    if start is None:
        return [] if position >= 1 else None
    part = items[start : None if length is None else start + truncated(length)]
    evaluation.copy_items(len(part))
    return part


@built_in("append(list: list, item...: Any)", "append(list: list, items...: Any)")
def _append(evaluation: Evaluation, items: Items, more: Items) -> Items:
    return _concatenate(evaluation, [items, more])


@built_in("concatenate(list...: list)", "concatenate(lists...: list)")
def _concatenate(evaluation: Evaluation, lists: list[Items]) -> Items:
    evaluation.copy_items(sum(map(len, lists)))
    result: Items = []
    for items in lists:
        result += items
    return result


def _spliced(evaluation: Evaluation, items: Items, position: Number, removed: int, added: Items) -> Items | None:
    if (index := index_of_position(position, len(items))) is None:
        return None
    evaluation.copy_items(len(items))
    return [*items[:index], *added, *items[index + removed :]]


@built_in("insert before(list: list, position: number, newItem: Any)")
def _insert_before(evaluation: Evaluation, items: Items, position: Number, item: Any) -> Items | None:
    return (
        _append(evaluation, items, [item])
        if position == len(items) + 1
        else _spliced(evaluation, items, position, 0, [item])
    )


@built_in("remove(list: list, position: number)")
def _remove(evaluation: Evaluation, items: Items, position: Number) -> Items | None:
    return _spliced(evaluation, items, position, 1, [])


@built_in("list replace(list: list, position: number, newItem: Any)")
def _replace_at(evaluation: Evaluation, items: Items, position: Number, item: Any) -> Items | None:
    return _spliced(evaluation, items, position, 1, [item])


@built_in("list replace(list: list, match: function, newItem: Any)")
def _replace_matching(evaluation: Evaluation, items: Items, match: Closure, new: Any) -> Items | None:
    answers = [match.call(evaluation, [item, new]) for item in items]
    if any(type(answer) is not bool for answer in answers):
        return None
    return [new if answer else item for item, answer in zip(items, answers, strict=True)]


@built_in("reverse(list: list)")
def _reverse(evaluation: Evaluation, items: Items) -> Items:
    evaluation.copy_items(len(items))
    return items[::-1]


@built_in("union(list...: list)")
def _union(evaluation: Evaluation, lists: list[Items]) -> Items:
    return _distinct_values(evaluation, _concatenate(evaluation, lists))


def _tally(evaluation: Evaluation, items: Items) -> list[tuple[Any, int]]:
    """Each value in the order of its first appearance, and how often it appears."""
    evaluation.spend(2 * len(items))
    keys = [fingerprint(item, evaluation) for item in items]
    first: dict[Hashable, Any] = dict(zip(reversed(keys), reversed(items), strict=True))
    return [(first[key], count) for key, count in Counter(keys).items()]


@built_in("distinct values(list: list)")
def _distinct_values(evaluation: Evaluation, items: Items) -> Items:
    return [item for item, _ in _tally(evaluation, items)]


@built_in("duplicate values(list: list)")
def _duplicate_values(evaluation: Evaluation, items: Items) -> Items:
    return [item for item, count in _tally(evaluation, items) if count > 1]


@built_in("flatten(list: list)")
def _flatten(evaluation: Evaluation, items: Items) -> Items:
    flat: Items = []

    def gather(nested: Items, depth: int) -> None:
        depth = evaluation.descend(depth, len(nested))
        for item in nested:
            if type(item) is list:
                gather(item, depth)
            else:
                flat.append(item)

    gather(items, 0)
    return flat


@built_in("partition(list: list, size: number)")
def _partition(evaluation: Evaluation, items: Items, size: Number) -> list[Items] | None:
    if (step := truncated(size)) < 1:
        return None
    evaluation.spend(len(items))
    return [items[start : start + step] for start in range(0, len(items), step)]


@built_in("sort(list: list, precedes?: function)")
def _sort(evaluation: Evaluation, items: Items, precedes: Closure | None) -> Items | None:
    if precedes is None:
        if (places := places_in_line(items, evaluation)) is None:
            return None
        evaluation.spend(len(items))
        return [items[index] for index in sorted(range(len(items)), key=places.__getitem__)]

    undecided = False

    def compare(left: Any, right: Any) -> int:
        nonlocal undecided
        answer = precedes.call(evaluation, [left, right])
        undecided = undecided or type(answer) is not bool
        # Python's sort only ever asks whether one item is less than another.
        return -1 if answer is True else 0

    result = sorted(items, key=cmp_to_key(compare))
    return None if undecided else result
