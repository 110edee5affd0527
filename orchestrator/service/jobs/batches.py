"""Running claimed jobs one after another, and storing their outcomes together.

A batch is expected to take milliseconds. If it takes `LONGEST_WAIT`, a thread stores the outcomes so far and gives back
the jobs that have not begun, so a job that turns out slow holds up no other.
"""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from threading import Timer
from time import monotonic
from typing import TypeVar

from orchestrator.engine.operations import jobs
from orchestrator.logs import described
from orchestrator.service.jobs import storing
from orchestrator.service.jobs.leases import Lease
from orchestrator.service.jobs.next_job import Claim, NextJobs
from orchestrator.service.jobs.pace import pace_of
from orchestrator.service.jobs.storing import Finished
from orchestrator.service.runtime.dispatcher import Dispatcher

T = TypeVar("T")

log = logging.getLogger("orchestrator")

LONGEST_WAIT = 0.05  # Seconds.


def run_claimed(dispatcher: Dispatcher, next_jobs: NextJobs) -> None:
    """Storing the outcomes of one batch may claim the next."""
    if not next_jobs.claims:
        return
    with Lease(dispatcher.store) as lease:
        while claims := next_jobs.claims:
            next_jobs.claims, lease.attempts = [], [each.attempt.id for each in claims]
            dispatcher.publish()
            if finished := _Batch(dispatcher, claims).run():
                storing.store(dispatcher, finished, next_jobs)


class _Batch:
    """Each job is taken from a deque by exactly one of the two threads."""

    def __init__(self, dispatcher: Dispatcher, claims: list[Claim]) -> None:
        self._dispatcher = dispatcher
        self._waiting = deque(claims)
        self._finished: deque[Finished] = deque()

    def run(self) -> list[Finished]:
        """Returns the outcomes that are still to be stored."""
        if len(self._waiting) == 1:
            self._run_waiting()
        else:
            timer = Timer(LONGEST_WAIT, self._give_up)
            timer.start()
            try:
                self._run_waiting()
            finally:
                timer.cancel()
                timer.join()
        return list(self._finished)

    def _run_waiting(self) -> None:
        store = self._dispatcher.store
        for handler, attempt in _taken(self._waiting):
            began = monotonic()
            with attempt.span():
                report = handler.run(attempt, store.settings.limits)
            pace_of(store).note(attempt.job.type, monotonic() - began)
            self._finished.append(Finished(attempt, report))

    def _give_up(self) -> None:
        given_back = [Finished(each.attempt, jobs.release) for each in _taken(self._waiting)]
        if ended := [*_taken(self._finished), *given_back]:
            try:
                with self._dispatcher.another() as dispatcher:
                    storing.store(dispatcher, ended, NextJobs(dispatcher.store, None))
            except Exception as error:
                log.error("Some jobs of a batch will run again when their leases end. %s", described(error))


def _taken(items: deque[T]) -> Iterator[T]:
    with suppress(IndexError):
        while True:
            yield items.popleft()
