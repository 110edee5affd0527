"""Routing many messages in one transaction, at a few statements for all of them.

Only two plain cases are served here, and only with no earlier trigger to wait for. A message that names its one
candidate, in a free tree, is delivered. A message with no candidate and no start event is held. Every other message is
left as it was, for `deliver`. A single message takes this way too, as a batch of one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from orchestrator.engine import moments
from orchestrator.engine.events import held, routing
from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import backlog, messages, signals
from orchestrator.models.messages.addresses import Address
from orchestrator.models.messages.backlog import Claimed
from orchestrator.models.messages.messages import StoredMessage
from orchestrator.models.scheduling import earlier
from orchestrator.models.scheduling.earlier import Trigger
from orchestrator.models.scheduling.wakeups import Broadcast, Notify
from orchestrator.service.messages.deliver import hand_over
from orchestrator.service.messages.start_or_hold import HeldTogether
from orchestrator.service.runtime.ordering import Earlier, Position, caused_by
from orchestrator.service.runtime.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True)
class Result:
    served: list[int]
    left: list[int]  # Still pending, as far as this transaction saw.
    routed: list[int]  # Done by somebody else.


def deliver_batch(work: UnitOfWork, first: int, last: int, most: int, *, eager: bool) -> Result:
    tx = work.tx
    if work.cautious:  # A step has crashed, so each message goes alone.
        return Result([], [], [])
    found = backlog.claim(tx, first, last, most, eager=eager)
    by_group: dict[Group, list[Claimed]] = defaultdict(list)
    groups = {
        name: tx.catalog.group_of_name(Kind.MESSAGE, name) for name in {each.message.name for each in found.matches}
    }
    for match in found.matches:
        by_group[groups[match.message.name]].append(match)
    orders = [_Order(work, group, matches, in_front=found.in_front) for group, matches in by_group.items()]
    ready = [match for order in orders for match in order.matches if match.tree and order.allows(match)]
    locked = {tree.id: work.add(tree) for tree in trees.lock_free(tx, {match.tree for match in ready})}
    signalling = locked and any(each.signalling for each in orders)
    signalled = signals.on_their_way_to(tx, locked, found.matches[-1].message.accepted_at) if signalling else set()
    unchanged = {match.tree for match in ready if match.tree in locked and locked[match.tree].last_id == match.last_id}
    free = {tree for tree in unchanged if not (locked[tree].step or locked[tree].suspended)} - signalled
    trees.load_waiting(tx, [(locked[match.tree], match.track) for match in ready if match.tree in free])
    work.none_held = not found.any_held  # The look after the commit finds any that is held meanwhile.
    served, holding = [], HeldTogether(work)
    for order in orders:
        for match in order.matches:
            may_go = match.tree in free and work.budget > 0 and order.allows(match)
            if may_go and (subscription := _plain_subscription(locked[match.tree], match)):
                holding.write()
                hand_over(work, locked[match.tree], match.message, subscription)
                order.served(locked[match.tree])
            elif not (order.allows_holding(match) and holding.add(match.message)):
                order.left(match)
                continue
            served.append(match.message.seq)
    holding.write()
    return Result(served, sorted({*found.pending} - {*served}), found.routed)


class _Order:
    """The rules of `ordering`, for one group's messages in a batch."""

    def __init__(self, work: UnitOfWork, group: Group, matches: list[Claimed], *, in_front: bool) -> None:
        self.matches = matches
        self._work = work
        self._group = group
        self._before = Earlier(
            work, group, *matches[-1].message.position, messages=earlier.MANY_MESSAGES, none=in_front
        )
        ours = {match.message.seq for match in matches}
        self._is_ours: Callable[[Trigger], bool] = lambda trigger: trigger.message in ours
        self._undone: dict[
            bool, Position
        ] = {}  # The first message, and the first other trigger, that the batch leaves.
        self._opened: set[Address] = set()
        self._names: set[str | None] = set()
        self.signalling = any(isinstance(each.wakeup, Broadcast | Notify) for each in self._before.triggers)

        pending = [each for each in self._before.triggers if each.message]
        others = [each for each in pending if each.message not in ours]
        work.behind = work.behind or bool(others)
        self._outside = [each.position for each in self._before.triggers if not each.message or each in others[:1]]
        # The first other message on its way to each tree. Under None, the first that may be for any tree.
        self._rivals: dict[int | None, Position] = {}
        # An earlier trigger that was done between the claim and the search may have opened a subscription.
        unsure = [] if in_front else matches
        found = earlier.destinations(
            work.tx, [*(each.message.seq for each in unsure), *(each.message for each in others)]
        )
        self._outdated = {each.message.seq for each in unsure if len(found[each.message.seq]) != bool(each.tree)}
        for other in others:
            for tree in found[other.message] if len(found[other.message]) < 2 else [None]:
                self._rivals.setdefault(tree, other.position)
        if len(pending) == earlier.MANY_MESSAGES:
            self._rivals.setdefault(None, pending[-1].position)

    def allows(self, match: Claimed) -> bool:
        message, position = match.message, match.message.position
        if message.seq in self._outdated or any(
            self._rivals.get(tree, position) < position for tree in (match.tree, None)
        ):
            return False
        # A subscription that the batch has opened in another tree makes the message ambiguous.
        if self._waits(position, self._undone.values()) or self._has_opened_for(message):
            return False
        return not (
            self._waits(position, self._outside) and self._before.in_group(position=position, but=self._is_ours)
        )

    def allows_holding(self, match: Claimed) -> bool:
        """Any earlier trigger may open a subscription for it, unless no process waits for its name."""
        message = match.message
        if not self._group.awaits(Kind.MESSAGE, message.name):
            return not match.tree
        waits = self._waits(message.position, [*self._undone.values(), *self._outside], strict=True)
        return not (match.tree or waits or message.seq in self._outdated or self._has_opened_for(message))

    def _waits(self, position: Position, others: Iterable[Position], *, strict: bool = False) -> bool:
        return any(self._before.must_wait(position, each, strict=strict) for each in others)

    def _has_opened_for(self, message: StoredMessage) -> bool:
        return message.name in self._names and not self._opened.isdisjoint(
            messages.addresses_of(self._work.tx, message)
        )

    def served(self, tree: StoredTree) -> None:
        self._opened |= tree.addresses_to(tree.offered)
        self._names.update(each.name for each in tree.offered)
        self._leave(caused_by(tree))

    def left(self, match: Claimed) -> None:
        position = match.message.position
        unsure = match.message.seq in self._outdated or self._has_opened_for(match.message)
        tree = None if unsure else match.tree
        self._rivals[tree] = min(position, self._rivals.get(tree, position))
        self._leave(position)
        self._work.behind = True

    def _leave(self, position: Position | None) -> None:
        if position:
            is_message = bool(position[1])
            self._undone[is_message] = min(position, self._undone.get(is_message, position))


def _plain_subscription(tree: StoredTree, match: Claimed) -> Waiter | None:
    """The subscription, if under its tree's lock this is still the plain case."""
    message = match.message
    # A subscription that an earlier message of the batch has opened could be the better one, or want an earlier signal.
    if tree.step or tree.offered or tree.awaits_new_signal or tree.may_have_timer_by(message.accepted_at):
        return None
    subscription = tree.waiter(match.waiter)
    if subscription is None or moments.opening(subscription) > message.moment:
        return None
    [candidate] = held.candidates(tree, [subscription])
    return subscription if routing.judge(message, candidate).accepts and routing.names(message, candidate) else None
