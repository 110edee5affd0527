"""Celery beat as the engine's clock.

The engine ticks in a thread of its own, next to the app's scheduler, which stays unchanged. Neither can then block or
crash the other. For example, timers still fire while a second RedBeat waits for its lock.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from time import monotonic
from typing import Any

from orchestrator.compat import celery_beat
from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling import pulses
from orchestrator.service.runtime import sweep
from orchestrator.tasks.runtime import Runtime
from orchestrator.tasks.shared_schedule import SharedSchedule

log = logging.getLogger("orchestrator")

PAUSE_AFTER_FAILURE = 1.0
STOP_TIMEOUT = 5.0  # Seconds for which a beat that is stopping waits for the engine's tick.


def start(service: Any, runtime: Runtime) -> None:
    """Tick for as long as Celery's beat service runs."""
    ticker, stopping = Ticker(runtime), Event()

    def run() -> None:
        while not stopping.wait(ticker.tick()):
            pass

    def stop() -> None:
        stopping.set()
        thread.join(STOP_TIMEOUT)

    thread = Thread(target=run, name="orchestrator-beat", daemon=True)
    thread.start()
    celery_beat.on_stop(service, stop)
    celery_beat.wrap_is_due(
        service, lambda is_due: SharedSchedule(service.app, is_due, runtime.store, ticker.database_is_down).is_due
    )


class Ticker:
    """Claims the rows that are due and publishes their tasks. Several beats may run: a row is claimed once."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # If one part fails, the other still runs. Each returns the seconds until it should run again.
        self._next_runs: dict[Callable[[], float], float] = {self._housekeeping: 0.0, self._publish_due: 0.0}
        self._failures: dict[Callable[[], float], Exception] = {}

    def tick(self) -> float:
        """Never raises. Returns the seconds until the next tick."""
        for part, next_run in self._next_runs.items():
            if monotonic() >= next_run:
                pause = self._attempt(part)
                self._next_runs[part] = monotonic() + pause
        return max(0, min(self._next_runs.values()) - monotonic())

    def database_is_down(self) -> bool:
        return isinstance(self._failures.get(self._publish_due), Unavailable)

    def _attempt(self, part: Callable[[], float]) -> float:
        try:
            pause = part()
            if list(self._failures) == [part]:
                self._runtime.store.write(lambda tx: pulses.forget(tx, pulses.BEAT_FAILURE))
        except Exception as error:
            if _reason(error) not in map(_reason, self._failures.values()):
                log.error("Timers are waiting. %s", _reason(error))
            self._failures[part] = error
            with suppress(Exception):  # If this fails too, the database is down, which `doctor` also reports.
                self._runtime.store.write(lambda tx: pulses.record(tx, pulses.BEAT_FAILURE), outwait_locks=False)
            return PAUSE_AFTER_FAILURE
        self._failures.pop(part, None)
        return pause

    def _housekeeping(self) -> float:
        with self._runtime.dispatcher() as dispatcher:
            dispatcher.transact(sweep.housekeeping)
        return dispatcher.store.settings.sweep_interval

    def _publish_due(self) -> float:
        store = self._runtime.store
        due_in = store.peek(sweep.seconds_until_due)
        if due_in is None or due_in > 0:
            return min(due_in or store.settings.beat_interval, store.settings.beat_interval)
        with self._runtime.dispatcher() as dispatcher:
            dispatcher.transact(sweep.enqueue_due)
            # If nothing was claimed, the due rows are locked by a worker or by another beat.
            return 0 if dispatcher.wakeups else store.settings.beat_interval / 5


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Unavailable) else described(error)
