"""Deciding which messages go into a batch.

A worker's batches grow while there is a backlog. A worker that only just keeps up with a stream of messages *lingers*:
it waits a moment for more of them, because a batch costs little more than one message alone.
"""

import logging
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import monotonic, sleep
from weakref import WeakKeyDictionary

from orchestrator.errors import Unavailable
from orchestrator.logs import described
from orchestrator.models.newer_data import NewerData
from orchestrator.models.store import Store
from orchestrator.service.messages.deliver_batch import Result, deliver_batch
from orchestrator.service.runtime.outcomes import Overtook, Permit
from orchestrator.service.runtime.transactions import Transactions

log = logging.getLogger("orchestrator")

LARGEST = 100
LINGER = 0.02  # Seconds.
_STREAM_GAP = 0.005  # Seconds. A message that comes this soon after the one before is part of a stream.
_MOST_SKIPPED = 256
_LOOKAHEAD = 32  # The fewest messages that a batch looks at, and that it may take after lingering.
_REMEMBERED = 10_000


@dataclass(slots=True)
class _Backlog:
    """What a worker has learned from its batches. Threads may race on it, which costs only time."""

    size: int = 1
    done: set[int] = field(default_factory=set)  # Messages whose own task, when it comes, has nothing left to do.
    caught_up: bool = False  # The last batch saw the newest message, and batches are of use.
    idle_since: float = -inf
    # A sender that waits for each delivery looks like a stream. So lingering in vain is followed by ever more skips.
    skips: int = 0
    next_skips: int = 0

    def linger(self) -> bool:
        if not self.caught_up or monotonic() - self.idle_since > _STREAM_GAP:
            return False
        if self.skips:
            self.skips -= 1
            return False
        sleep(LINGER)
        self.size = max(self.size, _LOOKAHEAD)
        return True

    def learn(self, result: Result, last: int, *, lingered: bool) -> None:
        if len(self.done) > _REMEMBERED:
            self.done = set()
        self.done.update(result.served, result.routed)
        self.caught_up = last not in {*result.left, *result.served, *result.routed} and (
            self.size > 1 or not result.left
        )
        # A backlog of messages that do not qualify would otherwise be claimed again by each of their tasks.
        # It shrinks only by half, because another worker's batch may have held them.
        if result.served or result.left:
            self.size = min(LARGEST, max(1 + 4 * len(result.served), self.size // 2))
        if lingered and len(result.served) + len(result.routed) > 1:
            self.next_skips = 0
        elif lingered:
            self.skips, self.next_skips = self.next_skips, min(_MOST_SKIPPED, 1 + 2 * self.next_skips)


_BACKLOGS: WeakKeyDictionary[Store, _Backlog] = WeakKeyDictionary()


def delivered_with_others(transactions: Transactions, message: int, permit: Permit, *, may_linger: bool) -> bool:
    """Try a pending message in a batch with those behind it. False if it has to go alone."""
    backlog = _BACKLOGS.setdefault(transactions.store, _Backlog())
    if message not in backlog.done:
        lingered = may_linger and backlog.linger()
        # The range reaches past the messages that other workers' batches may be holding.
        last = message + max(_LOOKAHEAD, 4 * backlog.size)
        result = attempt(transactions, message, last, backlog.size, permit, eager=True)
        backlog.learn(result or Result([], [message], []), last, lingered=lingered)
    backlog.idle_since = monotonic()
    done = message in backlog.done
    backlog.done.discard(message)
    return done


def attempt(
    transactions: Transactions, first: int, last: int, most: int, permit: Permit, *, eager: bool
) -> Result | None:
    """One batch out of a range of message numbers, or None if there can be none."""
    if transactions.store.sqlite:
        return None
    try:
        return transactions.transact(
            partial(deliver_batch, first=first, last=last, most=most, eager=eager), permit=permit
        )
    except (Overtook, NewerData):
        return None
    except Unavailable:
        raise
    except Exception as error:
        log.error("A batch of deliveries crashed, so each of its messages goes alone. %s", described(error))
        return None
