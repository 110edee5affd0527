"""The series of transactions that one task or one call makes, and the wakeups that come of them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from orchestrator.errors import InvalidInput, NotFound, OrchestratorError, Unavailable
from orchestrator.logs import described
from orchestrator.models import inbox, messages
from orchestrator.models.messages import State
from orchestrator.models.store import Locked, Store
from orchestrator.models.transaction import Transaction
from orchestrator.models.tree import StoredTree
from orchestrator.models.wakeups import (
    Advance,
    Broadcast,
    Deliver,
    DeliverRange,
    Fire,
    Notify,
    Prune,
    StartByTimer,
    Sweep,
    Wakeup,
)
from orchestrator.service import advance, broadcast, deliver, fire, halting, prune, suspects, sweep
from orchestrator.service.deliver_batch import Pace, Result, deliver_batch
from orchestrator.service.work import Again, Busy, First, Outcome, Work

T = TypeVar("T")
Publish = Callable[[list[Wakeup]], None]

log = logging.getLogger("orchestrator")

TURN = 100  # Transactions after which a task goes to the back of the queue, so that others keep moving.

TRANSACTIONS: dict[type, Callable[[Work, Any], Outcome]] = {
    Advance: advance.advance,
    Deliver: deliver.deliver,
    Broadcast: broadcast.broadcast,
    Notify: broadcast.notify,
    Fire: fire.fire,
    StartByTimer: fire.start_by_timer,
    Sweep: sweep.sweep,
    Prune: prune.prune,
}
_PUT_OFF: dict[type, Callable[..., None]] = {Deliver: deliver.put_off, Notify: broadcast.put_off}

_PACES: WeakKeyDictionary[Store, Pace] = WeakKeyDictionary()


class Halted(InvalidInput):
    """Nothing can be done to the tree before its incident is retried."""


class Errand:
    """A context manager: at the end it publishes what its committed transactions want woken, even after an error."""

    def __init__(self, store: Store, publish: Publish) -> None:
        self.store = store
        self.wakeups: list[Wakeup] = []
        self._publish = publish

    def __enter__(self) -> "Errand":
        return self

    def __exit__(self, *exception: object) -> None:
        self.publish()

    def publish(self) -> None:
        wakeups, self.wakeups = self.wakeups, []
        self._publish(list(dict.fromkeys(wakeups)))

    def transact(self, function: Callable[[Work], T], *, one_statement: bool = False, patient: bool = True) -> T:
        """With `one_statement` the function writes once, and needs no transaction around that; see `Store.assume`."""
        begun: list[Work] = []

        def run(tx: Transaction, cautious: bool) -> T:
            begun.append(work := Work(tx, cautious=cautious))
            result = function(work)
            work.finish()
            return result

        write = partial(self.store.write, patient=patient)
        try:
            result = (self.store.assume if one_statement else write)(partial(run, cautious=False))
        except OrchestratorError:
            raise
        except Exception as error:
            if not (begun and any(tree.offered and tree.takes_held_messages for tree in begun[-1].trees.values())):
                raise
            log.error("A step crashed while taking held messages, and runs again without them. %s", described(error))
            result = write(partial(run, cautious=True))
        work = begun[-1]
        self.wakeups += work.tx.wakeups
        for message in work.tx.settled:
            level = logging.DEBUG if message.state is State.DELIVERED else logging.INFO
            log.log(level, "Message %r is %s.", message.id, message.state, extra={"message_id": message.id})
        if work.looks:
            try:
                self.wakeups += self.store.read(lambda tx: [wakeup for look in work.looks for wakeup in look(tx)])
            except Unavailable as error:  # The work is committed, and beat will do the looking.
                log.warning("%s", error)
        return result

    def perform(self, wakeup: Wakeup, *, helping: bool = False) -> None:
        """Do the work that a wakeup stands for, and before it whatever has to come first.

        What finds its tree busy is put off, so that the worker can serve other trees. A `helping` errand runs the
        tree's step instead.
        """
        if isinstance(wakeup, DeliverRange):
            self._deliver_range(wakeup)
            return
        if isinstance(wakeup, Deliver) and self._delivered_with_others(wakeup.message):
            return
        stack: list[Wakeup] = [wakeup]
        for _ in range(TURN):
            outcome = self._attempt(stack[-1])
            if outcome is None:
                stack.pop()
            elif isinstance(outcome, First):
                stack.append(_on_behalf(wakeup, outcome.wakeup))
            elif isinstance(outcome, Busy) and outcome.tree and helping:
                stack.append(Advance(outcome.tree))
            elif isinstance(outcome, Busy):
                for waiting in stack:
                    if put_off := _PUT_OFF.get(type(waiting)):
                        self.transact(partial(put_off, wakeup=waiting), patient=False)
                return
            if not stack:
                return
        self.wakeups.append(wakeup)

    def _delivered_with_others(self, message: int) -> bool:
        pace = _PACES.setdefault(self.store, Pace())
        if message not in pace.done:
            # The range reaches past the messages that other workers' batches may be holding.
            result = self._batch(message, message + 4 * pace.size, pace.size, eager=True)
            pace.learn(result or Result([], [message], []))
        done = message in pace.done
        pace.done.discard(message)
        return done

    def _deliver_range(self, wakeup: DeliverRange) -> None:
        while result := self._batch(wakeup.first, wakeup.last, inbox.RANGE, eager=False):
            if not result.left:
                return
            if not result.served:
                break
        self.transact(lambda work: messages.ring_singly(work.tx, wakeup.first, wakeup.last))

    def _batch(self, first: int, last: int, most: int, *, eager: bool) -> Result | None:
        if self.store.sqlite:
            return None
        try:
            return self.transact(lambda work: deliver_batch(work, first, last, most, eager=eager))
        except Unavailable:
            raise
        except Exception as error:
            log.error("A batch of deliveries crashed, so each of its messages goes alone. %s", described(error))
            return None

    def _attempt(self, wakeup: Wakeup) -> Outcome:
        try:
            return self.transact(lambda work: TRANSACTIONS[type(wakeup)](work, wakeup), patient=False)
        except Locked:
            return Busy(None)
        except Unavailable:
            raise
        except Exception as error:
            if isinstance(wakeup, Deliver):
                log.error("The delivery of message number %s crashed. %s", wakeup.message, described(error))
                self.transact(partial(suspects.count_crash, wakeup=wakeup, error=error))
            elif isinstance(wakeup, Advance | Fire | Notify):
                log.error("A step of tree number %s crashed. %s", wakeup.tree, described(error))
                self.transact(partial(halting.count_crash, tree_id=wakeup.tree, error=error))
            else:
                raise
            return Again()

    def on_tree(self, tree_id: int, function: Callable[[Work, StoredTree], T], missing: str) -> T:
        """Act on a tree between two steps. A caller cannot be put off, so it helps an unfinished step along."""

        def run(work: Work) -> list[T]:
            tree = work.lock(tree_id)
            if tree is None:
                raise NotFound(missing)
            if tree.halted:
                raise Halted(f'Instance "{tree.root.id}" is halted. Retry its step_crashed incident, or cancel it.')
            if tree.step:
                work.step(tree)
                return []
            return [function(work, tree)]

        while not (result := self.transact(run)):
            pass
        return result[0]


def _on_behalf(wakeup: Wakeup, first: Wakeup) -> Wakeup:
    """What has to come first may be what the earlier task was lost to."""
    if getattr(wakeup, "again", False) and isinstance(first, Fire | Notify):
        return replace(first, again=True)
    return first
