"""Giving held messages to the subscriptions that a step has opened, once its tracks have all reached their waits."""

from collections.abc import Iterator
from itertools import dropwhile

from orchestrator.engine import catching, routing
from orchestrator.engine.run import Run
from orchestrator.engine.state import ROOT, Waiter
from orchestrator.engine.tree import PAGE, Tree


def offer(run: Run) -> Iterator[bool]:
    """Serve one page of subscriptions. Yields after each delivery, so that it can take effect before the next.

    The page stays on the step's list until it is done, so a chunk may end at any yield.
    """
    tree, step = run.tree, run.step
    first, last = step.offering or step.unoffered.pop(0)
    page = tree.subscriptions_between(first, last, PAGE)
    if len(page) == PAGE:
        # The arms of a gateway stay on one page, so that the oldest message across them wins.
        page = list(dropwhile(lambda each: each.track == page[-1].track, reversed(page)))[::-1] or page
        step.unoffered.insert(0, [page[-1].id + 1, last])
        last = page[-1].id
    step.offering = [first, last]

    for envelope in tree.held_for(page):
        waiting = [each for each in page if tree.waiter(each.id) and routing.in_time(envelope, each)]
        for winner in routing.winners(envelope, candidates(tree, waiting))[:1]:
            # A message that came after a deadline waits for that to fire, and is routed again after the commit.
            if not tree.has_timer_before(envelope.accepted_at) and tree.claim(envelope, winner.instance):
                run.steps = 0
                catching.deliver(run, winner.subscription, envelope)
                yield True
        if not any(tree.waiter(each.id) for each in page):
            break
    step.offering = None
    run.budget -= 1 + len(page) // 4


def candidates(tree: Tree, subscriptions: list[Waiter]) -> list[routing.Candidate]:
    root = tree.instance(ROOT)
    return [routing.Candidate(tree.id, each.id, each, tree.instance(each.instance), root) for each in subscriptions]
