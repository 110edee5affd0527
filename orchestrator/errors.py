"""The errors that the product raises, and the one that a job raises at it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal


class OrchestratorError(Exception):
    """The base of every error that the product raises on purpose."""


class InvalidInput(OrchestratorError):
    """An argument or setting cannot be used. Nothing was stored."""


class InvalidForm(InvalidInput):
    """Some answers break the rules of their form. `fields` has the reason for each, by its key."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__(fields)
        self.fields = dict(fields)

    def __str__(self) -> str:
        return "The form is not complete. " + " ".join(f"{key}: {reason}" for key, reason in self.fields.items())


class AlreadyClaimed(InvalidInput):
    """`claim` found that `assignee` has the task."""

    def __init__(self, assignee: str) -> None:
        super().__init__(assignee)
        self.assignee = assignee

    def __str__(self) -> str:
        return f'"{self.assignee}" has this task already.'


class NotFound(OrchestratorError):
    """The process, instance, waiter, message or incident does not exist, or no longer does."""


class Forbidden(OrchestratorError):
    """The roles or groups of a caller over HTTP do not allow it. Nothing was stored."""


class Unavailable(OrchestratorError):
    """The database is out of reach or has the wrong schema. The same client works again once that is mended."""


class StillActive(OrchestratorError, TimeoutError):
    """A wait ran out of time before its instance or batch ended."""


class TaskFailed(OrchestratorError):
    """`result` found the instance stopped by `incident`, or cancelled. After a `retry` it may yet have a result."""

    def __init__(self, message: str, incident: Any = None) -> None:
        super().__init__(message)
        self.incident = incident  # A `records.Incident`, or None.


@dataclass(frozen=True, slots=True)
class Problem:
    """One finding in a model file. An error cannot run; a warning can, but perhaps not as it was meant to."""

    severity: Literal["error", "warning"]
    element_id: str | None
    line: int
    message: str
    file: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file else f"line {self.line}"
        return f"{place}: {'warning: ' if self.severity == 'warning' else ''}{self.message}"


class ModelError(OrchestratorError):
    """A file is not a model, or cannot run. `problems` holds every finding."""

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems)


class BpmnError(Exception):
    """Raised by a job to take the model's error path. `variables` are bound where the error is caught."""

    def __init__(self, code: str, message: str = "", variables: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, message, variables)
        self.code = code
        self.message = message
        self.variables = variables

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else str(self.code)
