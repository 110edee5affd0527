"""The app with a sweep that finds nothing, to show that the checker notices."""

from orchestrator.models.scheduling import earlier, outbox
from tests.chaos.app import app

__all__ = ["app"]

assert callable(outbox.enqueue_again)
outbox.enqueue_again = lambda *arguments, **options: False
assert callable(earlier.oldest)
earlier.oldest = lambda *arguments, **options: []  # Or later triggers would do the work whose task was lost.
