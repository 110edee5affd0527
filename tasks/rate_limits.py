"""A task's `rate_limit` for its jobs. The limit is Celery's own, per worker, and shared with calls of `delay`.

Celery would hold every waiting message in the worker, where a few of them use up its prefetch limit and so block all
other work. Here only a short wait is spent in the worker. A job with a longer one goes back to the database, until the
time of its turn.
"""

from collections.abc import Hashable
from time import monotonic
from typing import Any

from orchestrator.compat.celery_requests import wait_in

LONGEST_HOLD = 0.25  # Seconds. Longer than beat's tick, so that a job which returns for its turn gets it.
LONGEST_PUT_OFF = 600.0  # Seconds, after which a job asks again. The limit or the workers may have changed.


class Turns:
    """The jobs that one worker has put off for one token bucket."""

    def __init__(self, bucket: Any) -> None:
        self.bucket = bucket
        self._next = 0.0  # When a job returns for the next token. All times are on the monotonic clock.
        self._later: dict[Hashable, float] = {}  # When each of the others returns, in that order.

    def put_off_for(self, job: Hashable) -> float:
        """The seconds for which to put off a job that has arrived. 0 if it can wait in the worker."""
        now, wait = monotonic(), wait_in(self.bucket)
        if self._later.pop(job, now) > now + LONGEST_HOLD:  # A worker that starts calls all such jobs back.
            self._next, self._later = 0.0, {}
        while self._later and self._later[first := next(iter(self._later))] <= now:
            del self._later[first]
        if wait <= LONGEST_HOLD:
            return 0
        if self._next <= now:  # It comes back for the next token, since any other job might come too late for that.
            self._next = now + min(wait, LONGEST_PUT_OFF)
            return self._next - now
        turn: float = max(self._next, next(reversed(self._later.values()), 0)) + 1 / self.bucket.fill_rate
        if turn - now > LONGEST_PUT_OFF:
            return LONGEST_PUT_OFF
        self._later[job] = turn
        return turn - now
