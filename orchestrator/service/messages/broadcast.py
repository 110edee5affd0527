"""Fanning a signal out: first to its start events, then to each tree that has a waiter which it is owed to."""

from orchestrator.engine.events import signals as waking
from orchestrator.engine.moments import MICROSECOND
from orchestrator.engine.state import instances
from orchestrator.engine.state.entities import Kind, frame_of
from orchestrator.models.erasure import signals as erased_signals
from orchestrator.models.messages import signals
from orchestrator.models.messages.candidates import Unsettled
from orchestrator.models.scheduling.earlier import Source, Trigger
from orchestrator.models.scheduling.wakeups import Broadcast, Notify
from orchestrator.models.transaction import Transaction
from orchestrator.service.messages import accept, matching
from orchestrator.service.runtime import failures
from orchestrator.service.runtime.ordering import Earlier
from orchestrator.service.runtime.outcomes import Again, Busy, First, Outcome, Waits
from orchestrator.service.runtime.unit_of_work import UnitOfWork, next_recheck
from orchestrator.values import decode

PAGE = 500


def broadcast(work: UnitOfWork, wakeup: Broadcast) -> Outcome:
    tx = work.tx
    signal = signals.lock(tx, wakeup.signal)  # So that the end of its watch cannot overwrite a renewal.
    if signal is None or not (signal.pending or signal.enqueued_at or wakeup.after):  # Finished since this was sent.
        return None
    moment, group = signals.moment_of(signal), tx.catalog.group_of_name(Kind.SIGNAL, signal.name)
    # An earlier trigger may yet open a waiter that the signal is owed to.
    undone = [each for each in Earlier(work, group, moment).triggers if each.moment < moment] if signal.pending else []
    owed = signals.owed(tx, signal, wakeup.after, PAGE)
    trees = list(dict.fromkeys(row.tree for row in owed if row.tree != wakeup.notified))
    # These trees may be about to wake for an earlier signal. Each signal of a backlog would enqueue them all.
    before = next((each for each in undone if each.source is Source.SIGNAL), None)
    if before and trees and not wakeup.after and work.permit.waits is Waits.ALL:
        return First(before.wakeup, optional=True, group=group.definitions[0])

    if not signal.started and signals.claim_starts(tx, signal.seq):
        _start_instances(work, signal)
    if signal.pending and not group.isolated:  # Every search for an earlier trigger has to pass over those.
        signals.finish_served(tx, group, (undone[0].moment if undone else moment).at - MICROSECOND, but=signal.seq)
    again = wakeup.again or (bool(signal.started) and not wakeup.after)  # A later search finds whom a task has missed.
    tx.wakeups += [Notify(signal.seq, tree, again) for tree in trees]
    if again:  # Such a task may have died in a drain, where no attempt is counted.
        work.permit.backlog = 0
    if len(owed) == PAGE:
        tx.wakeups.append(Broadcast(signal.seq, owed[-1].seq, again, owed[-1].tree))
        signals.schedule(tx, signal.seq, pending=True, wake_at=None, enqueued_at=tx.now)
    elif owed or undone or wakeup.after:  # Search once more, behind those tasks, to see that each did its work.
        _search_again(tx, signal)
    else:
        watched, soonest = tx.now - signal.accepted_at < signals.WATCHED_FOR, signals.FIRST_WATCH.total_seconds()
        wake_at = next_recheck(signal.accepted_at, tx.now, soonest, 600, factor=4) if watched else None
        signals.schedule(tx, signal.seq, pending=False, wake_at=wake_at, enqueued_at=None)
        if signal.erased:
            erased_signals.empty_if_done(tx, group, [signal.seq])
    return None


def _start_instances(work: UnitOfWork, signal: signals.StoredSignal) -> None:
    moment = signals.moment_of(signal)
    for start_point in matching.start_points(work.tx, Kind.SIGNAL, signal.name, moment):
        if tree := accept.new_tree(work, start_point.deployed, moment):
            tree.note_delivery(Kind.SIGNAL, signal)
            payload = frame_of(decode(signal.payload))
            instances.add_first_step(tree, {}, (start_point.element_id, start_point.event), payload)


def notify(work: UnitOfWork, wakeup: Notify) -> Outcome:
    tx = work.tx
    signal, tree = signals.load(tx, wakeup.signal), work.lock(wakeup.tree)
    if signal is None or tree is None:
        return None
    if tree.step:
        return Busy(tree.id)
    moment = signals.moment_of(signal)
    if not tree.awaiting_signal(signal.seq, after=0, limit=1):
        return None
    before, own = (
        Earlier(work, tree.group, moment),
        Trigger(moment, Notify(signal.seq, tree.id), Source.SIGNAL, signal.seq),
    )
    if waiting := before.in_tree(tree) or before.in_group_for(own):
        return waiting
    if work.permit.waits is not Waits.NOTHING:
        # Those of one moment, which one step has thrown, go by number. A held message may be on its way too.
        first = signals.first_pending(tx, tree.id, signal.accepted_at)
        if first and (signals.moment_of(first), first.seq) < (moment, signal.seq):
            return First(Notify(first.seq, tree.id))
        message = matching.first_for(tx, tree.id, Unsettled(tx, signal.accepted_at))
        if message and not signals.precedes(signal, message):
            return First(message.wakeup)
    if failures.counted_first(work, tree, lost=wakeup.again):
        return Again()
    tree.note_delivery(Kind.SIGNAL, signal)
    work.step(tree, lambda run: waking.receive(run, signal.seq, decode(signal.payload)), moment)
    return None


def put_off(work: UnitOfWork, wakeup: Notify) -> None:
    if signal := signals.load(work.tx, wakeup.signal):
        _search_again(work.tx, signal)


def _search_again(tx: Transaction, signal: signals.StoredSignal) -> None:
    wake_at = next_recheck(signal.accepted_at, tx.now, 0.2, 5)
    signals.schedule(tx, signal.seq, pending=True, wake_at=wake_at, enqueued_at=None)
