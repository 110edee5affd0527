"""Celery beat as the engine's clock."""

import logging
from time import monotonic
from typing import Any

from celery.beat import Scheduler

from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.service import sweep
from orchestrator.tasks.runtime import Runtime

log = logging.getLogger("orchestrator")

PAUSE_AFTER_FAILURE = 1.0


class EngineScheduler:
    """Wraps whichever scheduler the app has, so that its own schedule goes on as before.

    Each tick claims the rows that are due and publishes their tasks. Several beats may run: a row is claimed once.
    """

    def __init__(self, ordinary: Scheduler, runtime: Runtime) -> None:
        self._ordinary = ordinary
        self._runtime = runtime
        self._ordinary_due = 0.0
        self._sweep_due = 0.0
        self._trouble: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ordinary, name)

    def tick(self) -> float:
        if monotonic() >= self._ordinary_due:
            self._ordinary_due = monotonic() + (self._ordinary.tick() or 0)
        try:
            pause, self._trouble = self._ring(), None
        except Exception as error:  # Any exception would end beat.
            trouble = str(error) if isinstance(error, Unavailable) else described(error)
            if trouble != self._trouble:
                log.error("Timers are waiting. %s", trouble)
            pause, self._trouble = PAUSE_AFTER_FAILURE, trouble
        return max(0, min(pause, self._ordinary_due - monotonic()))

    def _ring(self) -> float:
        store = self._runtime.store
        with self._runtime.errand() as errand:
            if monotonic() >= self._sweep_due:
                errand.transact(sweep.patrol)
                self._sweep_due = monotonic() + store.settings.sweep_interval
            due_in = store.peek(sweep.seconds_until_due)
            if due_in is None or due_in > 0:
                return min(due_in or store.settings.beat_interval, store.settings.beat_interval)
            errand.transact(sweep.ring_due)
            # If nothing was claimed, the due rows are locked by a worker or by another beat.
            return 0 if errand.wakeups else store.settings.beat_interval / 5
