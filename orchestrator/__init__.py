"""A BPMN process engine on Celery: durable waits for correlated messages and timers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.errors import (
    AlreadyClaimed,
    BpmnError,
    InvalidForm,
    InvalidInput,
    ModelError,
    NotFound,
    OrchestratorError,
    Problem,
    StillActive,
    TaskFailed,
    Unavailable,
)

if TYPE_CHECKING:
    from orchestrator.async_client import AsyncClient, AsyncResults
    from orchestrator.client import Client
    from orchestrator.queries import Page, Results
    from orchestrator.service.deployment.checking import check
    from orchestrator.service.jobs.current import Job, current_job

__all__ = [
    "AlreadyClaimed",
    "AsyncClient",
    "AsyncResults",
    "BpmnError",
    "Client",
    "InvalidForm",
    "InvalidInput",
    "Job",
    "ModelError",
    "NotFound",
    "OrchestratorError",
    "Page",
    "Problem",
    "Results",
    "StillActive",
    "TaskFailed",
    "Unavailable",
    "check",
    "current_job",
]

# Imported on first use, so that `orchestrator --help` and a task module need not load SQLAlchemy or lxml.
_HOMES = {
    "AsyncClient": "orchestrator.async_client",
    "AsyncResults": "orchestrator.async_client",
    "Client": "orchestrator.client",
    "Page": "orchestrator.queries",
    "Results": "orchestrator.queries",
    "check": "orchestrator.service.deployment.checking",
    "Job": "orchestrator.service.jobs.current",
    "current_job": "orchestrator.service.jobs.current",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
