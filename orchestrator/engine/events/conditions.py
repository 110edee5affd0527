"""Conditional events. One fires when its condition is true on arming, and then each time that it turns true."""

from functools import partial

from orchestrator.bpmn.definitions import Condition, events_of
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.events import catching
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Fault, Kind, Track
from orchestrator.engine.state.frames import Variables
from orchestrator.engine.state.tree import PAGE


def test(run: Run, track: Track, waiter_id: int) -> None:
    waiter = run.tree.waiter(waiter_id)
    if waiter is None:
        return
    condition = events_of(run.node(track, waiter.element_id))[waiter.event]
    assert isinstance(condition, Condition)
    try:
        holds = evaluation.holds(run, track, condition.expression)
    except Fault as fault:
        # A missing variable is no fault here: the event may be waiting for it to be set.
        variables = Variables(run.tree, track)
        if all(variables.get(name) is not None for name in condition.expression.names):
            if track.incidents:
                return
            raise Fault(fault.code, str(fault), waiter.element_id) from None
        holds = False
    turned = holds and not waiter.state.condition.holds
    waiter.state.condition.holds = holds
    if turned:
        catching.trigger(run, waiter, {})


def retest(run: Run, process: Track, element_id: str, after: int, iteration: str | None = None) -> None:
    """Test one element's waiters again: those in one iteration, or else all."""
    search = partial(run.tree.waiters_named, key=iteration) if iteration else partial(run.tree.keyed_waiters_named)
    page = search(Kind.CONDITION, element_id, process.instance, after=after, limit=PAGE)
    if len(page) == PAGE:
        run.then(Verb.RETEST, process, element_id, page[-1].id, iteration)
    for waiter in reversed(page):
        run.then(Verb.TEST, run.track(waiter.track), waiter.id)
