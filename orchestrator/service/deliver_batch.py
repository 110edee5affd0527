"""Delivering many messages in one transaction, at a few statements for all of them.

Only the plain case is served here: one candidate, a free tree, no earlier timer or signal. Every other message is
left as it was, for `deliver`. A single message takes this way too, as a batch of one.
"""

from dataclasses import dataclass, field
from functools import partial

from orchestrator.engine import catching, held, routing
from orchestrator.models import backlog, signals, trees
from orchestrator.models.backlog import Match
from orchestrator.models.tree import StoredTree
from orchestrator.service.work import Work

LARGEST = 100
_REMEMBERED = 10_000


@dataclass(frozen=True, slots=True)
class Result:
    served: list[int]
    left: list[int]  # Still pending, as far as this transaction saw.
    settled: list[int]  # Done by somebody else.


@dataclass(slots=True)
class Pace:
    """What a worker has learned from its batches. Threads may race on it, which costs only time."""

    size: int = 1
    done: set[int] = field(default_factory=set)  # Messages whose own task, when it comes, has nothing left to do.

    def learn(self, result: Result) -> None:
        if len(self.done) > _REMEMBERED:
            self.done = set()
        self.done.update(result.served, result.settled)
        # A backlog of messages that do not qualify would otherwise be claimed again by each of their tasks.
        if result.served or result.left:
            self.size = min(LARGEST, 1 + 4 * len(result.served))


def deliver_batch(work: Work, first: int, last: int, most: int, *, eager: bool) -> Result:
    tx = work.tx
    found = backlog.claim(tx, first, last, most, eager=eager)
    locked = {tree.id: work.add(tree) for tree in trees.lock_free(tx, {match.tree for match in found.matches})}
    signalled = signals.on_their_way_to(tx, locked) if locked and found.signalling else set()
    free = {tree.id for tree in locked.values() if not tree.step} - signalled
    matches = [match for match in found.matches if match.tree in free]
    trees.load_waiting(tx, [(locked[match.tree], match.track) for match in matches])
    # With none held there is none to look for. The look after the commit finds any that is held meanwhile.
    work.cautious = work.cautious or not found.any_held
    served = [match.message.seq for match in matches if work.budget > 0 and _serve(work, locked[match.tree], match)]
    return Result(served, sorted({*found.pending} - {*served}), found.settled)


def _serve(work: Work, tree: StoredTree, match: Match) -> bool:
    message = match.message
    # A subscription that an earlier message of the batch has opened could be the better one.
    if tree.step or tree.offered or tree.may_have_timer_before(message.accepted_at):
        return False
    subscription = tree.waiter(match.waiter)
    if subscription is None or not routing.judge(message, held.candidates(tree, [subscription])[0]).accepts:
        return False
    tree.claim(message, tree.instance(subscription.instance))
    work.step(tree, partial(catching.deliver, subscription=subscription, envelope=message))
    return True
