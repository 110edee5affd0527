"""One transaction's trees: locking them, running the engine on them, and writing them back."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from orchestrator.engine import driver, held, routing
from orchestrator.engine.envelope import Envelope
from orchestrator.engine.run import Run
from orchestrator.engine.state import InstanceState, Kind
from orchestrator.models import addresses, messages, signals, trees
from orchestrator.models.transaction import Transaction
from orchestrator.models.tree import StoredTree
from orchestrator.models.wakeups import Deliver, Fire, Notify, Wakeup
from orchestrator.service import envelopes

Look = Callable[[Transaction], list[Wakeup]]


@dataclass(frozen=True, slots=True)
class Again:
    """There is more to do, in another transaction."""


@dataclass(frozen=True, slots=True)
class Busy:
    """The tree is in the middle of a chunked step."""

    tree: int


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
        self.budget = tx.settings.chunk_size
        self.trees: dict[int, StoredTree] = {}
        # The lost wake-up: two transactions that should meet cannot see each other. So each looks again after its
        # commit, and the later one finds the other. Should it die first, the message or signal is looked at by beat.
        self.looks: list[Look] = []
        self._were_busy: set[int] = set()
        self._were_active: set[int] = set()

    def lock(self, tree_id: int) -> StoredTree | None:
        return next(map(self.add, trees.lock(self.tx, [tree_id])), None)

    def add(self, tree: StoredTree) -> StoredTree:
        self.trees[tree.id] = tree
        if tree.step:
            self._were_busy.add(tree.id)
        if tree.root.state is InstanceState.ACTIVE:
            self._were_active.add(tree.id)
        return tree

    def step(self, tree: StoredTree, trigger: Callable[[Run], object] | None = None) -> None:
        """Begin a step with a trigger, or go on with the one that the tree has, for as long as the chunk lasts."""
        tree.takes_held_messages = not self.cautious
        run = Run(tree, self.tx.moment, self.tx.settings, self.budget)
        if trigger:
            trigger(run)
        driver.advance(run)
        self.budget = run.budget - 1

    def finish(self) -> None:
        for tree in self.trees.values():
            self._send_thrown(tree)
            tree.flush()
            self._look_for_messages(tree)
            self._look_for_signals(tree)
            if tree.id in self._were_active and tree.root.state is not InstanceState.ACTIVE:
                self._free_start_key(tree)
            if tree.id in self._were_busy and not tree.step and tree.earliest_due and tree.earliest_due <= self.tx.now:
                self.tx.wakeups.append(Fire(tree.id))

    def _send_thrown(self, tree: StoredTree) -> None:
        if tree.messages:
            requests = [envelopes.Request(str(uuid4()), each.name, each.payload, each.key) for each in tree.messages]
            thrown: list[Envelope] = [envelopes.seal(self.tx, request) for request in requests]
            messages.add(self.tx, thrown)
        for each in tree.signals:
            signals.add(self.tx, str(uuid4()), each.name, each.payload, (tree.id, each.origin))

    def _look_for_messages(self, tree: StoredTree) -> None:
        opened = [each for each in tree.offered if each.id in tree.waiters.loaded]
        if not opened:
            return
        parties, candidates = tree.parties(opened), held.candidates(tree, opened)

        def look(tx: Transaction) -> list[Wakeup]:
            found: list[Wakeup] = []
            for message in messages.held_for(tx, opened, parties):
                if routing.winners(
                    message, [each for each in candidates if routing.in_time(message, each.subscription)]
                ):
                    found.append(Deliver(message.seq))
                if len(found) == len(opened) + messages.HELD_PAGE:
                    break
            return found

        self.looks.append(look)

    def _look_for_signals(self, tree: StoredTree) -> None:
        if opened := [each for each in tree.waiters.added.values() if each.kind is Kind.SIGNAL]:
            self.looks.append(lambda tx: [Notify(seq, tree.id) for seq in signals.missed_by(tx, tree.id, opened)])

    def _free_start_key(self, tree: StoredTree) -> None:
        if tree.root.start_key is None:
            return
        address = addresses.start_address(tree.root.deployed.process.id, tree.root.start_key)
        if (seq := messages.first_at(self.tx, address)) is not None:
            messages.wake_soon(self.tx, seq)
        else:
            self.looks.append(lambda tx: [Deliver(seq) for seq in [messages.first_at(tx, address)] if seq])


def patience(since: datetime, now: datetime, shortest: float, longest: float, factor: float = 0.5) -> datetime:
    """When to look again at something that has been waiting: the longer it has, the later."""
    return now + timedelta(seconds=min(max((now - since).total_seconds() * factor, shortest), longest))
