"""One transaction's trees: locking them, running the engine on them, and writing them back."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from time import monotonic
from uuid import uuid4

from orchestrator.engine import driver, held, routing
from orchestrator.engine.envelope import Envelope
from orchestrator.engine.routing import Candidate
from orchestrator.engine.run import Run
from orchestrator.engine.state import InstanceState, Kind
from orchestrator.models import addresses, inbox, messages, signals, start_queues, trees
from orchestrator.models.addresses import Address
from orchestrator.models.messages import StoredMessage
from orchestrator.models.transaction import Transaction
from orchestrator.models.tree import StoredTree
from orchestrator.models.wakeups import Deliver, Fire, Notify, Wakeup
from orchestrator.service import envelopes

LONGEST_CHUNK = 2.0  # Seconds. Operations are counted too, but one with a heavy expression can take long.

Look = Callable[[Transaction], list[Wakeup]]


@dataclass(frozen=True, slots=True)
class Again:
    """There is more to do, in another transaction."""


@dataclass(frozen=True, slots=True)
class Busy:
    """The tree is in the middle of a chunked step. Without a tree, it is halted or some row is locked for long."""

    tree: int | None


@dataclass(frozen=True, slots=True)
class First:
    """Something that happened earlier must take effect first."""

    wakeup: Wakeup


Outcome = Again | Busy | First | None  # None is done.


class Work:
    """A `cautious` one leaves held messages to their own tasks, in case one of them is what keeps crashing it."""

    def __init__(self, tx: Transaction, *, cautious: bool = False) -> None:
        self.tx = tx
        self.cautious = cautious
        self.left_held = False  # A step may have left a held message that it could take to that message's own task.
        self.budget = tx.settings.chunk_size
        self._deadline = monotonic() + LONGEST_CHUNK
        self.trees: dict[int, StoredTree] = {}
        # The lost wake-up: two transactions that should meet cannot see each other. So each looks again after its
        # commit, and the later one finds the other. Should it die first, the message or signal is looked at by beat.
        self.looks: list[Look] = []
        self._were_busy: set[int] = set()
        self._were_active: set[int] = set()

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

    def step(self, tree: StoredTree, trigger: Callable[[Run], object] | None = None) -> None:
        """Begin a step with a trigger, or go on with the one that the tree has, for as long as the chunk lasts."""
        tree.takes_held_messages, tree.stepped = not self.cautious, True
        run = Run(tree, self.tx.moment, self.tx.settings, self.budget)
        if trigger:
            trigger(run)
        driver.advance(run, lambda: monotonic() < self._deadline)
        self.budget = run.budget - 1
        self.left_held = self.left_held or run.left_held or self.cautious

    def finish(self) -> None:
        self._look_for_messages()
        for message in self.tx.settled:
            start_queues.move(self.tx, message)
        for tree in self.trees.values():
            self._send_thrown(tree)
            tree.flush()
            self._look_for_signals(tree)
            if tree.id in self._were_active and tree.root.state is not InstanceState.ACTIVE:
                self._free_start_key(tree)
            if tree.id in self._were_busy and not tree.step and tree.earliest_due and tree.earliest_due <= self.tx.now:
                self.tx.wakeups.append(Fire(tree.id))

    def _send_thrown(self, tree: StoredTree) -> None:
        if tree.messages:
            requests = [envelopes.Request(str(uuid4()), each.name, each.payload, each.key) for each in tree.messages]
            thrown: list[Envelope] = [envelopes.seal(self.tx, request) for request in requests]
            inbox.add(self.tx, thrown)
        for each in tree.signals:
            seq = signals.add(self.tx, str(uuid4()), each.name, each.payload, (tree.id, each.origin))
            assert seq is not None
            for waiter in each.served:
                tree.note_signalled(seq, waiter)

    def _look_for_messages(self) -> None:
        at: dict[Address, list[Candidate]] = defaultdict(list)
        for tree in self.trees.values():
            for each in held.candidates(tree, [each for each in tree.offered if each.id in tree.waiters.loaded]):
                for address in addresses.addresses_to(each.subscription, each.instance, each.root):
                    at[address].append(each)

        def look(tx: Transaction) -> list[Wakeup]:
            def is_wanted(message: StoredMessage) -> bool:
                near = (each for address in messages.addresses_of(tx, message) for each in at.get(address, ()))
                return any(
                    routing.in_time(message, each.subscription) and routing.judge(message, each).accepts
                    for each in near
                )

            # No more than they can take. For a subscription that stays open, beat finds the rest.
            wanted = filter(is_wanted, messages.held_at(tx, at))
            return [Deliver(message.seq) for message in islice(wanted, sum(map(len, at.values())) + messages.HELD_PAGE)]

        if at:
            self.looks.append(look)

    def _look_for_signals(self, tree: StoredTree) -> None:
        if opened := [each for each in tree.waiters.added.values() if each.kind is Kind.SIGNAL]:
            self.looks.append(lambda tx: [Notify(seq, tree.id) for seq in signals.missed_by(tx, tree.id, opened)])
            if self.tx.now - opened[0].since > signals.WATCHED_FOR / 2:
                signals.watch_again(self.tx, opened)

    def _free_start_key(self, tree: StoredTree) -> None:
        if tree.root.start_key is None:
            return
        address = addresses.start_address(tree.root.deployed.process.id, tree.root.start_key)
        if not start_queues.call_next(self.tx, address):
            self.looks.append(lambda tx: [Deliver(row.seq) for row in [start_queues.first(tx, address)] if row])


def next_look(since: datetime, now: datetime, shortest: float, longest: float, factor: float = 0.5) -> datetime:
    """When to look again at something that has been waiting: the longer it has, the later."""
    return now + timedelta(seconds=min(max((now - since).total_seconds() * factor, shortest), longest))
