"""Deciding which messages go into a batch: a worker's batches grow while there is a backlog."""

import logging
from dataclasses import dataclass, field
from functools import partial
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
_REMEMBERED = 10_000


@dataclass(slots=True)
class _Backlog:
    """What a worker has learned from its batches. Threads may race on it, which costs only time."""

    size: int = 1
    done: set[int] = field(default_factory=set)  # Messages whose own task, when it comes, has nothing left to do.

    def learn(self, result: Result) -> None:
        if len(self.done) > _REMEMBERED:
            self.done = set()
        self.done.update(result.served, result.routed)
        # A backlog of messages that do not qualify would otherwise be claimed again by each of their tasks.
        if result.served or result.left:
            self.size = min(LARGEST, 1 + 4 * len(result.served))


_BACKLOGS: WeakKeyDictionary[Store, _Backlog] = WeakKeyDictionary()


def delivered_with_others(transactions: Transactions, message: int, permit: Permit) -> bool:
    """Try a pending message in a batch with those behind it. False if it has to go alone."""
    backlog = _BACKLOGS.setdefault(transactions.store, _Backlog())
    if message not in backlog.done:
        # The range reaches past the messages that other workers' batches may be holding.
        result = attempt(transactions, message, message + 4 * backlog.size, backlog.size, permit, eager=True)
        backlog.learn(result or Result([], [message], []))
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
