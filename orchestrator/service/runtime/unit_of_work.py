"""One transaction's trees: locking them, running the engine on them, and writing them back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from time import monotonic
from uuid import uuid4

from orchestrator import tracing
from orchestrator.engine import driver
from orchestrator.engine.events import held, routing
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.events.routing import Candidate
from orchestrator.engine.moments import Moment
from orchestrator.engine.operations import suspension
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import InstanceState, Kind
from orchestrator.models.access import audit
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree, Thrown
from orchestrator.models.messages import addresses, inbox, messages, owners, signals, start_queues
from orchestrator.models.messages.addresses import Address
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.scheduling import earlier
from orchestrator.models.scheduling.wakeups import Deliver, Fire, Notify, Wakeup
from orchestrator.models.transaction import Transaction
from orchestrator.service.messages import envelopes
from orchestrator.service.runtime import spans
from orchestrator.service.runtime.outcomes import Overtook, Permit, Waits

LONGEST_CHUNK = 2.0  # Seconds. Operations are counted too, but one with a heavy expression can take long.
PAUSE = timedelta(seconds=0.5)  # For a start or timer that has to wait for another tree's long step.

Recheck = Callable[[Transaction], list[Wakeup]]


class UnitOfWork:
    """A `cautious` one leaves held messages to their own tasks, in case one of them is what keeps crashing it."""

    request: audit.Request | None = None  # Set in the transactions that the audit trail records.
    audited: bool | None = None  # Whether the command has changed anything. None until `changed` is called.

    def __init__(self, tx: Transaction, *, cautious: bool = False, permit: Permit | None = None) -> None:
        self.tx = tx
        self.cautious = cautious
        self.permit = permit or Permit()
        self.behind = False  # An earlier message was pending when the step began.
        self.none_held = False  # So there is none to look for.
        self.left_held = False  # A step may have left a held message that it could take to that message's own task.
        self.budget = tx.settings.chunk_size
        self._deadline = monotonic() + LONGEST_CHUNK
        self.trees: dict[int, StoredTree] = {}
        # The lost wake-up: two transactions that should meet cannot see each other. So each looks again after its
        # commit, and the later one finds the other. Should it die first, the message or signal is looked at by beat.
        self.rechecks: list[Recheck] = []
        self._were_busy: set[int] = set()
        self._were_active: set[int] = set()
        self._triggers: dict[int, tuple[Moment, int]] = {}

    def changed(self, subjects: list[audit.Subject]) -> None:
        """Tell the audit trail what the command has changed, in place of what its arguments name. It may be nothing."""
        if self.request:
            audit.add(self.tx, self.request, subjects)
        self.audited = self.audited or bool(subjects)

    def lock(self, tree_id: int) -> StoredTree | None:
        tree = trees.lock(self.tx, tree_id)
        return tree and self.add(tree)

    def add(self, tree: StoredTree) -> StoredTree:
        self.trees[tree.id] = tree
        if tree.step:
            self._were_busy.add(tree.id)
        if tree.root.state is InstanceState.ACTIVE:
            self._were_active.add(tree.id)
        return tree

    def reload(self, tree: StoredTree) -> StoredTree:
        """Write a tree and forget what it has loaded, so that one transaction can go through a tree of any size."""
        tree.flush()
        self.tx.changes.apply(self.tx.connection)
        again = self.lock(tree.id)
        assert again is not None
        return again

    def step(
        self,
        tree: StoredTree,
        trigger: Callable[[Run], object] | None = None,
        moment: Moment | None = None,
        message: int = 0,
    ) -> None:
        """Begin a step with a trigger, or go on with the one that the tree has, for as long as the chunk lasts."""
        tx, step = self.tx, tree.step
        moment = moment or (tree.moment if step else None) or tx.moment
        if not (step and step.began):
            # Such a loop would always be the earliest trigger, and nothing else in its group would get a turn.
            moment = tx.moment if moment.is_spinning else moment
            self._triggers[tree.id] = (moment, message)
        tree.takes_held_messages, tree.stepped = not (self.cautious or self.none_held), True
        run = Run(tree, moment, tx.settings, self.budget, tx.now)
        tree.moment = run.began
        run.agenda.suspended_at = tree.suspended_at or run.agenda.suspended_at
        if trigger:
            trigger(run)
        driver.advance(run, lambda: monotonic() < self._deadline)
        if tree.has_deferred and not (tree.step or tree.suspended):
            self._take_up_deferred(tree)
        self.budget = run.budget - 1
        self.left_held = self.left_held or run.left_held or self.cautious

    def _take_up_deferred(self, tree: StoredTree) -> None:
        """A resumed tree stays busy until it has finished the steps that it had to defer."""
        if tree.root.state is not InstanceState.ACTIVE:
            suspension.drop_deferred(tree)
        elif step := suspension.deferred_step(tree):
            tree.step, tree.moment = step, step.began

    def finish(self) -> None:
        self._recheck_messages()
        latest = max((each.moment for each in self.trees.values() if each.moment and each.stepped), default=None)
        for message in self.tx.settled:
            if message.queued:
                start_queues.move(self.tx, message, (latest or message.turn or routing.expiry(message)).following)
        for tree in self.trees.values():
            self._send_thrown(tree)
            if tree.keeps_messages and tree.has_ended_an_instance:
                tree.keeps_messages = False
                owners.release(self.tx, tree.id)
            if tracing.is_on():
                spans.record(tree)
            tree.flush()
            self._recheck_signals(tree)
            if tree.id in self._were_active and tree.root.state is not InstanceState.ACTIVE:
                self._free_start_key(tree)
            if tree.id in self._were_busy and not tree.step and tree.earliest_due and tree.earliest_due <= self.tx.now:
                self.tx.wakeups.append(Fire(tree.id))

    def _send_thrown(self, tree: StoredTree) -> None:
        tx = self.tx
        if tree.messages:
            inbox.add(tx, [self._sealed(tree, each) for each in tree.messages])
        for each in tree.signals:
            context = spans.of_thrown(tree, Kind.SIGNAL, each, signal_id := str(uuid4()))
            seq = signals.add(tx, signal_id, each.name, each.payload, each.moment, context, (tree.id, each.origin))
            assert seq is not None
            for waiter in each.served:
                tree.note_signalled(seq, waiter)

    def _sealed(self, tree: StoredTree, thrown: Thrown) -> Envelope:
        request = envelopes.Request(str(uuid4()), thrown.name, thrown.payload, thrown.key)
        envelope = envelopes.seal(self.tx, request, thrown.moment)
        envelope.trace_context = spans.of_thrown(tree, Kind.MESSAGE, thrown, envelope.id)
        envelope.sender = tree.id
        return envelope

    def _recheck_messages(self) -> None:
        opened = [each for tree in self.trees.values() for each in held.candidates(tree, tree.offered)]
        if self.behind and self.permit.waits is not Waits.NOTHING:
            self._refuse_overtaking([each for each in opened if each.tree in self._triggers])
        at = _by_address(filter(self._is_open, opened))

        def recheck(tx: Transaction) -> list[Wakeup]:
            # No more than they can take. For a subscription that stays open, beat finds the rest.
            wanted = (each for each in messages.held_at(tx, at) if any(_takers(tx, each, at)))
            return [Deliver(message.seq) for message in islice(wanted, sum(map(len, at.values())) + messages.HELD_PAGE)]

        if at:
            self.rechecks.append(recheck)

    def _refuse_overtaking(self, opened: list[Candidate]) -> None:
        """Such a message may have had another receiver, or else would have been held and taken in this step."""
        if not opened:
            return
        at, done = _by_address(opened), self.permit.routed | {each.seq for each in self.tx.settled}

        def is_overtaken(message: StoredMessage, taker: Candidate) -> bool:
            missed = message.state is State.PENDING or (self._is_open(taker) and not self.left_held)
            return missed and message.position < self._triggers[taker.tree]

        found = (
            each for each in earlier.unsettled_at(self.tx, at, *max(self._triggers.values())) if each.seq not in done
        )
        overtaken = [each for each in found if any(is_overtaken(each, taker) for taker in _takers(self.tx, each, at))]
        if overtaken:
            raise Overtook([each.wakeup for each in overtaken])

    def _is_open(self, candidate: Candidate) -> bool:
        return candidate.subscription.id in self.trees[candidate.tree].waiters.loaded

    def _recheck_signals(self, tree: StoredTree) -> None:
        if opened := [each for each in tree.waiters.added.values() if each.kind is Kind.SIGNAL]:
            self.rechecks.append(lambda tx: [Notify(seq, tree.id) for seq in signals.missed_by(tx, tree.id, opened)])
            if tree.id not in self._triggers and self.tx.now - opened[0].since > signals.WATCHED_FOR / 2:
                signals.watch_again(self.tx, opened)

    def _free_start_key(self, tree: StoredTree) -> None:
        if tree.root.start_key is None:
            return
        address = addresses.start_address(tree.root.deployed.process.id, tree.root.start_key)
        moment = (tree.moment or self.tx.moment).following
        if not start_queues.call_next(self.tx, address, moment):
            self.rechecks.append(
                lambda tx: [Deliver(row.seq) for row in [start_queues.first(tx, address, moment)] if row]
            )


def _by_address(subscriptions: Iterable[Candidate]) -> dict[Address, list[Candidate]]:
    at: dict[Address, list[Candidate]] = defaultdict(list)
    for each in subscriptions:
        for address in addresses.addresses_to(each.subscription, each.instance, each.root):
            at[address].append(each)
    return at


def _takers(tx: Transaction, message: StoredMessage, at: dict[Address, list[Candidate]]) -> Iterator[Candidate]:
    near = (each for address in messages.addresses_of(tx, message) for each in at.get(address, ()))
    return (each for each in near if routing.in_time(message, each) and routing.judge(message, each).accepts)


def next_recheck(since: datetime, now: datetime, shortest: float, longest: float, factor: float = 0.5) -> datetime:
    """When to look again at something that has been waiting: the longer it has, the later."""
    return now + timedelta(seconds=min(max((now - since).total_seconds() * factor, shortest), longest))
