"""Routing one message: to a subscription, else to a start event, else into holding."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from orchestrator.engine import moments
from orchestrator.engine.events import catching, held, routing
from orchestrator.engine.events.envelope import OnMany
from orchestrator.engine.state.entities import ROOT, Kind, Waiter
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import messages, receipts
from orchestrator.models.messages.candidates import Found
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.messages.receipts import Receipt
from orchestrator.models.scheduling.earlier import Source, Trigger
from orchestrator.models.scheduling.wakeups import Deliver, Fire
from orchestrator.models.transaction import Transaction, require
from orchestrator.service.messages import matching, start_or_hold, suspended
from orchestrator.service.runtime import failures
from orchestrator.service.runtime.ordering import Earlier
from orchestrator.service.runtime.outcomes import Again, Busy, First, Outcome, Waits
from orchestrator.service.runtime.unit_of_work import UnitOfWork, next_recheck


def deliver(work: UnitOfWork, wakeup: Deliver) -> Outcome:
    tx = work.tx
    message = messages.load_unsettled(tx, wakeup.message)
    if message is None or (wakeup.if_pending and message.state is State.HELD):
        return None
    if message.catalog < tx.catalog.version:
        require(messages.derive_again(tx, message))
    if earlier := messages.first_in_line(tx, message, State.PENDING):
        return First(Deliver(earlier, if_pending=True))
    group = tx.catalog.group_of_name(Kind.MESSAGE, message.name)
    keeper = suspended.keeper_of(tx, message)
    before = Earlier(work, group, *message.position)
    if message.on_many is OnMany.EACH and message.state is State.PENDING:
        return _deliver_to_each(work, message, before, keeper)

    near = matching.may_have_receiver(tx, message)
    winners = suspended.without_served(tx, message, matching.Match(tx, message).winners()) if near else []
    if not winners:
        return _without_receiver(work, message, before, keeper, near=near)
    strict = message.state is State.PENDING and not (len(winners) == 1 and routing.names(message, winners[0]))
    if waiting := _earlier_work(tx, message, winners, before, strict=strict):
        return waiting
    # A held message goes to the first subscription that opened, even if a second has opened before we looked.
    if len(winners) > 1 and message.on_many is OnMany.REFUSE and message.state is State.PENDING:
        require(messages.settle(tx, message, State.AMBIGUOUS))
        return None
    return _serve(work, message, winners[0], before, last=True)


def _without_receiver(
    work: UnitOfWork, message: StoredMessage, before: Earlier, keeper: int | None, *, near: bool = True
) -> Outcome:
    """`near` says that some subscription stands at one of its routes."""
    tx = work.tx
    group, moment = tx.catalog.group_of_name(Kind.MESSAGE, message.name), start_or_hold.moment_of(tx, message)
    awaited = group.awaits(Kind.MESSAGE, message.name)
    if message.state is State.PENDING:
        waiting = before.in_group(strict=awaited)
    elif work.permit.waits is Waits.NOTHING and not message.turn:  # Whoever sent us here may be about to want it.
        put_off(work, Deliver(message.seq))
        return None
    elif message.turn or (message.expires_at <= tx.now and not message.kept):
        until, turn = Earlier(work, group, moment), Trigger(moment, Deliver(message.seq), Source.TURN, message.seq)
        waiting = until.in_group_for(turn) if message.turn else until.in_group(strict=True)
        if waiting is None and matching.Match(tx, message).winners():  # What was earlier has only just been done.
            return Again()
    else:
        waiting = None
    if waiting:
        return waiting

    free, occupied = start_or_hold.start_points(tx, message, moment)
    if free:
        return start_or_hold.start(work, message, free, moment)
    if near and awaited and message.state is State.PENDING:
        # A later step has run ahead. Were the message held first, the tree's next trigger could overtake it.
        as_held = replace(message, state=State.HELD)
        if late := matching.Match(tx, as_held).winners():
            return _earlier_work(tx, message, late[:1], before) or _serve(work, message, late[0], before, last=True)
    start_or_hold.hold(work, message, occupied, moment, keeper)
    return None


def _earlier_work(
    tx: Transaction, message: StoredMessage, winners: Sequence[Found], before: Earlier, *, strict: bool = False
) -> Outcome:
    """What may still change who the winners are."""
    for winner in winners:
        if winner.busy and not winner.halted:
            return Busy(winner.tree)

    def is_beaten(trigger: Trigger) -> bool:
        is_theirs = any(trigger.wakeup == Fire(each.tree) for each in winners)
        return is_theirs and moments.is_tie(trigger.moment, message.moment)

    if waiting := before.in_group(strict=strict, but=is_beaten):
        return waiting
    earlier = None if winners[0].suspended else messages.first_in_line(tx, message, State.HELD)
    held_one = messages.load_unsettled(tx, earlier) if earlier else None
    wanted = held_one and routing.in_time(held_one, winners[0]) and routing.judge(held_one, winners[0]).accepts
    return First(Deliver(held_one.seq)) if held_one and wanted else None


def _older_held(tx: Transaction, tree: StoredTree, message: StoredMessage, subscription: Waiter) -> int | None:
    """An older held message for a catch of the same track, such as another arm of its gateway."""
    track = tree.track(subscription.track)
    others = [each for each in tree.waiters_of(track) if each.kind is Kind.MESSAGE] if track else []
    if len(others) < 2 and message.state is not State.HELD:
        return None
    for older in takewhile(
        lambda each: each.position < message.position, messages.held_at(tx, tree.addresses_to(others))
    ):
        if routing.winners(older, [each for each in held.candidates(tree, others) if routing.in_time(older, each)]):
            return older.seq
    return None


def _serve(work: UnitOfWork, message: StoredMessage, winner: Found, before: Earlier, *, last: bool) -> Outcome:
    tx, tree = work.tx, work.lock(winner.tree)
    if tree is None:
        return Again()
    if tree.suspended and last:
        suspended.keep(tx, message, tree)
        return None
    if tree.suspended:
        _add_receipt(tx, message, winner, Receipt.SUSPENDED, routing.judge(message, winner))
        return Again()
    if winner.suspended:  # The checks so far have not counted its earlier triggers.
        return Again()
    if tree.halted:
        return _pass_over(tx, message, winner, last=last)
    if tree.step:
        return Busy(tree.id)
    if waiting := before.in_tree(tree):
        return waiting
    if tree.last_id != winner.last_id and _has_better(tx, message, winner):
        return Again()
    # Match again under the lock: the subscription may have closed, or its instance learned a key.
    subscription = tree.waiter(winner.subscription.id)
    verdict = subscription and routing.judge(message, held.candidates(tree, [subscription])[0])
    if not (subscription and verdict and verdict.accepts):
        return Again()
    if older := _older_held(tx, tree, message, subscription):
        return First(Deliver(older))
    if failures.counted_first(work, message):
        return Again()

    if not last:
        _add_receipt(tx, message, winner, Receipt.SERVED, verdict)
    hand_over(work, tree, message, subscription, settle=last)
    return None if last else Again()


def hand_over(
    work: UnitOfWork, tree: StoredTree, message: StoredMessage, subscription: Waiter, *, settle: bool = True
) -> None:
    """Mark the message as delivered, and run the step that gives its payload to the subscription's track."""
    if settle:
        require(tree.claim(message, tree.instance(subscription.instance)))
    else:
        tree.note_delivery(Kind.MESSAGE, message, subscription.instance)
    moment = max(message.moment, moments.opening(subscription))
    work.step(tree, lambda run: catching.deliver(run, subscription, message), moment, message.seq)


def _has_better(tx: Transaction, message: StoredMessage, winner: Found) -> bool:
    """Whether the step that was running while the winner was chosen has opened a better one."""
    addressee = winner.instance.number if message.instance_id == winner.instance.id else ROOT
    best = routing.winners(message, matching.Match(tx, message).in_tree(winner.tree, addressee))
    return bool(best) and all(each.subscription.id != winner.subscription.id for each in best)


def _add_receipt(
    tx: Transaction, message: StoredMessage, winner: Found, outcome: Receipt, verdict: routing.Verdict
) -> None:
    earlier = receipts.first(tx, message.seq)
    shared, tick = verdict is routing.Verdict.SHARES_KEY, earlier.tick if earlier else tx.moment.tick
    require(messages.change(tx, message, wake_at=None, enqueued_at=tx.now, attempts=0))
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


def _deliver_to_each(work: UnitOfWork, message: StoredMessage, before: Earlier, keeper: int | None) -> Outcome:
    """One tree per transaction, out of those that were waiting when the first was served."""
    tx = work.tx
    first = receipts.first(tx, message.seq)
    match = matching.Match(tx, message, first.tick if first else None)
    winners = match.further(bool(first.shared_key)) if first else match.winners()
    if winners:
        waiting = _earlier_work(tx, message, winners[:1], before, strict=True)
        return waiting or _serve(work, message, winners[0], before, last=False)
    if first is None:
        # Another worker may have served the only tree just now. Once the row is locked, its receipt can be seen.
        require(messages.change(tx, message, attempts=message.attempts) and not receipts.first(tx, message.seq))
        return _without_receiver(work, message, before, keeper)
    owed = receipts.first(tx, message.seq, Receipt.SUSPENDED)
    tree = work.lock(owed.tree) if owed else None
    # A tree that is being resumed locks the row too. So once we have that lock, its subscription can be seen.
    require(messages.change(tx, message, attempts=message.attempts))
    if match.further(bool(first.shared_key)) or owed != receipts.first(tx, message.seq, Receipt.SUSPENDED):
        return Again()
    if tree and tree.step and not tree.suspended:
        return Busy(tree.id)
    if tree:
        suspended.keep(tx, message, tree, reserved=True)
    elif missed := receipts.first(tx, message.seq, Receipt.HALTED):
        _fail_at(tx, message, missed.instance_id)
    else:
        require(messages.settle(tx, message, State.DELIVERED))
    return None


def put_off(work: UnitOfWork, wakeup: Deliver) -> None:
    if message := messages.load_unsettled(work.tx, wakeup.message):
        wake_at = next_recheck(message.accepted_at, work.tx.now, 0.1, 2.0)
        messages.change(work.tx, message, wake_at=wake_at, enqueued_at=None)
