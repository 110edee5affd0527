"""The app with every attempt's result counting, to show that the checker notices."""

from orchestrator.engine.operations import jobs
from tests.chaos.app import app

__all__ = ["app"]

assert callable(jobs.is_current)
jobs.is_current = lambda waiter, attempt: True
