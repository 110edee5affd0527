"""Fanning a signal out: first to its start events, then to each tree that has a waiter which it is owed to."""

from orchestrator.engine import instances
from orchestrator.engine import signals as waking
from orchestrator.engine.state import Kind, frame_of
from orchestrator.models import signals
from orchestrator.models.candidates import Unsettled
from orchestrator.models.wakeups import Broadcast, Deliver, Fire, Notify
from orchestrator.service import accept, halting, matching
from orchestrator.service.work import Again, Busy, First, Outcome, Work, next_look
from orchestrator.values import decode

PAGE = 500


def broadcast(work: Work, wakeup: Broadcast) -> Outcome:
    tx = work.tx
    signal = signals.lock(tx, wakeup.signal)  # So that the end of its watch cannot overwrite a renewal.
    if signal is None:
        return None
    if not signal.started and signals.claim_starts(tx, signal.seq):
        for entrance in matching.entrances(tx, Kind.SIGNAL, signal.name):
            if tree := accept.plant(work, entrance.deployed):
                instances.plant(tree, {}, (entrance.element_id, entrance.event), frame_of(decode(signal.payload)))

    again = wakeup.again or (bool(signal.started) and not wakeup.after)  # A later search finds whom a task has missed.
    owed = signals.owed(tx, signal, wakeup.after, PAGE)
    trees = dict.fromkeys(row.tree for row in owed if row.tree != wakeup.notified)
    tx.wakeups += [Notify(signal.seq, tree, again) for tree in trees]
    if len(owed) == PAGE:
        tx.wakeups.append(Broadcast(signal.seq, owed[-1].seq, again, owed[-1].tree))
        signals.schedule(tx, signal.seq, pending=True, wake_at=None, rung_at=tx.now)
    elif owed or wakeup.after:  # Search once more, behind those tasks in the queue, to see that each did its work.
        put_off(work, wakeup)
    else:
        watched = tx.now - signal.accepted_at < signals.WATCHED_FOR
        wake_at = next_look(signal.accepted_at, tx.now, 5, 600, factor=4) if watched else None
        signals.schedule(tx, signal.seq, pending=False, wake_at=wake_at, rung_at=None)
    return None


def notify(work: Work, wakeup: Notify) -> Outcome:
    tx = work.tx
    signal, tree = signals.load(tx, wakeup.signal), work.lock(wakeup.tree)
    if signal is None or tree is None:
        return None
    if tree.step:
        return Busy(tree.id)
    if tree.may_have_timer_before(signal.accepted_at):
        return First(Fire(tree.id))
    if earlier := signals.first_pending(tx, tree.id, signal.tick):
        return First(Notify(earlier.seq, tree.id))
    if not tree.awaiting_signal(signal.seq, after=0, limit=1):
        return None
    message = matching.first_for(tx, tree.id, Unsettled(tx, signal.accepted_at))
    if message and not signals.precedes(signal, message):
        return First(Deliver(message.seq))
    if halting.counted(work, tree, again=wakeup.again):
        return Again()
    work.step(tree, lambda run: waking.receive(run, signal.seq, decode(signal.payload)))
    return None


def put_off(work: Work, wakeup: Broadcast | Notify) -> None:
    tx = work.tx
    if signal := signals.load(tx, wakeup.signal):
        signals.schedule(
            tx, signal.seq, pending=True, wake_at=next_look(signal.accepted_at, tx.now, 0.2, 5), rung_at=None
        )
