"""Sending each entry of the app's own schedule once, however many beats run.

The database records when each entry was last sent. When a beat finds an entry due, it reads that time and checks again.
If the entry is still due, the beat that first records a new time sends it. There is no leader, and so no failover.
"""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from celery.utils.time import maybe_make_aware

from orchestrator.compat.celery_beat import IsDue
from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling import pulses
from orchestrator.models.store import Store

log = logging.getLogger("orchestrator")

RECHECK_INTERVAL = 0.1  # Seconds.
MAX_CLOCK_SKEW = timedelta(hours=1)  # A last run further in the future came from a wrong clock, and is ignored.


class SharedSchedule:
    """Replaces a scheduler's `is_due`. RedBeat does not call that, and uses its own lock instead."""

    def __init__(self, app: Any, is_due: IsDue, store: Store, database_is_down: Callable[[], bool]) -> None:
        self._app = app
        self._is_due = is_due
        self._store = store
        self._database_is_down = database_is_down
        self._sent_by_another: set[str] = set()

    def is_due(self, entry: Any) -> tuple[bool, float]:
        """Whether to send the entry now, and the seconds until it is next looked at."""
        due, delay = self._is_due(entry)
        if not due:
            return due, delay
        name = f"schedule {[self._app.main, entry.name, entry.task]!a}"  # Several apps may share the database.
        try:
            if not self._database_is_down():
                return self._claim(name, entry)
        except Unavailable:
            pass
        except Exception as error:
            log.error("The beats cannot agree which of them sends %s. %s", entry.name, described(error))
        # Without the database, the beat that sent the entry last goes on sending it.
        return (False, RECHECK_INTERVAL) if name in self._sent_by_another else (due, delay)

    def _claim(self, name: str, entry: Any) -> tuple[bool, float]:
        last = self._store.peek(lambda tx: pulses.last(tx, name))
        if last and maybe_make_aware(entry.last_run_at) < last < datetime.now(UTC) + MAX_CLOCK_SKEW:
            entry.last_run_at = last.astimezone(self._app.timezone)
            self._sent_by_another.add(name)
        due, delay = self._is_due(entry)
        if not due:
            return due, delay
        # The schedule uses beat's clock, so this does too. The scheduler then sets a slightly later `last_run_at`, so
        # this beat never mistakes its own record for another beat's.
        now = datetime.now(UTC)
        if not self._store.write(lambda tx: pulses.replace(tx, name, last, now), outwait_locks=False):
            self._sent_by_another.add(name)
            return False, RECHECK_INTERVAL
        self._sent_by_another.discard(name)
        return due, delay
