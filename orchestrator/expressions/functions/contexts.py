"""Functions on contexts."""

from typing import Any

from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.scope import Run

Context = dict[str, Any]


@built_in("get value(m: context, key: string)", "get value(context: context, key: string)")
def _get_value(run: Run, context: Context, key: str) -> Any:
    return context.get(key)


@built_in("get value(context: context, keys: list)")
def _get_nested(run: Run, context: Context, keys: list[Any]) -> Any:
    value: Any = context if keys else None
    for key in keys:
        if type(value) is not dict or type(key) is not str:
            return None
        value = value.get(key)
    return value


@built_in("get entries(m: context)", "get entries(context: context)")
def _get_entries(run: Run, context: Context) -> list[Context]:
    run.spend(3 * len(context))
    return [{"key": key, "value": value} for key, value in context.items()]


@built_in("context(entries: list)")
def _context(run: Run, entries: list[Any]) -> Context | None:
    run.spend(len(entries))
    if not all(type(entry) is dict and type(entry.get("key")) is str and "value" in entry for entry in entries):
        return None
    context = {entry["key"]: entry["value"] for entry in entries}
    return context if len(context) == len(entries) else None


@built_in("context put(context: context, key: string, value: Any)", "put(context: context, key: string, value: Any)")
def _put(run: Run, context: Context, key: str, value: Any) -> Context:
    run.spend(len(context))
    return {**context, key: value}


@built_in("context put(context: context, keys: list, value: Any)")
def _put_nested(run: Run, context: Context, keys: list[Any], value: Any) -> Context | None:
    run.spend(len(keys))
    if not keys or any(type(key) is not str for key in keys):
        return None
    owners = [context]
    for key in keys[:-1]:
        owners.append(owners[-1].get(key, {}))
        if type(owners[-1]) is not dict:
            return None
    for owner, key in zip(reversed(owners), reversed(keys), strict=True):
        value = context = _put(run, owner, key, value)
    return context


@built_in(
    *(f"{name}({listed})" for name in ("context merge", "put all") for listed in ("contexts: list", "contexts...: Any"))
)
def _merge(run: Run, contexts: list[Any]) -> Context | None:
    merged: Context = {}
    for context in contexts:
        if type(context) is not dict:
            return None
        run.spend(len(context) + 1)
        merged |= context
    return merged
