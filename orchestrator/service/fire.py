"""Firing timers. Time decides races: what was accepted before a timer's due time takes effect before it."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.schedules import next_due
from orchestrator.engine import catching, instances
from orchestrator.models import deployments, signals
from orchestrator.models.candidates import Unsettled
from orchestrator.models.transaction import Transaction
from orchestrator.models.tree import StoredTree
from orchestrator.models.wakeups import Deliver, Fire, Notify, StartByTimer, Wakeup
from orchestrator.service import accept, halting, matching
from orchestrator.service.work import Again, First, Outcome, Work


class _Rival(NamedTuple):
    accepted_at: datetime
    wakeup: Wakeup


def fire(work: Work, wakeup: Fire) -> Outcome:
    """Each due clone is a step of its own, and they fire in due order."""
    tx, tree = work.tx, work.lock(wakeup.tree)
    if tree is None or tree.step:  # The end of the step will ask for this again.
        return None
    if tree.earliest_due is None or tree.earliest_due > tx.now:
        return None
    unsettled = Unsettled(tx, tx.now)
    rival = _first_rival(tx, tree, unsettled)
    subscribed = False
    for timer in tree.due_timers(tx.now):
        assert timer.due_at is not None
        if rival and rival.accepted_at <= timer.due_at:
            tree.earliest_due = timer.due_at
            return First(rival.wakeup)
        # A subscription that an earlier firing has opened may have a rival of its own.
        contested = subscribed and (work.left_held or unsettled.may_have_pending(timer.due_at))
        if tree.step or work.budget <= 0 or contested:
            tree.earliest_due = timer.due_at
            tx.wakeups += [] if tree.step else [Fire(tree.id)]
            return None
        if not tree.stepped and halting.counted(work, tree, again=wakeup.again):
            return Again()
        work.step(tree, partial(catching.trigger, waiter=timer, payload={}))
        subscribed = bool(tree.offered)
    tree.earliest_due = tree.waiters.next_stored_due(tx.now)
    return None


def _first_rival(tx: Transaction, tree: StoredTree, unsettled: Unsettled) -> _Rival | None:
    """The oldest message or signal that is on its way to this tree."""
    rivals = []
    if message := matching.first_for(tx, tree.id, unsettled):
        rivals.append(_Rival(message.accepted_at, Deliver(message.seq)))
    if signal := signals.first_pending(tx, tree.id):
        rivals.append(_Rival(signal.accepted_at, Notify(signal.seq, tree.id)))
    return min(rivals, key=lambda rival: rival.accepted_at, default=None)


def start_by_timer(work: Work, wakeup: StartByTimer) -> Outcome:
    tx = work.tx
    timer = deployments.lock_start_timer(tx, wakeup.start_event)
    if timer is None or timer.due_at is None or timer.due_at > tx.now:  # Replaced by a newer version, or fired already.
        return None
    try:
        following = next_due(timer.cycle, timer.armed_at, tx.settings.zone, tx.now) if timer.cycle else None
    except ScheduleError:  # Past the end of the calendar.
        following = None
    deployments.move_start_timer(tx, timer.seq, following)
    if tree := accept.plant(work, tx.catalog.process(timer.definition)):
        instances.plant(tree, {}, (timer.element_id, timer.event))
    return None
