"""Draining a group's backlog: its oldest triggers, of any kind, in one transaction. PostgreSQL only.

They take effect strictly in order, so none has to ask for earlier ones. Only plain cases are served here. The drain
stops at the first trigger that is not, or that something caused by an earlier one must precede. That trigger is left as
it was, for its own transaction.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from time import monotonic

from orchestrator.engine import moments
from orchestrator.engine.events import catching, held, routing
from orchestrator.engine.events import signals as waking
from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import backlog, messages, signals
from orchestrator.models.messages.addresses import Address
from orchestrator.models.messages.messages import StoredMessage
from orchestrator.models.scheduling import earlier
from orchestrator.models.scheduling.earlier import Source, Trigger
from orchestrator.service.messages import matching, start_or_hold
from orchestrator.service.messages.deliver import hand_over
from orchestrator.service.runtime.ordering import Position, caused_by
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import decode

LONGEST = 0.2  # Seconds, after which it begins no further step, since it holds many trees' locks.
AUDIENCE = 16  # A signal that is owed to more waiters is first fanned out, so that workers share it.
_HELD = 100


def drain(work: UnitOfWork, group_key: int, most: int, *, wait: bool) -> int | None:
    """Returns how much it has served. None if another worker drains the group, and this one is not to `wait`."""
    tx = work.tx
    if work.cautious:  # A step has crashed. Leaving held messages to their own tasks would put them out of order.
        return 0
    if not backlog.lock_group(tx, group_key, wait=wait):
        return None
    group = tx.catalog.group_of(tx.catalog.process(group_key))
    # Trees, then messages, then signals: the order in which single transactions lock them.
    listed = earlier.run_of(tx, group, most)
    pending, flying = _seqs(listed, Source.MESSAGE), _seqs(listed, Source.SIGNAL)
    wanted = {each.tree for each in listed if each.source is not Source.SIGNAL}
    wanted.update(*earlier.destinations(tx, pending).values())
    wanted.update(row.tree for rows in signals.audiences(tx, flying, AUDIENCE).values() for row in rows)
    locked = {tree.id: work.add(tree) for tree in trees.lock_all(tx, wanted - {0})}
    backlog.lock_messages(tx, pending)
    by_seq = signals.lock_all(tx, flying)
    # Listed again, since other workers may have gone on while this one waited for their locks.
    group = tx.catalog.group_of(tx.catalog.process(group_key))
    return _Drain(work, locked, by_seq, set(pending), earlier.run_of(tx, group, most)).serve()


def _seqs(triggers: list[Trigger], source: Source) -> list[int]:
    return [each.seq for each in triggers if each.source is source]


class _Drain:
    def __init__(
        self,
        work: UnitOfWork,
        locked: dict[int, StoredTree],
        flying: dict[int, signals.StoredSignal],
        pending: Collection[int],
        triggers: list[Trigger],
    ) -> None:
        tx = work.tx
        self._work, self._trees, self._signals, self._triggers = work, locked, flying, triggers
        found = backlog.claim_these(tx, [each for each in _seqs(triggers, Source.MESSAGE) if each in pending])
        self._claimed = {match.message.seq: match for match in found.matches}
        self._accepted = {each.moment.at for each in triggers if each.message}
        self._audiences = signals.audiences(tx, list(flying), AUDIENCE + 1)
        work.none_held = not found.any_held

        woken = {each.tree for each in triggers if each.source is Source.TIMER}
        woken.update(row.tree for rows in self._audiences.values() for row in rows)
        narrow = [locked[each] for each in woken if each in locked and locked[each].last_id <= earlier.NARROW_TREE]
        matched = [(locked[match.tree], match.track) for match in found.matches if match.tree in locked]
        starting = [(tree, each) for tree in locked.values() for each in _first_tracks(tree)]
        trees.load_waiting(tx, [*matched, *starting], whole=narrow)
        self._timers = {
            tree.waiters.seq_of(each): each for tree in narrow for each in tree.waiters.loaded.values() if each.due_at
        }
        self._may_wake = {tree.id for tree in narrow} - (self._awaited_by_held(narrow) if found.any_held else set())

        self._holding = start_or_hold.HeldTogether(work)
        self._finished: list[int] = []  # Signals.
        self._wakings = 0
        self._undone: Position | None = None  # The first trigger that the steps so far have caused.
        self._opened: dict[Address, list[tuple[StoredTree, Waiter]]] = defaultdict(list)
        self._signal_names: set[str | None] = set()

    def serve(self) -> int:
        kinds: dict[Source, Callable[[Trigger], bool]] = {
            Source.STEP: self._start,
            Source.MESSAGE: self._route,
            Source.TIMER: self._fire,
            Source.SIGNAL: self._signal,
        }
        served, deadline = 0, monotonic() + LONGEST
        for trigger in self._triggers:
            if self._work.left_held or (self._undone and self._undone <= trigger.position):
                break
            if not (trigger.source in kinds and kinds[trigger.source](trigger)):
                break
            served += 1
            if monotonic() > deadline:
                break
        self._holding.write()
        signals.finish(self._work.tx, self._finished)
        return max(served, self._wakings)

    def _start(self, trigger: Trigger) -> bool:
        tree = self._trees.get(trigger.tree)
        if tree is None or tree.step is None or tree.step.began or tree.attempts:
            return False
        self._step(tree, partial(self._work.step, tree))
        return True

    def _route(self, trigger: Trigger) -> bool:
        if (match := self._claimed.get(trigger.seq)) is None or (match.tree and not self._is_free(match.tree)):
            return False
        message, near = match.message, []
        if match.tree and (stored := self._trees[match.tree].waiter(match.waiter)):
            near.append((self._trees[match.tree], stored))
        for address in messages.addresses_of(self._work.tx, message) if self._opened else ():
            near += [(tree, each) for tree, each in self._opened.get(address, ()) if each.id in tree.waiters.loaded]
        if not near:
            return self._holding.add(message) or self._start_with(message)
        winners = routing.winners(message, [each for tree, one in near for each in held.candidates(tree, [one])])
        if len(winners) != 1 or not routing.names(message, winners[0]) or not self._is_free(winners[0].tree):
            return False
        tree, subscription = self._trees[winners[0].tree], winners[0].subscription
        if moments.opening(subscription) > message.moment:
            return False
        self._step(tree, partial(hand_over, self._work, tree, message, subscription))
        return True

    def _start_with(self, message: StoredMessage) -> bool:
        self._before_step()
        free, occupied = start_or_hold.start_points(self._work.tx, message, message.moment)
        if occupied or len(free) != 1 or start_or_hold.start(self._work, message, free, message.moment):
            return False
        tree = next(reversed(self._work.trees.values()))
        self._trees[tree.id] = tree
        self._after_step(tree, tree.offered)
        return True

    def _fire(self, trigger: Trigger) -> bool:
        timer = self._timers.get(trigger.seq)
        if timer is None or trigger.tree not in self._may_wake or not self._is_free(trigger.tree):
            return False
        tree = self._trees[trigger.tree]
        if timer.id not in tree.waiters.loaded:  # An earlier trigger has cancelled it.
            return True
        others = (each for each in tree.waiters.loaded.values() if each.kind is Kind.TIMER)
        if timer is not min(others, key=lambda each: (each.due_at, each.id)) or timer.due_at in self._accepted:
            return False
        fire = partial(catching.trigger, waiter=timer, payload={})
        self._step(tree, partial(self._work.step, tree, fire, trigger.moment))
        return True

    def _signal(self, trigger: Trigger) -> bool:
        tx, signal = self._work.tx, self._signals.get(trigger.seq)
        if signal is None or signal.name in self._signal_names:
            return False
        owed = self._audiences[signal.seq]
        has_more = len(owed) > AUDIENCE
        if not signal.started and (has_more or matching.start_points(tx, Kind.SIGNAL, signal.name, trigger.moment)):
            return False
        if not all(row.tree in self._may_wake and self._is_free(row.tree) for row in owed[:AUDIENCE]):
            return False
        still = dict.fromkeys(row.tree for row in owed[:AUDIENCE] if row.id in self._trees[row.tree].waiters.loaded)
        for tree in map(self._trees.__getitem__, still):
            tree.note_delivery(Kind.SIGNAL, signal)
            wake = partial(waking.receive, signal=signal.seq, payload=decode(signal.payload))
            self._step(tree, partial(self._work.step, tree, wake, trigger.moment))
        self._wakings += len(still)
        if finished := not has_more and all(map(self._is_free, still)):
            self._finished.append(signal.seq)
        return finished

    def _is_free(self, tree_id: int) -> bool:
        tree = self._trees.get(tree_id)
        return tree is not None and tree.step is None and not (tree.attempts or tree.suspended)

    def _step(self, tree: StoredTree, step: Callable[[], None]) -> None:
        self._before_step()
        offered, tree.has_had_earlier_signals = len(tree.offered), True
        step()
        self._after_step(tree, tree.offered[offered:])

    def _before_step(self) -> None:
        self._holding.write()
        self._work.budget = self._work.tx.settings.chunk_size

    def _after_step(self, tree: StoredTree, opened: list[Waiter]) -> None:
        for subscription in opened:
            for address in tree.addresses_to([subscription]):
                self._opened[address].append((tree, subscription))
        if tree.awaits_new_signal:
            self._signal_names.update(each.name for each in tree.waiters.added.values() if each.kind is Kind.SIGNAL)
        self._undone = min(filter(None, (caused_by(tree), self._undone)), default=None)

    def _awaited_by_held(self, narrow: list[StoredTree]) -> set[int]:
        """The trees that a held message may be on its way to. That has to be settled before a timer or a signal."""
        at = {
            tree.id: tree.addresses_to([each for each in tree.waiters.loaded.values() if each.kind is Kind.MESSAGE])
            for tree in narrow
        }
        every = set().union(*at.values())
        found = list(islice(messages.held_at(self._work.tx, every), _HELD)) if every else []
        routes = {address for message in found for address in messages.addresses_of(self._work.tx, message)}
        return {tree for tree, addresses in at.items() if len(found) == _HELD or addresses & routes}


def _first_tracks(tree: StoredTree) -> list[int]:
    step = tree.step
    return [each.track for lane in step.lanes.values() for each in lane] if step and not step.began else []
