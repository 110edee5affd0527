"""Catching up with a group's backlog: by draining it, and else one trigger and one worker at a time."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from time import monotonic, sleep
from weakref import WeakKeyDictionary

from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.scheduling.wakeups import Wakeup
from orchestrator.models.store import Store
from orchestrator.service.runtime.drain import drain
from orchestrator.service.runtime.outcomes import First
from orchestrator.service.runtime.transactions import Transactions

log = logging.getLogger("orchestrator")

FEW_WAITS = 3  # More earlier triggers than this are a backlog, and not just what other workers have in hand.
YIELD_FOR = 0.25  # Seconds that a worker leaves to the one that is catching up.
SMALLEST_DRAIN, LARGEST_DRAIN = 8, 100
LONGEST_BACKOFF = 64
DRAINS = 3  # In a row, after which a worker takes its next task.


@dataclass(slots=True)
class _Pace:
    """What a worker has learned of one group's backlog. Threads may race on it, which costs only time."""

    size: int = SMALLEST_DRAIN
    backoff: int = 0  # It doubles with each drain that serves next to nothing.
    skips: int = 0  # Chances to drain that are still to be passed over.


@dataclass(slots=True)
class _Memory:
    paces: dict[int, _Pace] = field(default_factory=dict)
    yielded_at: float = float("-inf")
    oldest: Wakeup | None = None  # At the last yield.


_MEMORIES: WeakKeyDictionary[Store, _Memory] = WeakKeyDictionary()


class CatchUp(ExitStack):
    """For one task. A group is known by its first definition."""

    def __init__(self, transactions: Transactions) -> None:
        super().__init__()
        self._transactions = transactions
        self._memory = _MEMORIES.get(transactions.store) or _MEMORIES.setdefault(transactions.store, _Memory())
        self._waits = FEW_WAITS - 1 if monotonic() < self._memory.yielded_at + 4 * YIELD_FOR else 0
        self._leads = False

    def drained(self, group: int, *, wait: bool = True) -> bool:
        """Serve some of a group's oldest triggers together. False if that is not possible, or not worth it."""
        pace = self._memory.paces.setdefault(group, _Pace())
        pace.skips -= 1
        if pace.skips >= 0 or self._transactions.store.sqlite or self._transactions.store.borrowed:
            return False
        try:
            served = self._transactions.transact(
                partial(drain, group_key=group, most=pace.size, wait=wait), outwait_locks=False
            )
        except Unavailable:  # Perhaps only a frozen worker's lock. If not, the task's own transaction will say so.
            served, pace.backoff = 0, LONGEST_BACKOFF
        except Exception as error:
            log.error("Draining a backlog crashed, so each of its triggers goes alone. %s", described(error))
            served, pace.backoff = 0, LONGEST_BACKOFF
        if served is None:
            return False
        pace.size = min(LARGEST_DRAIN, SMALLEST_DRAIN + 3 * served)
        pace.skips = pace.backoff = 0 if served > 1 else min(LONGEST_BACKOFF, 1 + 2 * pace.backoff)
        return served > 0

    def drain_ahead(self, group: int) -> None:
        """The tasks of these triggers are further back in the queue, and will find nothing left to do."""
        for _ in range(DRAINS):
            if not self.drained(group, wait=False):
                return

    def allows(self, first: First) -> bool:
        """Whether to do this earlier work. If not, another worker is at it, and has been given some time."""
        self._waits += bool(first.group)
        if self._leads or self._waits < FEW_WAITS:
            return True
        # If the oldest trigger has not changed since the last time, that worker may be frozen.
        memory, store = self._memory, self._transactions.store
        self._leads = self.enter_context(store.exclusively(first.group)) or first.wakeup == memory.oldest
        if not self._leads:
            self.close()
            memory.yielded_at, memory.oldest = monotonic(), first.wakeup
            sleep(YIELD_FOR)
        return self._leads
