"""A task's `rate_limit` for its jobs. The limit is Celery's own, per worker, and shared with calls of `delay`.

Celery would hold every waiting message in the worker, where a few of them use up its prefetch limit and so block all
other work. Here only a short wait is spent in the worker. A job with a longer one goes back to the database, until the
time of its turn.
"""

from time import monotonic
from typing import Any

from orchestrator.compat.celery_requests import wait_in

LONGEST_HOLD = 0.25  # Seconds. Longer than beat's tick, so that a job which returns for its turn gets it.
LONGEST_PUT_OFF = 600.0  # Seconds, after which a job asks again. The limit or the workers may have changed.


class Turns:
    """The jobs that one worker has put off for one token bucket."""

    def __init__(self, bucket: Any) -> None:
        self.bucket = bucket
        self._next = self._last = 0.0  # When the first and the last of them return, on the monotonic clock.

    def put_off_for(self) -> float:
        """The seconds for which to put off a job that has arrived. 0 if it can wait in the worker."""
        now, wait = monotonic(), wait_in(self.bucket)
        if wait <= LONGEST_HOLD:
            return 0
        if self._next <= now:  # It comes back for the next token, since any other job might come too late for that.
            self._next = now + min(wait, LONGEST_PUT_OFF)
            return self._next - now
        turn: float = max(self._last, self._next) + 1 / self.bucket.fill_rate
        if turn - now > LONGEST_PUT_OFF:
            return LONGEST_PUT_OFF
        self._last = turn
        return turn - now
