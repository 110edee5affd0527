"""A job's variables as the arguments of a function, each of the type that its parameter is annotated with."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from inspect import Parameter
from types import GenericAlias, SimpleNamespace
from typing import Any, Literal, get_args, get_origin, get_type_hints
from uuid import UUID

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from orchestrator.errors import InvalidInput
from orchestrator.values import Document, exported

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_NOT_JSON = (BaseModel, Enum, Decimal, UUID, date, time, timedelta)
# For a module that imports these only under TYPE_CHECKING.
_COMMON_NAMES = {each.__name__: each for each in (Any, Decimal, UUID, date, datetime, time, timedelta)}
_PROBLEMS_SHOWN = 3


class Parameters:
    """With `validates_models`, the function makes its Pydantic models itself, and gets JSON with exact numbers."""

    def __init__(self, function: Callable[..., Any], *, decimals: bool, validates_models: bool = False) -> None:
        every = inspect.signature(function).parameters.values()
        self._named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._rest = next((each.name for each in every if each.kind is each.VAR_KEYWORD), None)
        self._converters = {each.name: _converter(function, each, decimals, validates_models) for each in every}
        self.wanted = None if self._rest else frozenset(each.name for each in self._named)

    def arguments(self, variables: Document) -> Arguments:
        positional, keywords = [], {}
        for parameter in self._named:
            name, only_positional = parameter.name, parameter.kind is parameter.POSITIONAL_ONLY
            if name not in variables and parameter.default is parameter.empty:
                raise InvalidInput(f'The task needs "{name}", and the job sees no variable of that name.')
            if only_positional:
                positional.append(self._converted(name, name, variables) if name in variables else parameter.default)
            elif name in variables:
                keywords[name] = self._converted(name, name, variables)
        if self._rest:
            taken = {"self", *(each.name for each in self._named)}
            keywords |= {name: self._converted(self._rest, name, variables) for name in variables if name not in taken}
        return tuple(positional), keywords

    def unconverted(self, variables: Document) -> dict[str, Any]:
        return {name: exported(value, decimals=False) for name, value in variables.items()}

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {parameter.name: value for parameter, value in zip(self._named, args, strict=False)} | dict(kwargs)

    def _converted(self, parameter: str, name: str, variables: Document) -> Any:
        try:
            return self._converters[parameter](variables[name])
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, (name, *each['loc'][1:])))}: {each['msg']}"
                for each in error.errors()[:_PROBLEMS_SHOWN]
            ]
            raise InvalidInput(f'The variable "{name}" does not fit its parameter. {"; ".join(problems)}.') from None


def resolved(function: Callable[..., Any], annotation: object) -> Any:
    """An annotation with its strings evaluated. It stays as it is if it names what the function's module lacks."""
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    module = getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return get_type_hints(holder, _COMMON_NAMES | module, include_extras=True)["it"]
    except Exception:  # Evaluating an annotation can raise anything.
        return annotation


def is_model(annotation: object) -> bool:
    """True for a Pydantic model, also an optional one."""
    kinds = [each for each in get_args(annotation) if each is not type(None)]
    kind = kinds[0] if len(kinds) == 1 and type(None) in get_args(annotation) else annotation
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _converter(
    function: Callable[..., Any], parameter: Parameter, decimals: bool, validates_models: bool
) -> Callable[[Any], Any]:
    annotation = resolved(function, parameter.annotation)
    if validates_models and is_model(annotation):
        return partial(exported, decimals=True)
    if not any(map(_is_not_json, _parts(annotation, with_fields=False))):  # It is passed unchecked, as in Celery.
        return partial(exported, decimals=decimals or "Decimal" in str(_parts(annotation, with_fields=True)))

    @cache
    def adapter() -> TypeAdapter[Any]:
        """Made in an attempt, so that an annotation which Pydantic refuses fails that, with the reason."""
        # A model or dataclass at the top would refuse the configuration, so the value is validated inside a tuple.
        holder: Any = GenericAlias(tuple, (annotation,))
        return TypeAdapter(holder, config=ConfigDict(arbitrary_types_allowed=True))

    def convert(value: Any) -> Any:
        if value is None and parameter.default is None:
            return None
        return adapter().validate_python((exported(value, decimals=True),), strict=False)[0]

    return convert


def _is_not_json(kind: object) -> bool:
    return isinstance(kind, type) and (issubclass(kind, _NOT_JSON) or dataclasses.is_dataclass(kind))


def _parts(annotation: object, *, with_fields: bool) -> list[object]:
    """All that an annotation is made of. The fields are those of a `TypedDict`, which stays a dict."""
    found = [annotation]
    for each in found:
        inner = list(map(type, get_args(each)) if get_origin(each) is Literal else get_args(each))
        inner += [get_origin(each), getattr(each, "__supertype__", None), getattr(each, "__value__", None)]
        if with_fields and isinstance(each, type) and issubclass(each, dict):
            inner += [resolved(each, field) for field in getattr(each, "__annotations__", {}).values()]
        found += [part for part in inner if part is not None and part not in found]
    return found
