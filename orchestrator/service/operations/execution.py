"""The one place through which every change passes: from Python, the command line, HTTP, the console and Celery."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

from orchestrator.commands.declaration import Command
from orchestrator.models.borrowed_store import callers_errors
from orchestrator.service.runtime.dispatcher import Dispatcher


def execute(dispatcher: Dispatcher, command: Command, connection: object = None) -> Any:
    """Run a command's implementation. An operation that takes a `connection` joins the caller's transaction."""
    operation = command.operation
    if dispatcher.identity:
        dispatcher.identity.require(operation.role)
    joining = {"connection": connection} if operation.takes_connection else {}
    with callers_errors():
        return _implementation(operation.implementation)(dispatcher, **command.arguments, **joining)


@cache
def _implementation(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = resolve_name(name)
    return function
