"""The series of transactions that one task or one call makes, and the wakeups that come of them."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from time import monotonic
from typing import TypeVar
from weakref import WeakKeyDictionary

from orchestrator.errors import InvalidInput, NotFound, OrchestratorError, Unavailable
from orchestrator.logs import described
from orchestrator.models import inbox, messages
from orchestrator.models.addresses import public_id
from orchestrator.models.messages import State
from orchestrator.models.store import Locked, Store
from orchestrator.models.transaction import Transaction
from orchestrator.models.tree import StoredTree
from orchestrator.models.wakeups import Advance, Deliver, DeliverRange, Fire, Notify, Wakeup
from orchestrator.service import halting, ordering, suspects
from orchestrator.service.deliver_batch import Pace, Result, deliver_batch
from orchestrator.service.dispatch import PUT_OFF, TRANSACTIONS
from orchestrator.service.work import Again, Busy, First, Outcome, Overtook, Permit, Waits, Work

T = TypeVar("T")
Publish = Callable[[list[Wakeup]], None]

log = logging.getLogger("orchestrator")

TURN = 100  # Transactions after which a task goes to the back of the queue, so that others keep moving.
LONGEST_REQUEST = 300.0  # Seconds for which a caller does the work that has to come before its own.
AVOID_LOCKS_FOR = 10.0  # Seconds without optional waits, after one of them has met a frozen worker's lock.

_PACES: WeakKeyDictionary[Store, Pace] = WeakKeyDictionary()


class _End(Enum):
    DONE = auto()
    BLOCKED = auto()
    OUT_OF_TURN = auto()


@dataclass(slots=True)
class _Task:
    """A wakeup or a caller's own transaction, on the stack of those that wait for the one above."""

    what: Wakeup | Callable[[Work], Outcome]
    permit: Permit = field(default_factory=Permit)
    optional: bool = False


class Halted(InvalidInput):
    """Nothing can be done to the tree before its incident is retried."""


class Errand:
    """A context manager: at the end it publishes what its committed transactions want woken, even after an error."""

    def __init__(self, store: Store, publish: Publish) -> None:
        self.store = store
        self.wakeups: list[Wakeup] = []
        self._publish = publish
        self._pace = _PACES.setdefault(store, Pace())

    def __enter__(self) -> "Errand":
        return self

    def __exit__(self, *exception: object) -> None:
        self.publish()

    def publish(self) -> None:
        wakeups, self.wakeups = self.wakeups, []
        self._publish(list(dict.fromkeys(wakeups)))

    def transact(
        self,
        function: Callable[[Work], T],
        *,
        one_statement: bool = False,
        patient: bool = True,
        permit: Permit | None = None,
    ) -> T:
        """With `one_statement` the function writes once, and needs no transaction around that; see `Store.assume`."""
        begun: list[Work] = []

        def run(tx: Transaction, cautious: bool) -> T:
            begun.append(work := Work(tx, cautious=cautious, permit=permit))
            result = function(work)
            work.finish()
            return result

        write = partial(self.store.write, patient=patient)
        try:
            result = (self.store.assume if one_statement else write)(partial(run, cautious=False))
        except (OrchestratorError, Overtook):
            raise
        except Exception as error:
            if not (begun and any(tree.offered and tree.takes_held_messages for tree in begun[-1].trees.values())):
                raise
            log.error("A step crashed while taking held messages, and runs again without them. %s", described(error))
            result = write(partial(run, cautious=True))
        work = begun[-1]
        self.wakeups += work.tx.wakeups
        _log(work)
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
            self._deliver_range(wakeup, helping=helping)
        elif not self._delivered_with_others(wakeup) and self._work_through(_Task(wakeup), helping) is _End.OUT_OF_TURN:
            self.wakeups.append(wakeup)

    def try_in_turn(self, function: Callable[[Work], Outcome]) -> bool:
        """Run a transaction after what has to come first. False if that cannot be done soon."""
        return self._work_through(_Task(function), helping=False) is _End.DONE

    def in_turn(self, function: Callable[[Work], Outcome], *, overtaking: bool = False) -> None:
        """The same for a caller, who cannot be put off. One that is `overtaking` goes ahead rather than wait long."""
        task, deadline = _Task(function), monotonic() + LONGEST_REQUEST
        while self._work_through(task, helping=not overtaking) is not _End.DONE:
            task.permit.waits = Waits.NOTHING if overtaking else Waits.NECESSARY
            self.publish()
            if monotonic() > deadline:
                raise Unavailable("Workers are far behind with what came before this request. Nothing of it was done.")

    def _work_through(self, first: _Task, helping: bool) -> _End:
        stack = [first]
        for _ in range(TURN):
            task = stack[-1]
            outcome = self._attempt(task)
            if isinstance(outcome, Busy) and outcome.tree and helping:
                outcome = First(Advance(outcome.tree))
            if outcome is None:
                stack.pop()
            elif isinstance(outcome, First):
                if any(_is_same(each.what, outcome.wakeup) for each in stack):  # They wait for each other.
                    task.permit.waits = Waits.NOTHING
                elif not self._delivered_with_others(outcome.wakeup):
                    wakeup = _on_behalf(first.what, outcome.wakeup)
                    stack.append(_Task(wakeup, Permit(until=outcome.until), outcome.optional))
            elif isinstance(outcome, Busy) and not self._give_up(stack, locked=outcome.tree is None):
                return _End.BLOCKED
            if not stack:
                return _End.DONE
        return _End.OUT_OF_TURN

    def _give_up(self, stack: list[_Task], *, locked: bool) -> bool:
        """Put off all that waits for something busy. True if a task is left that can go on without it."""
        while stack:
            task = stack.pop()
            if put_off := PUT_OFF.get(type(task.what)):
                with suppress(Locked):
                    self.transact(partial(put_off, wakeup=task.what), patient=False)
            if task.optional:
                stack[-1].permit.waits = Waits.NECESSARY
                self._pace.hurries_until = monotonic() + AVOID_LOCKS_FOR if locked else self._pace.hurries_until
                return True
        return False

    def _delivered_with_others(self, wakeup: Wakeup) -> bool:
        if not isinstance(wakeup, Deliver):
            return False
        pace, message = self._pace, wakeup.message
        if message not in pace.done:
            # The range reaches past the messages that other workers' batches may be holding.
            result = self._batch(message, message + 4 * pace.size, pace.size, eager=True)
            pace.learn(result or Result([], [message], []))
        done = message in pace.done
        pace.done.discard(message)
        return done

    def _deliver_range(self, wakeup: DeliverRange, *, helping: bool) -> None:
        stalled = False
        while result := self._batch(wakeup.first, wakeup.last, inbox.RANGE, eager=False):
            if not result.left:
                return
            # The first goes alone, after whatever it waits for. The rest may have waited for no more than that.
            if not result.served and (
                stalled or self._work_through(_Task(Deliver(result.left[0])), helping) is not _End.DONE
            ):
                break
            stalled = not result.served
        self.transact(lambda work: messages.ring_singly(work.tx, wakeup.first, wakeup.last))

    def _batch(self, first: int, last: int, most: int, *, eager: bool) -> Result | None:
        if self.store.sqlite:
            return None
        try:
            batch = partial(deliver_batch, first=first, last=last, most=most, eager=eager)
            return self.transact(batch, permit=self._in_time(Permit()))
        except Overtook:
            return None
        except Unavailable:
            raise
        except Exception as error:
            log.error("A batch of deliveries crashed, so each of its messages goes alone. %s", described(error))
            return None

    def _in_time(self, permit: Permit) -> Permit:
        if permit.waits is Waits.ALL and monotonic() < self._pace.hurries_until:
            permit.waits = Waits.NECESSARY
        return permit

    def _attempt(self, task: _Task) -> Outcome:
        try:
            if callable(task.what):
                return self.transact(task.what, permit=self._in_time(task.permit), patient=False)
            return self._attempt_wakeup(task.what, self._in_time(task.permit))
        except Overtook as overtook:
            task.permit.routed.add(overtook.message)
            return First(Deliver(overtook.message))
        except Locked:
            return Busy(None)

    def _attempt_wakeup(self, wakeup: Wakeup, permit: Permit) -> Outcome:
        try:
            return self.transact(lambda work: TRANSACTIONS[type(wakeup)](work, wakeup), patient=False, permit=permit)
        except (Unavailable, Overtook):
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

    def on_tree(
        self,
        tree_id: int,
        function: Callable[[Work, StoredTree], T],
        missing: str,
        first: Callable[[Work, StoredTree], Outcome] | None = ordering.before_repair,
    ) -> T:
        """Act on a tree between two steps, after what `first` names. The caller helps an unfinished step along."""
        results: list[T] = []

        def run(work: Work) -> Outcome:
            tree = work.lock(tree_id)
            if tree is None:
                raise NotFound(missing)
            if tree.halted:
                raise Halted(f'Instance "{tree.root.id}" is halted. Retry its step_crashed incident, or cancel it.')
            if tree.step:
                if waiting := ordering.before_start(work, tree):
                    return waiting
                work.step(tree)
                return Again()
            if first and (waiting := first(work, tree)):
                return waiting
            results.append(function(work, tree))
            return None

        self.in_turn(run)
        return results[-1]


def _log(work: Work) -> None:
    for message in work.tx.settled:
        level = logging.DEBUG if message.state is State.DELIVERED else logging.INFO
        log.log(level, "Message %r is %s.", message.id, message.state, extra={"message_id": message.id})
    for tree in work.trees.values():
        for incident in tree.new_incidents:  # Its own words may quote a variable, so they stay out of the log.
            incident_id, instance_id = public_id(tree.id, incident.id), tree.instance(incident.instance).id
            details = (incident_id, incident.code.value, incident.element_id, instance_id)
            ids = dict(zip(("incident_id", "code", "element_id", "instance_id"), details, strict=True))
            log.error("Incident %s: %s at %r in instance %r.", *details, extra=ids)


def _is_same(one: object, other: Wakeup) -> bool:
    return other in (one, replace(one, again=False) if isinstance(one, Advance | Deliver | Fire | Notify) else None)


def _on_behalf(asker: object, first: Wakeup) -> Wakeup:
    """What has to come first may be what the earlier task was lost to."""
    if getattr(asker, "again", False) and isinstance(first, Advance | Fire | Notify):
        return replace(first, again=True)
    return first
