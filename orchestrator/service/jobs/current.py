"""The running job, as the user's code sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orchestrator.errors import OrchestratorError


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
    _is_cancelled: Callable[[], bool] = field(repr=False, compare=False)

    @cached_property
    def variables(self) -> dict[str, Any]:
        """All variables that are visible to the job. They are loaded on first use."""
        return self._load_variables()

    @property
    def cancelled(self) -> bool:
        """Whether this attempt's result is no longer wanted, so that a long task can stop early."""
        return self._is_cancelled()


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
