"""A worker in the database: which tasks it has, and that it is stopping.

When a worker is told to stop, its running attempts are excused at once, because it may be killed before they end. When
it ends by itself, it gives back those that it had to interrupt.

A worker stops by itself once the store no longer admits its release, and so leaves the tasks to other workers.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic

from celery import signals

from orchestrator.compat.celery_worker import request_stop
from orchestrator.engine.operations import jobs
from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling import workers
from orchestrator.models.schema import ReleaseTooOld
from orchestrator.service.jobs import interruptions
from orchestrator.service.jobs.reports import Report
from orchestrator.tasks.running_attempts import RunningAttempts
from orchestrator.tasks.runtime import Runtime

log = logging.getLogger("orchestrator")

END_TIMEOUT = 5.0  # Seconds for which a worker that ends waits for the database.
CHECK_INTERVAL = 1.0  # Seconds between two checks that the store admits this release.


class Presence:
    """It has a thread of its own, since a signal handler must not use the database and a solo pool blocks timers."""

    def __init__(self, runtime: Runtime, hostname: str, running: RunningAttempts) -> None:
        self._runtime, self._hostname, self._running = runtime, hostname, running
        self._woken, self._ended = Event(), False
        self._thread = Thread(target=self._run, name="orchestrator-presence", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            signals.worker_shutting_down.connect(self._on_stop)
            self._thread.start()

    def end(self) -> None:
        """The pool has stopped."""
        if self._thread.is_alive():
            signals.worker_shutting_down.disconnect(self._on_stop)
            self._ended = True
            self._woken.set()
            self._thread.join(END_TIMEOUT)
        self._running.close()

    def _on_stop(self, **_: object) -> None:
        self._running.stop()
        self._woken.set()

    def _run(self) -> None:
        store, app = self._runtime.store, self._runtime.app
        # Workers on one host have the same name unless they are given one, but they rarely have the same queues.
        name = ascii([self._hostname, app.main, *sorted(app.amqp.queues.consume_from)])
        while not self._ended:
            with _logged():
                if self._report_if_stopping(jobs.excuse):
                    log.info("The worker is stopping. If its running jobs are killed now, they use up no attempt.")
                store.write(lambda tx: workers.record(tx, name, self._runtime.job_types()))
            self._watch_schema(store.settings.job_lease / 3)
        with _logged():
            self._report_if_stopping(jobs.interrupt)
            store.write(lambda tx: workers.forget(tx, name))

    def _watch_schema(self, seconds: float) -> None:
        """Returns after that time, or when it is woken."""
        end = monotonic() + seconds
        while (left := end - monotonic()) > 0 and not self._woken.wait(min(left, CHECK_INTERVAL)):
            with _logged():
                try:
                    self._runtime.store.require_usable()
                except ReleaseTooOld as error:
                    if request_stop():
                        log.critical("This worker stops, and leaves its work to others. %s", error)
        self._woken.clear()

    def _report_if_stopping(self, report: Report) -> bool:
        """False if there was no attempt to report on."""
        attempts = self._running.all() if self._running.is_stopping() else []
        for attempt in attempts:
            with self._runtime.dispatcher() as dispatcher:
                interruptions.report_on(dispatcher, attempt.id, report)
        return bool(attempts)


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        log.debug("%s", error)
    except Exception as error:
        log.error("The worker cannot record its state. %s", described(error))
