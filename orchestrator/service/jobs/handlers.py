"""Calling the user's function for a job, outside any transaction."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from orchestrator.errors import InvalidInput, OrchestratorError
from orchestrator.values import Document, exported


@dataclass(frozen=True, kw_only=True)
class Job:
    """The job that a task is running for. Every attempt has the same `idempotency_key` and `variables`."""

    id: str
    type: str
    idempotency_key: str
    attempt: int
    instance_id: str
    element_id: str
    headers: dict[str, str]
    _load_variables: Callable[[], dict[str, Any]] = field(repr=False, compare=False)

    @cached_property
    def variables(self) -> dict[str, Any]:
        """All variables that are visible to the job. They are loaded on first use."""
        return self._load_variables()


_current: ContextVar[Job] = ContextVar("orchestrator_job")


def current_job() -> Job:
    """The job that the calling task is running for."""
    try:
        return _current.get()
    except LookupError:
        raise OrchestratorError("current_job() was called outside a job.") from None


@contextmanager
def running(job: Job) -> Iterator[None]:
    token = _current.set(job)
    try:
        yield
    finally:
        _current.reset(token)


class Handler:
    """Calls a function with the variables that its signature names."""

    def __init__(self, function: Callable[..., Any], *, decimals: bool = False) -> None:
        self._call = function
        self._decimals = decimals
        parameters = inspect.signature(function).parameters.values()
        self._named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._rest = next((each for each in parameters if each.kind is each.VAR_KEYWORD), None)

    @property
    def wanted(self) -> frozenset[str] | None:
        """The names of the variables to load for it. None means all of them."""
        return None if self._rest else frozenset(each.name for each in self._named)

    def __call__(self, variables: Document) -> Any:
        positional, keywords = [], {}
        for parameter in self._named:
            if parameter.name in variables:
                value = self._converted(variables[parameter.name], parameter)
            elif parameter.default is parameter.empty:
                raise InvalidInput(f'The task needs "{parameter.name}", and the job sees no variable of that name.')
            else:
                value = parameter.default
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        if self._rest:
            taken = {"self", *(each.name for each in self._named)}
            keywords |= {name: self._converted(variables[name], self._rest) for name in variables if name not in taken}
        result = self._call(*positional, **keywords)
        if inspect.iscoroutine(result):
            result.close()
            raise InvalidInput("The task is an async function, which a worker cannot run. Wrap it in asyncio.run().")
        return result

    def _converted(self, value: Any, parameter: inspect.Parameter) -> Any:
        if "Decimal" not in str(parameter.annotation):
            return exported(value, self._decimals)
        return Decimal(value) if type(value) is int else exported(value, decimals=True)
