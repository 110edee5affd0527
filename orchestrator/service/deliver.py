"""Routing one message: to a subscription, else to a start event, else into holding."""

from collections.abc import Sequence

from orchestrator.engine import catching, held, instances, routing
from orchestrator.engine.envelope import OnMany
from orchestrator.engine.state import Kind
from orchestrator.models import addresses, messages, trees
from orchestrator.models.addresses import Address
from orchestrator.models.candidates import Found
from orchestrator.models.catalog import Entrance
from orchestrator.models.messages import State, StoredMessage
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.models.wakeups import Deliver, Fire, Wakeup
from orchestrator.service import accept, matching
from orchestrator.service.work import Again, Busy, First, Outcome, Work, patience

MAX_ATTEMPTS = 4
FIRST_RECHECK = 5.0


def deliver(work: Work, wakeup: Deliver) -> Outcome:
    tx = work.tx
    message = _unsettled(tx, wakeup)
    if message is None:
        return None
    if message.catalog < tx.catalog.version:
        _require(messages.derive_again(tx, message))
    if earlier := messages.first_in_line(tx, message, State.PENDING):
        return First(Deliver(earlier))
    if message.on_many is OnMany.EACH and message.state is State.PENDING:
        return _deliver_to_each(work, message)

    winners = matching.Match(tx, message).winners()
    if not winners:
        return _start_or_hold(work, message)
    if waiting := _earlier_work(tx, message, winners):
        return waiting
    # A held message goes to the first subscription that opened, even if a second has opened before we looked.
    if len(winners) > 1 and message.on_many is OnMany.REFUSE and message.state is State.PENDING:
        _require(messages.settle(tx, message, State.AMBIGUOUS))
        return None
    return _serve(work, message, winners[0], last=True)


def _unsettled(tx: Transaction, wakeup: Deliver) -> StoredMessage | None:
    message = messages.load(tx, wakeup.message)
    return message if message and message.state in (State.PENDING, State.HELD) else None


def _require(claimed: bool) -> None:
    if not claimed:
        raise Conflict


def _earlier_work(tx: Transaction, message: StoredMessage, winners: Sequence[Found]) -> Outcome:
    """What may still change who the winners are."""
    for winner in winners:
        if winner.busy:
            return Busy(winner.tree)
        if winner.earliest_due and winner.earliest_due < message.accepted_at:
            return First(Fire(winner.tree))
    earlier = messages.first_in_line(tx, message, State.HELD)
    return First(Deliver(earlier)) if earlier else None


def _serve(work: Work, message: StoredMessage, winner: Found, *, last: bool) -> Outcome:
    tx, tree = work.tx, work.lock(winner.tree)
    if tree is None:
        return Again()
    if tree.step:
        return Busy(tree.id)
    if tree.may_have_timer_before(message.accepted_at):
        return First(Fire(tree.id))
    # Match again under the lock: the subscription may have closed, or its instance learned a key.
    subscription = tree.waiter(winner.subscription.id)
    verdict = subscription and routing.judge(message, held.candidates(tree, [subscription])[0])
    if not (subscription and verdict and verdict.accepts) or _counted_as_suspect(work, message):
        return Again()

    receiver = tree.instance(subscription.instance)
    if last:
        _require(tree.claim(message, receiver))
    else:
        earlier = messages.first_receipt(tx, message)
        shared, tick = verdict is routing.Verdict.SHARES_KEY, earlier.tick if earlier else tx.moment.tick
        _require(messages.change(tx, message, wake_at=None, rung_at=tx.now, attempts=0))
        _require(messages.add_receipt(tx, message, tree.id, receiver.id, shared, tick))
    work.step(tree, lambda run: catching.deliver(run, subscription, message))
    return None if last else Again()


def _deliver_to_each(work: Work, message: StoredMessage) -> Outcome:
    """One tree per transaction, out of those that were waiting when the first was served."""
    tx = work.tx
    first = messages.first_receipt(tx, message)
    winners = matching.Match(tx, message, first.tick if first else None).winners()
    if first and first.shared_key:
        winners = [each for each in winners if routing.judge(message, each) is routing.Verdict.SHARES_KEY]
    if winners:
        return _earlier_work(tx, message, winners[:1]) or _serve(work, message, winners[0], last=False)
    if first is None:
        return _start_or_hold(work, message)
    _require(messages.settle(tx, message, State.DELIVERED))
    return None


def _start_or_hold(work: Work, message: StoredMessage) -> Outcome:
    tx = work.tx
    free, occupied = _entrances(tx, message)
    if not free:
        return _hold(work, message, occupied)
    for entrance in free:
        address = _start_address(message, entrance)
        earlier = messages.first_at(tx, address) if address else None
        if earlier and earlier < message.seq:
            return First(Deliver(earlier))
    if len(free) > 1 and message.on_many is OnMany.REFUSE:
        _require(messages.settle(tx, message, State.AMBIGUOUS))
        return None
    if _counted_as_suspect(work, message):
        return Again()

    each = message.on_many is OnMany.EACH
    planted = []
    for entrance in free if each else free[:1]:
        key = routing.start_key(message, entrance.deployed)
        tree = accept.plant(work, entrance.deployed, business_key=message.business_key, start_key=key)
        if tree is None:
            raise Conflict
        instances.plant(tree, {}, (entrance.element_id, entrance.event))
        planted.append(tree)
        if each:
            messages.add_receipt(tx, message, tree.id, tree.root.id, False, tx.moment.tick)
    _require(
        messages.settle(tx, message, State.DELIVERED, receiver=None if each else (planted[0].id, planted[0].root.id))
    )
    for tree in planted:
        work.step(tree, lambda run: instances.start_by_message(run, message))
    return None


def _entrances(tx: Transaction, message: StoredMessage) -> tuple[list[Entrance], list[Address]]:
    """The start events that can take the message, and the routes at which it waits for the others' key."""
    free, occupied = [], []
    expired = message.state is State.HELD and message.expires_at < tx.now
    for entrance in [] if message.instance_id or expired else matching.entrances(tx, Kind.MESSAGE, message.name):
        process_id, key = entrance.deployed.process.id, routing.start_key(message, entrance.deployed)
        if key is not None and trees.started_with(tx, process_id, key):
            occupied.append(addresses.start_address(process_id, key))
        else:
            free.append(entrance)
    return free, occupied


def _start_address(message: StoredMessage, entrance: Entrance) -> Address | None:
    key = routing.start_key(message, entrance.deployed)
    return None if key is None else addresses.start_address(entrance.deployed.process.id, key)


def _hold(work: Work, message: StoredMessage, occupied: list[Address]) -> Outcome:
    tx = work.tx
    if message.expires_at <= tx.now:
        _require(messages.settle(tx, message, State.EXPIRED))
        return None
    # Looked at again now and then, in case a worker died between opening a subscription and looking for this.
    held_at = message.held_at or tx.now
    wake_at = min(message.expires_at, patience(held_at, tx.now, FIRST_RECHECK, 86_400, factor=4))
    columns = {"held_at": held_at, "wake_at": wake_at, "rung_at": None, "suspect": 0, "attempts": 0}
    _require(messages.change(tx, message, state=State.HELD.value, **columns))
    messages.add_routes(tx, message, occupied)
    message.state = State.HELD

    def look(later: Transaction) -> list[Wakeup]:
        wanted = matching.Match(later, message).winners() or _entrances(later, message)[0]
        return [Deliver(message.seq)] if wanted else []

    work.looks.append(look)
    return None


# Messages that crash their delivery


def _counted_as_suspect(work: Work, message: StoredMessage) -> bool:
    """A worker that is killed counts nothing, so the attempts of a message whose task was lost are counted before."""
    work.cautious = work.cautious or message.attempts > 0
    if not message.suspect:
        return False
    if message.attempts < MAX_ATTEMPTS:
        messages.count_suspicion(work.tx, message)
    else:
        reason = f"Its worker died during each of {MAX_ATTEMPTS} attempts to deliver it."
        messages.settle(work.tx, message, State.FAILED, reason=reason)
    return True


def count_crash(work: Work, wakeup: Deliver, error: Exception) -> None:
    if message := _unsettled(work.tx, wakeup):
        if message.attempts + 1 < MAX_ATTEMPTS:
            messages.change(work.tx, message, attempts=message.attempts + 1)
        else:
            reason = (
                f"Each of {MAX_ATTEMPTS} attempts to deliver it raised {type(error).__name__}; see the worker's log."
            )
            messages.settle(work.tx, message, State.FAILED, reason=reason)


def put_off(work: Work, wakeup: Deliver) -> None:
    if message := _unsettled(work.tx, wakeup):
        wake_at = patience(message.accepted_at, work.tx.now, 0.1, 2.0)
        messages.change(work.tx, message, wake_at=wake_at, rung_at=None)
