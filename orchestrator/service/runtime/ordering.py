"""Letting earlier triggers take effect first, so that a backlog changes when things happen and not what happens.

A trigger waits, by doing the earlier work itself, for:

1. The earlier triggers of its own tree.
2. All earlier triggers of its group, where they may change who gets a message: when its trees throw to each other, and
   for a message that does not name exactly one waiting subscription.
3. Otherwise the same, since two trees may wait for one message with one key, but with two exceptions. It does not wait
   for a long step or a frozen worker, so that one tree cannot stop the others. And it does not wait for other trees'
   messages where no message can lead to a wait for a message, so that workers deliver those side by side.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import cached_property, partial

from orchestrator.engine import moments
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import Kind
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import signals
from orchestrator.models.scheduling import earlier
from orchestrator.models.scheduling.earlier import Source, Trigger
from orchestrator.models.scheduling.wakeups import Advance, Broadcast, Deliver, Fire, Notify
from orchestrator.models.transaction import Transaction
from orchestrator.service.runtime.outcomes import Busy, First, Outcome, Waits
from orchestrator.service.runtime.unit_of_work import UnitOfWork

BEHIND = timedelta(seconds=0.05)  # A group whose oldest trigger is older than this has a backlog.

Position = tuple[Moment, int]  # A moment, and the number of a message.


def side_by_side(tx: Transaction) -> bool:
    """SQLite and the sandbox, which bring their own clock, have one writer and so nothing to gain."""
    return tx.clock is None


def note_backlog(work: UnitOfWork, group: Group, oldest: Moment) -> None:
    if work.tx.now - oldest.at > BEHIND:
        work.permit.backlog = group.definitions[0]


class Earlier:
    """What has yet to take effect in a group, as one trigger sees it. Ask this before looking for its receiver."""

    def __init__(
        self,
        work: UnitOfWork,
        group: Group,
        moment: Moment,
        message: int = 0,
        *,
        messages: int = 1,
        but_tree: int = 0,
        none: bool = False,
    ) -> None:
        """`none` says that another statement has just shown that there are no earlier triggers."""
        self._work = work
        self._group = group
        self._position = (moment, message)
        self._find = partial(earlier.oldest, work.tx, group, moment, message, messages=messages, but_tree=but_tree)
        self.triggers = [] if none else self._find()
        if not group.isolated:
            note_backlog(work, group, self.triggers[0].moment if self.triggers else moment)
        work.behind = work.behind or (messages == 1 and any(each.message for each in self.triggers))

    def in_group(
        self, *, strict: bool = False, position: Position | None = None, but: Callable[[Trigger], bool] | None = None
    ) -> Outcome:
        """Rules 2 and 3. `position` is one before that which was first asked about."""
        position = position or self._position
        optional = not (strict or self._group.throws_to_itself)

        def first_of(triggers: list[Trigger]) -> Trigger | None:
            others = (each for each in triggers if not (but and but(each)))
            return next((each for each in others if self.must_wait(position, each.position, strict=strict)), None)

        first = first_of(self.triggers)
        if first and optional:
            first = first_of(self._ready)
        if first is None:
            return None
        if first.begun:
            return Busy(first.tree)
        return First(first.wakeup, position[0], optional, self._group.definitions[0])

    def in_group_for(self, own: Trigger) -> Outcome:
        """The same for a trigger that is no pending message, and so may share its moment with other trees'.

        Workers take those side by side. A single writer takes them in one fixed order, so that its runs repeat.
        """
        if waiting := self.in_group(position=own.position):
            return waiting
        if side_by_side(self._work.tx) or self._work.permit.waits is not Waits.ALL:
            return None
        first = next((each for each in self.triggers if each.moment == own.moment and not each.begun), own)
        goes_first = first.wakeup != own.wakeup and (first.source, first.seq) <= (own.source, own.seq)
        return First(first.wakeup, own.moment, optional=True) if goes_first else None

    def must_wait(self, position: Position, other: Position, *, strict: bool = False) -> bool:
        if other >= position or self._work.permit.waits is Waits.NOTHING:
            return False
        if strict or self._group.throws_to_itself:
            return True
        may_pass = bool(other[1]) and self._group.waits_once and side_by_side(self._work.tx)
        return self._work.permit.waits is Waits.ALL and not may_pass

    def in_tree(self, tree: StoredTree, *, timers: bool = True) -> Outcome:
        """Rule 1, for a tree that is locked and has no step."""
        tx, (moment, message) = self._work.tx, self._position
        if self._work.permit.waits is Waits.NOTHING or tree.suspended:
            return None
        if timers and tree.may_have_timer_by(moment.at):
            if tree.timer_before(moment, message=bool(message)):
                return First(Fire(tree.id), moment)
            if next(tree.due_timers(moment.at), None) is None:
                tree.forget_earliest_due(moment.at)
        if any(isinstance(each.wakeup, Broadcast | Notify) for each in self.triggers):
            signal = signals.first_pending(tx, tree.id, moment.at)
            if signal and (signals.moment_of(signal), 0) < self._position:
                return First(Notify(signal.seq, tree.id), moment)
        if any(each.message for each in self.triggers):
            seq = earlier.message_for(tx, tree, self._group, moment, message)
            return First(Deliver(seq, if_pending=True), moment) if seq else None
        return None

    def without_any(self, trees: list[StoredTree]) -> list[StoredTree]:
        """Those that rule 1 does not hold up, of trees that are locked, have no step and have all waiters loaded."""
        tx, (moment, message) = self._work.tx, self._position
        held_up = set()
        if any(isinstance(each.wakeup, Broadcast | Notify) for each in self.triggers):
            held_up |= signals.on_their_way_to(tx, [tree.id for tree in trees], moment.at)
        if any(each.message for each in self.triggers):
            held_up |= earlier.with_message(tx, trees, moment, message)
        for tree in trees:
            timers = (each.due_at for each in tree.waiters.loaded.values() if each.kind is Kind.TIMER)
            if any(due_at and due_at <= moment.at for due_at in timers):
                held_up.add(tree.id)
        return [tree for tree in trees if tree.suspended or tree.id not in held_up]

    @cached_property
    def _ready(self) -> list[Trigger]:
        return self._find(ready_only=True)


def caused_by(tree: StoredTree) -> Position | None:
    """The first trigger that this transaction's steps have left for later, which no query shows yet."""
    caused = [each.moment for each in (*tree.messages, *tree.signals)]
    if timer := tree.waiters.first_added_timer():
        caused.append(moments.firing(timer))
    frees_messages = (tree.root.start_key or tree.keeps_messages) and tree.has_ended_an_instance
    if tree.moment and (tree.step or frees_messages or any(each.queued for each in tree.tx.settled)):
        caused.append(tree.moment)
    return (min(caused), 0) if caused else None


def before_start(work: UnitOfWork, tree: StoredTree) -> Outcome:
    """A step that has begun waits for nothing, so whatever waits for it cannot be waited for in turn."""
    if tree.moment is None or (tree.step and tree.step.began):
        return None
    own = Trigger(tree.moment, Advance(tree.id), Source.STEP, tree.id)
    return Earlier(work, tree.group, tree.moment).in_group_for(own)


def before_repair(work: UnitOfWork, tree: StoredTree) -> Outcome:
    before = Earlier(work, tree.group, work.tx.moment)
    return before.in_tree(tree) or before.in_group()


def before_cancel(work: UnitOfWork, tree: StoredTree) -> Outcome:
    """It overtakes a step that may be crashing its workers, and a long one that nothing else is waiting for."""
    if tree.halted or tree.attempts or work.permit.waits is Waits.NOTHING:
        return None
    if tree.step is None:
        return before_repair(work, tree)
    others = Earlier(work, tree.group, work.tx.moment).triggers
    awaited = any(each.source in (Source.MESSAGE, Source.SIGNAL) for each in others)
    return First(Advance(tree.id)) if awaited or tree.may_have_timer_by(work.tx.now) or not tree.step.began else None


def before_attempt(work: UnitOfWork, tree: StoredTree) -> Outcome:
    return Earlier(work, tree.group, work.tx.moment).in_tree(tree)


def before_result(work: UnitOfWork, tree: StoredTree, waiter_id: int, *, from_outside: bool) -> Outcome:
    """A job's work is done, so its result beats the overdue timers that guard it. A user task's does not."""
    tx, waiter = work.tx, tree.waiter(waiter_id)
    before = Earlier(work, tree.group, tx.moment)
    is_job = waiter is not None and waiter.kind is not Kind.USER_TASK
    if waiter and is_job and (timer := tree.timer_before(tx.moment)) and work.permit.waits is not Waits.NOTHING:
        around = tree.track(waiter.track)
        while around and around.id != timer.track:
            around = tree.track(around.parent) if around.parent else None
        if around is None:
            return First(Fire(tree.id), moments.firing(timer))
    waiting = before.in_tree(tree, timers=not is_job)
    if waiting is None and from_outside and tree.group.throws_to_itself:
        return before.in_group(but=lambda trigger: trigger.wakeup == Fire(tree.id))
    return waiting
