"""Giving held messages to the subscriptions that a step has opened, once its tracks have all reached their waits."""

from collections.abc import Iterator
from itertools import dropwhile

from orchestrator.engine.agenda import Agenda
from orchestrator.engine.events import catching, routing
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import ROOT, Waiter
from orchestrator.engine.state.tree import PAGE, Tree


def offer(run: Run) -> Iterator[bool]:
    """Serve one page of subscriptions. Yields after each delivery, so that it can take effect before the next.

    The page stays on the step's list until it is done, so a chunk may end at any yield.
    """
    tree, agenda = run.tree, run.agenda
    first, last = agenda.offering or agenda.unoffered.pop(0)
    page = tree.subscriptions_between(first, last, PAGE)
    if full := len(page) == PAGE:
        # The arms of a gateway stay on one page, so that the oldest message across them wins.
        page = list(dropwhile(lambda each: each.track == page[-1].track, reversed(page)))[::-1] or page
        agenda.unoffered.insert(0, [page[-1].id + 1, last])
        last = page[-1].id
    agenda.offering = [first, last]
    incomplete = not full and _newest(agenda) > last
    moved_inside: set[int] = set()  # The scopes in which a delivery may have opened new subscriptions.

    for envelope in tree.held_for(page):
        winner = _best(tree, envelope, [each for each in page if tree.waiter(each.id)])
        if winner and run.is_guard(winner.subscription):
            # A subscription inside the guarded scope goes first. It may have opened since, or be on a later page.
            if (incomplete or winner.subscription.track in moved_inside) and _newest(agenda) > last:
                _widen(agenda, first)
                run.budget -= 1
                return
            if full:
                winner = _best(tree, envelope, [winner.subscription, *_same_name(tree, envelope, winner)])
        # A message that came after this step's trigger, a deadline or a signal is routed again after the commit.
        if winner and (envelope.moment > run.began or tree.has_trigger_before(envelope)):
            run.left_held = True
            if envelope.moment > run.began:
                tree.leave_held(envelope)
        elif winner and tree.claim(envelope, winner.instance):
            run.steps, around = 0, list(run.lineage(run.track(winner.subscription.track)))
            moved_inside.update(each.id for each in around[run.is_guard(winner.subscription) :])
            catching.deliver(run, winner.subscription, envelope)
            yield True
        if not any(tree.waiter(each.id) for each in page):
            break
    agenda.offering = None
    run.budget -= 1 + len(page) // 4


def _best(tree: Tree, envelope: Envelope, subscriptions: list[Waiter]) -> routing.Candidate | None:
    waiting = [each for each in candidates(tree, subscriptions) if routing.in_time(envelope, each)]
    return next(iter(routing.winners(envelope, waiting)), None)


def _newest(agenda: Agenda) -> int:
    return max((last for _, last in agenda.unoffered), default=0)


def _widen(agenda: Agenda, first: int) -> None:
    """Start the page again, and include all later subscriptions that are still to be served."""
    agenda.offering = [first, _newest(agenda)]
    agenda.unoffered = [[begin, min(end, first - 1)] for begin, end in agenda.unoffered if begin < first]


def _same_name(tree: Tree, envelope: Envelope, guard: routing.Candidate) -> Iterator[Waiter]:
    """The tree's subscriptions that may accept the envelope too."""
    derived = envelope.values(guard.instance.deployed.keys_of(envelope.name).iteration).values()
    for key in (*(derived if envelope.key is None else [envelope.key]), None):
        yield from tree.subscriptions_to(envelope.name, key)


def candidates(tree: Tree, subscriptions: list[Waiter]) -> list[routing.Candidate]:
    root = tree.instance(ROOT)
    return [routing.Candidate(tree.id, each.id, each, tree.instance(each.instance), root) for each in subscriptions]
