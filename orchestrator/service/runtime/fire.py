"""Firing timers. Time decides races: what was accepted before a timer's due time takes effect before it."""

from datetime import datetime, timedelta
from functools import partial

from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.schedules import next_due
from orchestrator.engine import moments
from orchestrator.engine.events import catching
from orchestrator.engine.moments import Moment
from orchestrator.engine.state import instances
from orchestrator.engine.state.entities import InstanceState, Waiter
from orchestrator.models.deployments import deployments
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import signals
from orchestrator.models.messages.candidates import Unsettled
from orchestrator.models.scheduling import outbox
from orchestrator.models.scheduling.earlier import Source, Trigger
from orchestrator.models.scheduling.wakeups import Fire, Notify, StartByTimer
from orchestrator.service.messages import accept, matching
from orchestrator.service.runtime import failures
from orchestrator.service.runtime.ordering import Earlier, note_backlog
from orchestrator.service.runtime.outcomes import Again, First, Outcome, Waits
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork

LOOK_AHEAD = timedelta(seconds=10)


def fire(work: UnitOfWork, wakeup: Fire) -> Outcome:
    """Each due clone is a step of its own, and they fire in due order."""
    tx, tree = work.tx, work.lock(wakeup.tree)
    if tree is None or tree.step or tree.suspended:  # The end of either will ask for this again.
        return None
    if tree.root.state is not InstanceState.ACTIVE or tree.earliest_due is None or tree.earliest_due > tx.now:
        return None
    # Asking only a little way ahead keeps the cost apart from the length of a backlog.
    if (first := next(tree.due_timers(tx.now), None)) is None:
        tree.earliest_due = tree.waiters.next_stored_due(tx.now)
        return None
    note_backlog(work, tree.group, moments.firing(first))
    until = min(tx.now, moments.firing(first).at + LOOK_AHEAD)
    before = Earlier(work, tree.group, Moment(until, tx.moment.tick), but_tree=tree.id)
    rivals = _Rivals(work, tree, until)
    for timer in tree.due_timers(tx.now):
        assert timer.due_at is not None
        tree.earliest_due, moment = timer.due_at, moments.firing(timer)
        if work.permit.until and timer.due_at > work.permit.until.at:  # It has a task of its own.
            return None
        if tree.step or work.budget <= 0 or moment.at > until or rivals.may_have_grown(timer, before):
            tx.wakeups += [] if tree.step else [Fire(tree.id)]
            return None
        own = Trigger(moment, Fire(tree.id), Source.TIMER, tree.waiters.seq_of(timer))
        if waiting := rivals.first(timer) or before.in_group_for(own):
            return waiting
        if not tree.stepped and failures.counted_first(work, tree, lost=wakeup.again):
            return Again()
        work.step(tree, partial(catching.trigger, waiter=timer, payload={}), moment)
    tree.earliest_due = tree.waiters.next_stored_due(tx.now)
    return None


class _Rivals:
    """The oldest message and the oldest signal that are on their way to a tree."""

    def __init__(self, work: UnitOfWork, tree: StoredTree, until: datetime) -> None:
        self._work, self._tree = work, tree
        self._unsettled = self._message = self._signal = None
        if not (tree.group.isolated or work.permit.waits is Waits.NOTHING):
            self._unsettled = Unsettled(work.tx, until)
            self._message = matching.first_for(work.tx, tree.id, self._unsettled)
            self._signal = signals.first_pending(work.tx, tree.id, until)

    def first(self, timer: Waiter) -> Outcome:
        message, signal, tree = self._message, self._signal, self._tree
        if signal and not moments.fires_before(timer, signals.moment_of(signal)):
            return First(Notify(signal.seq, tree.id))
        if message is None or moments.fires_before(timer, message.moment, message=True):
            return None
        if moments.fires_before(timer, message.moment) and not matching.Match(self._work.tx, message).in_tree(tree.id):
            return None  # Only a message that the tree accepts wins a tie.
        return First(message.wakeup)

    def may_have_grown(self, timer: Waiter, before: Earlier) -> bool:
        """Whether the firings so far have thrown something, or opened a wait that has a rival of its own."""
        tree = self._tree
        assert timer.due_at is not None
        thrown = [(each.moment, 0) for each in (*tree.messages[:1], *tree.signals[:1])]
        if tree.awaits_new_signal or any(before.must_wait((moments.firing(timer), 0), each) for each in thrown):
            return True
        pending = self._unsettled is not None and self._unsettled.may_have_pending(timer.due_at)
        return bool(tree.offered) and (self._work.left_held or pending)


def put_off(work: UnitOfWork, wakeup: Fire) -> None:
    outbox.put_off_timers(work.tx, wakeup.tree, work.tx.now + PAUSE)


def start_by_timer(work: UnitOfWork, wakeup: StartByTimer) -> Outcome:
    tx = work.tx
    timer = deployments.lock_start_timer(tx, wakeup.start_event)
    if timer is None or timer.due_at is None or timer.due_at > tx.now:  # Replaced by a newer version, or fired already.
        return None
    try:
        following = next_due(timer.cycle, timer.armed_at, tx.settings.zone, tx.now) if timer.cycle else None
    except ScheduleError:  # Past the end of the calendar.
        following = None
    deployments.move_start_timer(tx, timer.seq, following)
    deployed = tx.catalog.process(timer.definition)
    moment = max(moments.deadline(timer.due_at), tx.catalog.deployment_of(deployed).following)
    if tree := accept.new_tree(work, deployed, moment):
        instances.add_first_step(tree, {}, (timer.element_id, timer.event))
    return None
