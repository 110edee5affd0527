"""Routing one message: to a subscription, else to a start event, else into holding."""

from collections.abc import Sequence
from itertools import takewhile

from orchestrator.engine import catching, held, routing
from orchestrator.engine.envelope import OnMany
from orchestrator.engine.state import Kind, Waiter
from orchestrator.models import messages, receipts, signals
from orchestrator.models.candidates import Found
from orchestrator.models.messages import State, StoredMessage
from orchestrator.models.receipts import Receipt
from orchestrator.models.transaction import Transaction, require
from orchestrator.models.tree import StoredTree
from orchestrator.models.wakeups import Deliver, Fire, Notify
from orchestrator.service import matching, suspects
from orchestrator.service.start_or_hold import start_or_hold
from orchestrator.service.work import Again, Busy, First, Outcome, Work, next_look


def deliver(work: Work, wakeup: Deliver) -> Outcome:
    tx = work.tx
    message = messages.load_unsettled(tx, wakeup.message)
    if message is None:
        return None
    if message.catalog < tx.catalog.version:
        require(messages.derive_again(tx, message))
    if earlier := messages.first_in_line(tx, message, State.PENDING):
        return First(Deliver(earlier))
    if message.on_many is OnMany.EACH and message.state is State.PENDING:
        return _deliver_to_each(work, message)

    winners = matching.Match(tx, message).winners()
    if not winners:
        return start_or_hold(work, message)
    if waiting := _earlier_work(tx, message, winners):
        return waiting
    # A held message goes to the first subscription that opened, even if a second has opened before we looked.
    if len(winners) > 1 and message.on_many is OnMany.REFUSE and message.state is State.PENDING:
        require(messages.settle(tx, message, State.AMBIGUOUS))
        return None
    return _serve(work, message, winners[0], last=True)


def _earlier_work(tx: Transaction, message: StoredMessage, winners: Sequence[Found]) -> Outcome:
    """What may still change who the winners are."""
    for winner in (each for each in winners if not each.halted):
        if winner.busy:
            return Busy(winner.tree)
        if winner.earliest_due and winner.earliest_due < message.accepted_at:
            return First(Fire(winner.tree))
        if (signal := signals.first_pending(tx, winner.tree)) and signals.precedes(signal, message):
            return First(Notify(signal.seq, winner.tree))
    earlier = messages.first_in_line(tx, message, State.HELD)
    held_one = messages.load_unsettled(tx, earlier) if earlier else None
    return First(Deliver(held_one.seq)) if held_one and routing.judge(held_one, winners[0]).accepts else None


def _older_held(tx: Transaction, tree: StoredTree, message: StoredMessage, subscription: Waiter) -> int | None:
    """An older held message for another catch of the same track, such as another arm of its gateway."""
    track = tree.track(subscription.track)
    others = [each for each in tree.waiters_of(track) if each.kind is Kind.MESSAGE] if track else []
    if len(others) < 2:
        return None
    for older in takewhile(lambda each: each.seq < message.seq, messages.held_at(tx, tree.addresses_to(others))):
        waiting = held.candidates(tree, [each for each in others if routing.in_time(older, each)])
        if older.accepted_at <= message.accepted_at and routing.winners(older, waiting):
            return older.seq
    return None


def _serve(work: Work, message: StoredMessage, winner: Found, *, last: bool) -> Outcome:
    tx, tree = work.tx, work.lock(winner.tree)
    if tree is None:
        return Again()
    if tree.halted:
        return _pass_over(tx, message, winner, last=last)
    if tree.step:
        return Busy(tree.id)
    if tree.may_have_timer_before(message.accepted_at):
        return First(Fire(tree.id))
    # Match again under the lock: the subscription may have closed, or its instance learned a key.
    subscription = tree.waiter(winner.subscription.id)
    verdict = subscription and routing.judge(message, held.candidates(tree, [subscription])[0])
    if not (subscription and verdict and verdict.accepts):
        return Again()
    if older := _older_held(tx, tree, message, subscription):
        return First(Deliver(older))
    if suspects.counted(work, message):
        return Again()

    receiver = tree.instance(subscription.instance)
    if last:
        require(tree.claim(message, receiver))
    else:
        _add_receipt(tx, message, winner, Receipt.SERVED, verdict)
    work.step(tree, lambda run: catching.deliver(run, subscription, message))
    return None if last else Again()


def _add_receipt(
    tx: Transaction, message: StoredMessage, winner: Found, outcome: Receipt, verdict: routing.Verdict
) -> None:
    earlier = receipts.first(tx, message.seq)
    shared, tick = verdict is routing.Verdict.SHARES_KEY, earlier.tick if earlier else tx.moment.tick
    require(messages.change(tx, message, wake_at=None, rung_at=tx.now, attempts=0))
    require(receipts.add(tx, message.seq, winner.tree, winner.instance.id, outcome, shared_key=shared, tick=tick))


def _pass_over(tx: Transaction, message: StoredMessage, winner: Found, *, last: bool) -> Outcome:
    """Waiting for a halted tree would hold up the rest of the line, and the timers of trees that also accept it."""
    if last:
        _fail_at(tx, message, winner.instance.id)
        return None
    _add_receipt(tx, message, winner, Receipt.HALTED, routing.judge(message, winner))
    return Again()


def _fail_at(tx: Transaction, message: StoredMessage, instance_id: str) -> None:
    reason = f'It is for instance "{instance_id}", which was halted. Retry the step_crashed incident, then replay it.'
    require(messages.settle(tx, message, State.FAILED, reason=reason))


def _deliver_to_each(work: Work, message: StoredMessage) -> Outcome:
    """One tree per transaction, out of those that were waiting when the first was served."""
    tx = work.tx
    first = receipts.first(tx, message.seq)
    match = matching.Match(tx, message, first.tick if first else None)
    winners = match.further(bool(first.shared_key)) if first else match.winners()
    if winners:
        return _earlier_work(tx, message, winners[:1]) or _serve(work, message, winners[0], last=False)
    if first is None:
        # Another worker may have served the only tree just now. Once the row is locked, its receipt can be seen.
        require(messages.change(tx, message, attempts=message.attempts) and not receipts.first(tx, message.seq))
        return start_or_hold(work, message)
    if missed := receipts.first(tx, message.seq, Receipt.HALTED):
        _fail_at(tx, message, missed.instance_id)
    else:
        require(messages.settle(tx, message, State.DELIVERED))
    return None


def put_off(work: Work, wakeup: Deliver) -> None:
    if message := messages.load_unsettled(work.tx, wakeup.message):
        wake_at = next_look(message.accepted_at, work.tx.now, 0.1, 2.0)
        messages.change(work.tx, message, wake_at=wake_at, rung_at=None)
