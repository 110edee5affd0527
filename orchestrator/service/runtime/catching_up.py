"""Letting one worker at a time work through a group's backlog. Several would each do the same oldest trigger."""

from contextlib import ExitStack
from time import monotonic, sleep
from weakref import WeakKeyDictionary

from orchestrator.models.scheduling.wakeups import Wakeup
from orchestrator.models.store import Store
from orchestrator.service.runtime.outcomes import First

FEW_WAITS = 3  # More earlier triggers than this are a backlog, and not just what other workers have in hand.
YIELD_FOR = 0.25  # Seconds that a worker leaves to the one that is catching up.

_LAST_YIELD: WeakKeyDictionary[Store, tuple[float, Wakeup]] = WeakKeyDictionary()  # When, and what was oldest then.


class CatchUp(ExitStack):
    """For one task. Once it is `active`, the task takes its group's earlier messages many at a time."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.active = False
        self._store = store
        last = _LAST_YIELD.get(store)
        self._oldest = last[1] if last else None
        self._waits = FEW_WAITS - 1 if last and monotonic() < last[0] + 4 * YIELD_FOR else 0

    def allows(self, first: First) -> bool:
        """Whether to do this earlier work. If not, another worker is at it, and has been given some time."""
        self._waits += bool(first.group)
        if self.active or self._waits < FEW_WAITS:
            return True
        # If the oldest trigger has not changed since the last time, that worker may be frozen.
        self.active = self.enter_context(self._store.exclusively(first.group)) or first.wakeup == self._oldest
        if not self.active:
            self.close()
            _LAST_YIELD[self._store] = (monotonic(), first.wakeup)
            sleep(YIELD_FOR)
        return self.active
