"""The app with a sweep that finds nothing, to show that the checker notices."""

from orchestrator.models import bells, earlier
from tests.chaos.app import app

__all__ = ["app"]

assert callable(bells.ring_again)
bells.ring_again = lambda *arguments, **options: False
assert callable(earlier.oldest)
earlier.oldest = lambda *arguments, **options: []  # Or later triggers would do the work whose task was lost.
