"""The app with a sweep that finds nothing, to show that the checker notices."""

from orchestrator.models import bells
from tests.chaos.app import app

__all__ = ["app"]

assert callable(bells.ring_again)
bells.ring_again = lambda *arguments, **options: False
