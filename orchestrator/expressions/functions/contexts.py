"""Functions on contexts."""

from typing import Any

from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.scope import Evaluation

Context = dict[str, Any]


@built_in("get value(m: context, key: string)", "get value(context: context, key: string)")
def _get_value(evaluation: Evaluation, context: Context, key: str) -> Any:
    return context.get(key)


@built_in("get value(context: context, keys: list)")
def _get_nested(evaluation: Evaluation, context: Context, keys: list[Any]) -> Any:
    value: Any = context if keys else None
    for key in keys:
        if type(value) is not dict or type(key) is not str:
            return None
        value = value.get(key)
    return value


@built_in("get entries(m: context)", "get entries(context: context)")
def _get_entries(evaluation: Evaluation, context: Context) -> list[Context]:
    evaluation.spend(3 * len(context))
    return [{"key": key, "value": value} for key, value in context.items()]


@built_in("context(entries: list)")
def _context(evaluation: Evaluation, entries: list[Any]) -> Context | None:
    evaluation.spend(len(entries))
    if not all(type(entry) is dict and type(entry.get("key")) is str and "value" in entry for entry in entries):
        return None
    context = {entry["key"]: entry["value"] for entry in entries}
    return context if len(context) == len(entries) else None


@built_in("context put(context: context, key: string, value: Any)", "put(context: context, key: string, value: Any)")
def _put(evaluation: Evaluation, context: Context, key: str, value: Any) -> Context:
    evaluation.spend(len(context))
    return {**context, key: value}


@built_in("context put(context: context, keys: list, value: Any)")
def _put_nested(evaluation: Evaluation, context: Context, keys: list[Any], value: Any) -> Context | None:
    evaluation.spend(len(keys))
    if not keys or any(type(key) is not str for key in keys):
        return None
    owners = [context]
    for key in keys[:-1]:
        owners.append(owners[-1].get(key, {}))
        if type(owners[-1]) is not dict:
            return None
    for owner, key in zip(reversed(owners), reversed(keys), strict=True):
        value = context = _put(evaluation, owner, key, value)
    return context


@built_in(
    *(f"{name}({listed})" for name in ("context merge", "put all") for listed in ("contexts: list", "contexts...: Any"))
)
def _merge(evaluation: Evaluation, contexts: list[Any]) -> Context | None:
    merged: Context = {}
    for context in contexts:
        if type(context) is not dict:
            return None
        evaluation.spend(len(context) + 1)
        merged |= context
    return merged
