"""What canvases rely on inside Celery's signatures and tasks."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from celery.app.task import Context
from celery.utils.functional import arity_greater

from orchestrator.compat.celery_app import is_task


def with_models_dumped(
    signature: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """As `delay` does for a task with `pydantic=True`. A previous result may yet come before the arguments."""
    if dump := getattr(signature._type, "_dump_pydantic_arguments", None):
        args, kwargs = dump(tuple(args), kwargs)
        shifted, kwargs = dump((None, *args), kwargs)
        args = shifted[1:]
    return args, kwargs


def takes_exception(errback: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether Celery calls an errback with the request, the exception and the traceback, and not with the task's id."""
    header = getattr(errback, "__header__", None) if is_task(errback) else errback
    if header is None or (is_task(errback) and isinstance(header, partial)):  # A bound task.
        return False
    try:
        inspect.signature(given := partial(header, *args, **kwargs))
    except (TypeError, ValueError):
        given = partial(header)
    return bool(arity_greater(given, 1))


def request_with(**fields: Any) -> Any:
    return Context(fields, called_directly=False, delivery_info={})


def custom_headers(headers: Mapping[str, Any]) -> dict[str, Any]:
    """For a request, which also has each header as an attribute."""
    return {name: value for name, value in headers.items() if not hasattr(Context, name)} | {"headers": dict(headers)}
