"""The Celery side: `celery -A orchestrator.tasks worker`, or `install(app)` for an app of your own."""

from functools import cache
from typing import TYPE_CHECKING, Any

from orchestrator.tasks.installation import install

if TYPE_CHECKING:
    from celery import Celery

    app: Celery

__all__ = ["app", "install"]


def __getattr__(name: str) -> Any:
    # Made on first use, so that importing `install` leaves a user's app the only one.
    if name != "app":
        raise AttributeError(f"module 'orchestrator.tasks' has no attribute {name!r}")
    return _app()


@cache
def _app() -> "Celery":
    from orchestrator.tasks.standalone import standalone_app

    return standalone_app()
