"""Running the app's own schedule once between all beats.

The database keeps when each entry was last sent. A beat that finds an entry due first takes over that time, and sends
the entry only if it is still due and no other beat claims it first. No beat leads, so none has to take over.
"""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from celery.utils.time import maybe_make_aware

from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models import pulses
from orchestrator.models.store import Store

log = logging.getLogger("orchestrator")

LOOK_AGAIN = 0.1  # Seconds.
MOST_SKEW = timedelta(hours=1)  # A last run that lies further ahead came from a wrong clock, and is ignored.


class SharedSchedule:
    """Stands in for a scheduler's `is_due`. RedBeat never calls that, and has a lock of its own."""

    def __init__(self, scheduler: Any, store: Store, database_is_down: Callable[[], bool]) -> None:
        self._app = scheduler.app
        self._is_due: Callable[[Any], tuple[bool, float]] = scheduler.is_due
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
        return (False, LOOK_AGAIN) if name in self._sent_by_another else (due, delay)

    def _claim(self, name: str, entry: Any) -> tuple[bool, float]:
        last = self._store.peek(lambda tx: pulses.last(tx, name))
        if last and maybe_make_aware(entry.last_run_at) < last < datetime.now(UTC) + MOST_SKEW:
            entry.last_run_at = last.astimezone(self._app.timezone)
            self._sent_by_another.add(name)
        due, delay = self._is_due(entry)
        if not due:
            return due, delay
        # By beat's clock, as the schedule is. The scheduler notes a later time, so this is never taken for another's.
        now = datetime.now(UTC)
        if not self._store.write(lambda tx: pulses.replace(tx, name, last, now), patient=False):
            self._sent_by_another.add(name)
            return False, LOOK_AGAIN
        self._sent_by_another.discard(name)
        return due, delay
