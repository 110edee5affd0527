"""Doing the work of a wakeup or a caller's request, and before it whatever the order of triggers puts first."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache, partial
from math import inf
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from orchestrator.errors import InvalidInput, NotFound, Unavailable
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import inbox, messages
from orchestrator.models.newer_data import NewerData
from orchestrator.models.scheduling import outbox
from orchestrator.models.scheduling.wakeups import (
    Advance,
    Broadcast,
    Deliver,
    DeliverRange,
    Fire,
    Notify,
    Prune,
    RecheckHeld,
    StartByTimer,
    Sweep,
    Wakeup,
)
from orchestrator.models.store import Locked, Store
from orchestrator.service.messages import batching, broadcast, deliver, recheck_held
from orchestrator.service.operations import prune
from orchestrator.service.runtime import advance, failures, fire, ordering, sweep
from orchestrator.service.runtime.catching_up import CatchUp
from orchestrator.service.runtime.outcomes import Again, Busy, First, Outcome, Overtook, Permit, Waits
from orchestrator.service.runtime.transactions import Transactions
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork

T = TypeVar("T")

log = logging.getLogger("orchestrator")

TURN = 100  # Transactions after which a task goes to the back of the queue, so that others keep moving.
LONGEST_REQUEST = 300.0  # Seconds for which a caller does the work that has to come before its own.
AVOID_LOCKS_FOR = 10.0  # Seconds without optional waits, after one of them has met a frozen worker's lock.

TRANSACTIONS: dict[type, Callable[[UnitOfWork, Any], Outcome]] = {
    Advance: advance.advance,
    Deliver: deliver.deliver,
    RecheckHeld: recheck_held.recheck_held,
    Broadcast: broadcast.broadcast,
    Notify: broadcast.notify,
    Fire: fire.fire,
    StartByTimer: fire.start_by_timer,
    Sweep: sweep.sweep,
    Prune: prune.prune,
}
PUT_OFF: dict[type, Callable[..., None]] = {
    Advance: advance.put_off,
    Deliver: deliver.put_off,
    Notify: broadcast.put_off,
    Fire: fire.put_off,
}

_LAST_MET_A_LOCK: WeakKeyDictionary[Store, float] = WeakKeyDictionary()  # On the monotonic clock.


class _End(Enum):
    DONE = auto()
    BLOCKED = auto()
    OUT_OF_TURN = auto()


@dataclass(slots=True)
class _Task:
    """A wakeup, or a caller's own transaction. The task below an `optional` one can go on without it."""

    what: Wakeup | Callable[[UnitOfWork], Outcome]
    permit: Permit = field(default_factory=Permit)
    optional: bool = False
    earlier: list[Wakeup] = field(default_factory=list)  # To be done before its next attempt, the last one first.


class Halted(InvalidInput):
    """Nothing can be done to the tree before its incident is retried."""


class Dispatcher(Transactions):
    """Keeps a stack of tasks, each of which waits for the one above it."""

    _newer: NewerData | None = None  # Why some work was left to a later release.

    def perform(self, wakeup: Wakeup, *, helping: bool = False, may_linger: bool = False) -> None:
        """Do the work that a wakeup stands for, and before it whatever has to come first.

        What finds its tree busy is put off, so that the worker can serve other trees. A `helping` dispatcher runs the
        tree's step instead. Only a worker `may_linger`; see `batching`.
        """
        if isinstance(wakeup, DeliverRange):
            self._deliver_range(wakeup, helping=helping)
        elif self._delivered_with_others(wakeup, may_linger=may_linger):
            return
        elif self._work_through(_Task(wakeup), helping) is _End.OUT_OF_TURN:
            self.wakeups.append(wakeup)

    def try_in_turn(self, function: Callable[[UnitOfWork], Outcome]) -> bool:
        """Run a transaction after what has to come first. False if that cannot be done soon."""
        return self._work_through(_Task(function), helping=False) is _End.DONE

    def in_turn(self, function: Callable[[UnitOfWork], Outcome], *, overtaking: bool = False) -> None:
        """The same for a caller, who cannot be put off. One that is `overtaking` goes ahead rather than give up."""
        task, deadline = _Task(function), monotonic() + LONGEST_REQUEST
        while (end := self._work_through(task, helping=True)) is not _End.DONE:
            self.publish()
            if self._newer and end is _End.BLOCKED:
                raise self._newer
            if overtaking and (end is _End.BLOCKED or monotonic() > deadline - LONGEST_REQUEST / 2):
                task.permit.waits = Waits.NOTHING
            elif task.permit.waits is Waits.ALL:
                task.permit.waits = Waits.NECESSARY
            if monotonic() > deadline:
                raise Unavailable("Workers are far behind with what came before this request. Nothing of it was done.")

    def soon(self, function: Callable[[UnitOfWork], Outcome], seconds: float, *, overtaking: bool = False) -> bool:
        """As `in_turn`, for a task that can come back. False if the earlier work takes more than about `seconds`."""
        task = _Task(function)
        if (end := self._work_through(task, True, monotonic() + seconds / 2)) is _End.DONE:
            return True
        task.permit.waits = Waits.NOTHING if overtaking and end is _End.BLOCKED else Waits.NECESSARY
        task.earlier = []
        return self._work_through(task, True, monotonic() + seconds / 2) is _End.DONE

    def _work_through(self, first: _Task, helping: bool, deadline: float = inf) -> _End:
        stack = [first]
        with CatchUp(self) as catch_up:
            for _ in range(TURN):
                task = stack[-1]
                if task.earlier:
                    if self._delivered_with_others(wakeup := task.earlier.pop()):
                        continue
                    stack.append(task := _Task(wakeup, optional=True))
                outcome = self._attempt(task)
                if isinstance(outcome, Busy) and outcome.tree and helping:
                    outcome = First(Advance(outcome.tree))
                # A task that was lost may have died in a drain, where no attempt is counted.
                backlog = 0 if getattr(first.what, "again", False) else task.permit.backlog
                if outcome is None:
                    stack.pop()
                elif isinstance(outcome, First) and not (outcome.group and backlog and catch_up.drained(backlog)):
                    if not catch_up.allows(outcome):
                        break
                    self._put_first(stack, outcome)
                elif isinstance(outcome, Busy) and not self._give_up(stack, locked=outcome.tree is None):
                    return _End.BLOCKED
                if not stack:
                    if backlog and not callable(first.what):
                        self.publish()
                        catch_up.drain_ahead(backlog)
                    return _End.DONE
                if monotonic() > deadline:
                    break
        return _End.OUT_OF_TURN

    def _put_first(self, stack: list[_Task], first: First) -> None:
        if any(_is_same(each.what, first.wakeup) for each in stack):  # They wait for each other.
            stack[-1].permit.waits = Waits.NOTHING
            return
        stack[-1].earlier = list(reversed(first.then))
        if not self._delivered_with_others(first.wakeup):
            wakeup = failures.on_behalf_of(stack[0].what, first.wakeup)
            stack.append(_Task(wakeup, Permit(until=first.until), first.optional))

    def _give_up(self, stack: list[_Task], *, locked: bool) -> bool:
        """Put off all that waits for something busy. True if a task is left that can go on without it."""
        while stack:
            task = stack.pop()
            if put_off := PUT_OFF.get(type(task.what)):
                with suppress(Locked, NewerData):
                    self.transact(partial(put_off, wakeup=task.what), outwait_locks=False)
            if task.optional:
                stack[-1].permit.waits, stack[-1].earlier = Waits.NECESSARY, []
                if locked:
                    _LAST_MET_A_LOCK[self.store] = monotonic()
                return True
        return False

    def _delivered_with_others(self, wakeup: Wakeup, *, may_linger: bool = False) -> bool:
        return (
            isinstance(wakeup, Deliver)
            and wakeup.if_pending
            and batching.delivered_with_others(self, wakeup.message, self._eased(Permit()), may_linger=may_linger)
        )

    def _deliver_range(self, wakeup: DeliverRange, *, helping: bool) -> None:
        stalled = False
        while result := batching.attempt(
            self, wakeup.first, wakeup.last, inbox.RANGE, self._eased(Permit()), eager=False
        ):
            if not result.left:
                return
            # The first goes alone, after whatever it waits for. The rest may have waited for no more than that.
            alone = _Task(Deliver(result.left[0], if_pending=True))
            if not result.served and (stalled or self._work_through(alone, helping) is not _End.DONE):
                break
            stalled = not result.served
        self.transact(lambda work: messages.enqueue_singly(work.tx, wakeup.first, wakeup.last))

    def _eased(self, permit: Permit) -> Permit:
        met = _LAST_MET_A_LOCK.get(self.store)
        if permit.waits is Waits.ALL and met is not None and monotonic() < met + AVOID_LOCKS_FOR:
            permit.waits = Waits.NECESSARY
        return permit

    def _attempt(self, task: _Task) -> Outcome:
        try:
            if callable(task.what):
                return self.transact(task.what, permit=self._eased(task.permit), outwait_locks=False)
            return self._attempt_wakeup(task.what, self._eased(task.permit))
        except Overtook as overtook:
            first, *then = overtook.messages
            task.permit.routed.add(first.message)
            return First(first, then=tuple(then))
        except Locked:
            return Busy(None)
        except NewerData as error:
            self._leave_to_later_release(task.what, error)
            return Busy(None)

    def _leave_to_later_release(self, what: object, error: NewerData) -> None:
        """The work is put off like that of a busy tree, so that the sweep does not count it as a crash."""
        self._newer = error
        _warn_once(str(error))
        if isinstance(what, Advance):  # A busy tree's step has a worker. This one has none.
            self.transact(lambda work: outbox.put_off_step(work.tx, what.tree, work.tx.now + PAUSE))

    def _attempt_wakeup(self, wakeup: Wakeup, permit: Permit) -> Outcome:
        try:
            return self.transact(
                lambda work: TRANSACTIONS[type(wakeup)](work, wakeup), outwait_locks=False, permit=permit
            )
        except (Unavailable, Overtook):
            raise
        except Exception as error:
            if not isinstance(wakeup, failures.Trigger):
                raise
            failures.log_crash(wakeup, error)
            self.transact(partial(failures.count_crash, wakeup=wakeup, error=error))
            return Again()

    def on_tree(
        self,
        tree_id: int,
        function: Callable[[UnitOfWork, StoredTree], T],
        missing: str,
        first: Callable[[UnitOfWork, StoredTree], Outcome] | None = ordering.before_repair,
    ) -> T:
        """Act on a tree between two steps, after what `first` names. The caller helps an unfinished step along."""
        results: list[T] = []

        def run(work: UnitOfWork) -> Outcome:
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

    def finish_step(self, tree_id: int, missing: str) -> None:
        """For a repair whose step takes more than one chunk."""
        self.on_tree(tree_id, lambda work, tree: None, missing, first=None)


@lru_cache(maxsize=100)
def _warn_once(reason: str) -> None:
    log.warning("Some work is left to other workers. %s", reason)


def _is_same(one: object, other: Wakeup) -> bool:
    if isinstance(one, Deliver) and isinstance(other, Deliver):
        return one.message == other.message
    return other in (one, replace(one, again=False) if isinstance(one, Advance | Fire | Notify) else None)
