"""A message that no subscription accepts: it starts an instance, or else is held until it expires."""

from dataclasses import replace
from datetime import datetime

from orchestrator.engine.events import routing
from orchestrator.engine.events.envelope import OnMany
from orchestrator.engine.moments import Moment
from orchestrator.engine.state import instances
from orchestrator.engine.state.entities import InstanceState, Kind
from orchestrator.models import hooks
from orchestrator.models.deployments.catalog import StartPoint
from orchestrator.models.instances import trees
from orchestrator.models.messages import addresses, holding, messages, owners, receipts, start_queues
from orchestrator.models.messages.addresses import Address
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.messages.receipts import Receipt
from orchestrator.models.scheduling.wakeups import Deliver, Wakeup
from orchestrator.models.transaction import Conflict, Transaction, require
from orchestrator.service.messages import accept, matching
from orchestrator.service.runtime import failures
from orchestrator.service.runtime.outcomes import Again, First, Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork, next_recheck

FIRST_RECHECK = 5.0


def moment_of(tx: Transaction, message: StoredMessage) -> Moment:
    """When a message meets the start events: as it is accepted, at its turn, or else now or as it expires."""
    if message.state is State.PENDING:
        return message.moment
    return message.turn or (tx.moment if message.kept else min(tx.moment, routing.expiry(message)))


def start_points(tx: Transaction, message: StoredMessage, moment: Moment) -> tuple[list[StartPoint], list[Address]]:
    """The start events that can take the message, and the queues in which it waits for the others' key."""
    free, occupied = [], []
    expired = message.state is State.HELD and (message.turn or tx.moment) > routing.expiry(message) and not message.kept
    for start_point in [] if message.instance_id else matching.start_points(tx, Kind.MESSAGE, message.name, moment):
        process_id, key = start_point.deployed.process.id, routing.start_key(message, start_point.deployed)
        if expired and not _was_kept_in_queue(message, start_point):
            continue
        if key is not None and trees.started_with(tx, process_id, key):
            occupied.append(addresses.start_address(process_id, key))
        else:
            free.append(start_point)
    return free, occupied


def _was_kept_in_queue(message: StoredMessage, start_point: StartPoint) -> bool:
    """A start key that is a conversation key makes the message belong to the instance that it has waited for."""
    conversation = routing.conversation_of(message, [start_point.deployed.keys_of(message.name)])
    return message.default_ttl and message.queued and message.key is None and bool(conversation)


def start(work: UnitOfWork, message: StoredMessage, free: list[StartPoint], moment: Moment) -> Outcome:
    tx = work.tx
    if earlier := _earlier(tx, message, free, moment):
        return First(Deliver(earlier))
    if len(free) > 1 and message.on_many is OnMany.REFUSE:
        require(messages.settle(tx, message, State.AMBIGUOUS))
        return None
    if failures.counted_first(work, message):
        return Again()
    _start_instances(work, message, free if message.on_many is OnMany.EACH else free[:1], moment)
    return None


def _earlier(tx: Transaction, message: StoredMessage, free: list[StartPoint], moment: Moment) -> int | None:
    """An older held message that has a better claim to one of these start events."""
    for start_point in free:
        key = routing.start_key(message, start_point.deployed)
        queue = key and addresses.start_address(start_point.deployed.process.id, key)
        first = start_queues.first(tx, queue, moment) if queue else None
        if first and (Moment(first.accepted_at, first.tick), first.seq) < message.position:
            return int(first.seq)
    seq = messages.first_in_line(tx, message, State.HELD)
    older = messages.load_unsettled(tx, seq) if seq else None
    return seq if older and not older.suspended_for and start_points(tx, older, moment_of(tx, older))[0] else None


def _start_instances(work: UnitOfWork, message: StoredMessage, chosen: list[StartPoint], moment: Moment) -> None:
    tx, created = work.tx, []
    for start_point in chosen:
        key = routing.start_key(message, start_point.deployed)
        tree = accept.new_tree(work, start_point.deployed, moment, business_key=message.business_key, start_key=key)
        if tree is None:
            raise Conflict
        instances.add_first_step(tree, {}, (start_point.element_id, start_point.event))
        created.append(tree)
    if len(created) == 1:
        require(created[0].claim(message, created[0].root))
    else:
        require(messages.settle(tx, message, State.DELIVERED))
        for tree in created:
            tree.note_delivery(Kind.MESSAGE, message)
            receipts.add(tx, message.seq, tree.id, tree.root.id, Receipt.SERVED, shared_key=False, tick=tx.moment.tick)
    for tree in created:
        work.step(tree, lambda run: instances.start_by_message(run, message), moment, message.seq)


def hold(work: UnitOfWork, message: StoredMessage, occupied: list[Address], moment: Moment, keeper: int | None) -> None:
    """`moment` is how far the message's group is known to have come, so it expires only if that is far enough.

    Nor does it expire before the suspended tree `keeper` is resumed.
    """
    tx, kept_for, suspended_for = work.tx, None, None
    if message.expires_at <= moment.at:
        kept_for = _owner(work, message)
        if kept_for is None and keeper:
            tree, suspended_for = work.lock(keeper), keeper
            require(tree is not None and tree.suspended)
        elif kept_for is None:
            require(messages.settle(tx, message, State.EXPIRED))
            return
    # If something has been deployed since, or its time is over, it is routed again as of that moment.
    turn = _next_deployment(tx, message, moment)
    unfinished = turn is not None or (not (kept_for or suspended_for) and message.expires_at <= tx.now)
    held_at, wake_at = message.held_at or tx.now, next_look(tx, message)
    later = {"wake_at": wake_at if kept_for else min(message.expires_at, wake_at), "enqueued_at": None}
    later |= {"wake_at": None} if suspended_for else {}
    times = {"held_at": held_at, "turn_at": turn and turn.at, "turn_tick": turn and turn.tick}
    times |= tx.enqueue(Deliver(message.seq)) if unfinished else later
    counts = {"queued": len(occupied), "losses": 0, "attempts": 0}
    hooks.reach(hooks.Before.HOLD)
    keepers = {"kept_for": kept_for, "suspended_for": suspended_for}
    require(messages.change(tx, message, state=State.HELD.value, **keepers, **times, **counts))
    start_queues.move(tx, message, moment, occupied)
    held = replace(message, state=State.HELD, turn=None, kept=kept_for is not None)

    def recheck(after: Transaction) -> list[Wakeup]:
        matched = matching.may_have_receiver(after, held) and matching.Match(after, held).winners()
        wanted = matched or start_points(after, held, moment_of(after, held))[0]
        return [Deliver(held.seq)] if wanted else []

    work.rechecks.append(recheck)


class HeldTogether:
    """Holds pending messages that no subscription wants, with one statement for many. They must be locked."""

    def __init__(self, work: UnitOfWork) -> None:
        self._work = work
        self._all: list[StoredMessage] = []
        self._unwritten: list[StoredMessage] = []

    def add(self, message: StoredMessage) -> bool:
        """False if it needs `hold`, because it has expired or may start an instance."""
        tx = self._work.tx
        if message.expires_at <= tx.now or may_start(tx, message, message.moment):
            return False
        if not self._all:
            self._work.rechecks.append(self._recheck)
        self._all.append(message)
        self._unwritten.append(message)
        return True

    def write(self) -> None:
        """Call this at the end, and before each step, which may open a subscription for one of them."""
        if self._unwritten:
            hooks.reach(hooks.Before.HOLD)
            holding.hold(self._work.tx, self._unwritten, next_look(self._work.tx, self._unwritten[0]))
            self._unwritten, self._work.none_held = [], False

    def _recheck(self, after: Transaction) -> list[Wakeup]:
        near = holding.near_a_subscription(after, [each.seq for each in self._all])
        return [Deliver(each.seq) for each in self._all if each.seq in near or may_start(after, each, each.moment)]


def next_look(tx: Transaction, message: StoredMessage) -> datetime:
    """A held message is routed again now and then, in case a worker died between opening a subscription and looking."""
    return next_recheck(message.held_at or tx.now, tx.now, FIRST_RECHECK, 86_400, factor=4)


def may_start(tx: Transaction, message: StoredMessage, moment: Moment) -> bool:
    """Whether there is a start event for its name at that moment, or later in its lifetime."""
    return tx.catalog.has_start_event(Kind.MESSAGE, message.name) and bool(
        tx.catalog.start_points(Kind.MESSAGE, message.name, moment) or _next_deployment(tx, message, moment)
    )


def may_have_owner(tx: Transaction, message: StoredMessage) -> bool:
    return message.default_ttl and bool(
        message.addressed or routing.conversation_of(message, tx.catalog.declarations(message.name))
    )


def _next_deployment(tx: Transaction, message: StoredMessage, after: Moment) -> Moment | None:
    """The first since then, in the message's lifetime, after which there was a start event for it."""
    turns = (each.following for each in tx.catalog.deployments_after(after) if each < routing.expiry(message))
    return next((each for each in turns if tx.catalog.start_points(Kind.MESSAGE, message.name, each)), None)


def _owner(work: UnitOfWork, message: StoredMessage) -> int | None:
    """The tree of an active instance for which the message outlasts its default ttl. It is told so, under its lock."""
    if not may_have_owner(work.tx, message):
        return None
    declarations = work.tx.catalog.declarations(message.name)
    conversation = routing.conversation_of(message, declarations)
    for tree_id, instance, root in owners.candidates(work.tx, message, conversation):
        in_time = message.kept or message.queued or root.started_at <= message.expires_at
        if in_time and routing.belongs_to(message, declarations, instance, root):
            tree = work.lock(tree_id)
            if tree is None or tree.instance(instance.number).state is not InstanceState.ACTIVE:
                raise Conflict
            tree.keeps_messages = True
            return tree_id
    return None
