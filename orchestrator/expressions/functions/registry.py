"""Declares built-in functions by their signatures, and fits arguments to them.

A signature reads `substring(string: string, start position: number, length?: number)`. `?` marks an optional parameter,
`...` one that collects the remaining arguments, and `|` separates types; null fits only `null` and `Any`. A name may
have several signatures, of which the first that fits is used. When none fits, the result is null.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from orchestrator.expressions.kinds import KINDS, Function
from orchestrator.expressions.scope import Evaluation
from orchestrator.expressions.temporal import OutOfRange

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

_UNFIT: Any = object()


@dataclass(frozen=True, slots=True)
class _Parameter:
    name: str
    types: frozenset[type]
    optional: bool
    collects: bool

    def fit(self, value: Any) -> Any:
        """The standard lets a list of one stand for its item, and an item for a list of one."""
        if type(value) in self.types:
            return value
        if type(value) is list and len(value) == 1 and type(value[0]) in self.types:
            return value[0]
        return [value] if list in self.types and value is not None else _UNFIT


@dataclass(frozen=True, slots=True)
class _Signature:
    parameters: tuple[_Parameter, ...]
    implementation: Callable[..., Any]

    def fit(self, arguments: Sequence[Any], names: Sequence[str]) -> list[Any] | None:
        """One value for each parameter, with None for those left out."""
        parameters = self.parameters
        if names:
            given = dict(zip(names, arguments, strict=True))
            arguments = [given.pop(parameter.name, _UNFIT) for parameter in parameters]
            if given or len(set(names)) < len(names):
                return None
        elif len(arguments) > len(parameters) and not (parameters and parameters[-1].collects):
            return None
        values = []
        for index, parameter in enumerate(parameters):
            if index >= len(arguments) or arguments[index] is _UNFIT:
                value = None if parameter.optional else _UNFIT
            elif parameter.collects:
                value = [parameter.fit(argument) for argument in arguments[index:]]
                value = _UNFIT if any(item is _UNFIT for item in value) else value
            else:
                value = parameter.fit(arguments[index])
            if value is _UNFIT:
                return None
            values.append(value)
        return values


@dataclass(frozen=True, slots=True)
class BuiltIn(Function):
    signatures: list[_Signature] = field(default_factory=list)

    def call(self, evaluation: Evaluation, arguments: Sequence[Any], names: Sequence[str] = ()) -> Any:
        for signature in self.signatures:
            if (values := signature.fit(arguments, names)) is not None:
                try:
                    return signature.implementation(evaluation, *values)
                except OutOfRange:
                    return None
        return None


BUILT_INS: dict[str, BuiltIn] = {}


def built_in(*signatures: str) -> Callable[[Implementation], Implementation]:
    """The implementation takes the evaluation, and then one argument for each parameter."""

    def register(implementation: Implementation) -> Implementation:
        for signature in signatures:
            name, _, listed = signature.removesuffix(")").partition("(")
            parameters = tuple(_parameter(text) for text in listed.split(", ") if text)
            BUILT_INS.setdefault(name, BuiltIn()).signatures.append(_Signature(parameters, implementation))
        return implementation

    return register


def _parameter(text: str) -> _Parameter:
    name, _, kinds = text.partition(": ")
    types = frozenset(python_type for python_type, kind in KINDS.items() if kinds == "Any" or kind in kinds.split("|"))
    return _Parameter(name.rstrip("?."), types, "?" in name, name.endswith("..."))
