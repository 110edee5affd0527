"""A message that no subscription accepts: it starts an instance, or else is held."""

from orchestrator.engine import instances, routing
from orchestrator.engine.envelope import OnMany
from orchestrator.engine.state import Kind
from orchestrator.models import addresses, messages, receipts, start_queues, trees
from orchestrator.models.addresses import Address
from orchestrator.models.catalog import Entrance
from orchestrator.models.messages import State, StoredMessage
from orchestrator.models.receipts import Receipt
from orchestrator.models.transaction import Conflict, Transaction, require
from orchestrator.models.wakeups import Deliver, Wakeup
from orchestrator.service import accept, matching, suspects
from orchestrator.service.work import Again, First, Outcome, Work, next_look

FIRST_RECHECK = 5.0


def start_or_hold(work: Work, message: StoredMessage) -> Outcome:
    tx = work.tx
    free, occupied = _entrances(tx, message)
    if not free:
        _hold(work, message, occupied)
        return None
    if earlier := _earlier(tx, message, free):
        return First(Deliver(earlier))
    if len(free) > 1 and message.on_many is OnMany.REFUSE:
        require(messages.settle(tx, message, State.AMBIGUOUS))
        return None
    if suspects.counted(work, message):
        return Again()
    _start(work, message, free if message.on_many is OnMany.EACH else free[:1])
    return None


def _entrances(tx: Transaction, message: StoredMessage) -> tuple[list[Entrance], list[Address]]:
    """The start events that can take the message, and the queues in which it waits for the others' key."""
    free, occupied = [], []
    expired = message.state is State.HELD and message.expires_at < (message.turn_at or tx.now)
    for entrance in [] if message.instance_id or expired else matching.entrances(tx, Kind.MESSAGE, message.name):
        process_id, key = entrance.deployed.process.id, routing.start_key(message, entrance.deployed)
        if key is not None and trees.started_with(tx, process_id, key):
            occupied.append(addresses.start_address(process_id, key))
        else:
            free.append(entrance)
    return free, occupied


def _earlier(tx: Transaction, message: StoredMessage, free: list[Entrance]) -> int | None:
    """An older held message that has a better claim to one of these start events."""
    for entrance in free:
        key = routing.start_key(message, entrance.deployed)
        first = start_queues.first(tx, addresses.start_address(entrance.deployed.process.id, key)) if key else None
        if first and (first.accepted_at, first.seq) < (message.accepted_at, message.seq):
            return int(first.seq)
    return messages.first_in_line(tx, message, State.HELD)


def _start(work: Work, message: StoredMessage, entrances: list[Entrance]) -> None:
    tx, planted = work.tx, []
    for entrance in entrances:
        key = routing.start_key(message, entrance.deployed)
        tree = accept.plant(work, entrance.deployed, business_key=message.business_key, start_key=key)
        if tree is None:
            raise Conflict
        instances.plant(tree, {}, (entrance.element_id, entrance.event))
        planted.append(tree)
    if len(planted) == 1:
        require(planted[0].claim(message, planted[0].root))
    else:
        require(messages.settle(tx, message, State.DELIVERED))
        for tree in planted:
            receipts.add(tx, message.seq, tree.id, tree.root.id, Receipt.SERVED, shared_key=False, tick=tx.moment.tick)
    for tree in planted:
        work.step(tree, lambda run: instances.start_by_message(run, message))


def _hold(work: Work, message: StoredMessage, occupied: list[Address]) -> None:
    tx = work.tx
    if message.expires_at <= tx.now:
        require(messages.settle(tx, message, State.EXPIRED))
        return
    # Looked at again now and then, in case a worker died between opening a subscription and looking for this.
    held_at = message.held_at or tx.now
    wake_at = min(message.expires_at, next_look(held_at, tx.now, FIRST_RECHECK, 86_400, factor=4))
    times = {"held_at": held_at, "turn_at": None, "wake_at": wake_at, "rung_at": None}
    counts = {"queued": len(occupied), "losses": 0, "attempts": 0}
    require(messages.change(tx, message, state=State.HELD.value, **times, **counts))
    start_queues.move(tx, message, occupied)
    message.state, message.turn_at = State.HELD, None

    def look(later: Transaction) -> list[Wakeup]:
        wanted = matching.Match(later, message).winners() or _entrances(later, message)[0]
        return [Deliver(message.seq)] if wanted else []

    work.looks.append(look)
