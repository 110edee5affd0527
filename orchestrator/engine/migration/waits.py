"""What becomes of a track's waiters. One whose definition is the same in both versions is left as it is."""

from collections.abc import Iterator, Sequence
from functools import partial

from orchestrator.bpmn.definitions import (
    Assignment,
    CatchEvent,
    Condition,
    EventDefinition,
    EventGateway,
    Message,
    Node,
    Process,
    ReceiveTask,
    Signal,
    StartEvent,
    Timer,
    events_of,
)
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.events import arming, subscriptions
from orchestrator.engine.events.routing import pin_of
from orchestrator.engine.migration import timers, work
from orchestrator.engine.migration.context import BY, Context
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import Incident, Kind, Role, Track, Waiter

_CATCHES = (Kind.MESSAGE, Kind.SIGNAL, Kind.TIMER, Kind.CONDITION)
# A track that an incident has stopped in one of these phases has not armed its guards yet, or has closed them.
_BEFORE_ARMING = (Verb.ENTER, Verb.PREPARE, Verb.OPEN)
_AFTER_ARMING = (Verb.COMPLETE, Verb.LEAVE)

Place = tuple[str, int]  # An element, and which of its events.


def catches_of(run: Run, track: Track, incidents: Sequence[Incident]) -> list[Node]:
    """The elements whose events the track has armed, in the version that its instance has at the moment."""
    stopped = {each.verb for each in _undone(track, incidents) if each.verb is not Verb.ARM or not each.arguments}
    if not track.active or stopped & {*_BEFORE_ARMING, Verb.ARM, *_AFTER_ARMING}:
        return []
    guards = arming.boundary_events(run, track) + arming.event_sub_process_starts(run, track)
    if track.role is Role.PROCESS or run.is_loop(track) or Verb.BEGIN in stopped:
        return guards
    node = run.node(track)
    if isinstance(node, EventGateway):
        return [run.node(track, flow.target_id) for flow in node.outgoing]
    return [*guards, node] if isinstance(node, CatchEvent | ReceiveTask | StartEvent) else guards


def _undone(track: Track, incidents: Sequence[Incident]) -> list[Operation]:
    """What the track does when it is retried, or its tree is resumed."""
    return [*(each.operation for each in incidents), *track.state.deferred.operations]


def carry_over(
    run: Run, context: Context, track: Track, before: list[Node], after: list[Node], new_inputs: frozenset[str]
) -> None:
    """`before` and `after` are the track's catches in each version. `new_inputs` are the locals that will change."""
    places = dict(_continued(context, before, after))
    for waiter in run.tree.waiters_of(track):
        if waiter.kind is Kind.JOIN:
            continue
        old = context.old.nodes[waiter.element_id]
        if waiter.kind in (Kind.JOB, Kind.USER_TASK):
            work.carry_over(run, context, track, waiter, old, new_inputs)
        elif waiter.kind in _CATCHES and (place := places.get((old.id, waiter.event))):
            _keep(run, context, track, waiter, place, new_inputs)
        elif waiter.kind in _CATCHES:
            waiters.close(run, track, waiter, BY)
            context.change(old, "no longer waits.")
    # An event that both versions have and that has no waiter has fired, and is not armed again.
    known = set(places.values())
    for node in after:
        for index, event in enumerate(events_of(node)):
            if type(event) in arming.WAITERS and (node.id, index) not in known:
                context.then(track, node, partial(_open, node=node, index=index))
                context.change(node, "is armed.")


def _continued(context: Context, before: list[Node], after: list[Node]) -> Iterator[tuple[Place, Place]]:
    for old in before:
        if (new := context.counterparts.node(old.id)) not in after or new is None:
            continue
        free = dict(enumerate(events_of(new)))
        events = dict(enumerate(events_of(old)))
        for alike in (_same, lambda one, other: type(one) is type(other)):
            for index, event in list(events.items()):
                found = next((place for place, each in free.items() if alike(event, each)), None)
                if found is not None:
                    del events[index], free[found]
                    yield (old.id, index), (new.id, found)


def _same(one: EventDefinition, other: EventDefinition) -> bool:
    return type(one) is type(other) and _expressions(one) == _expressions(other)


def _expressions(event: EventDefinition) -> tuple[object, ...]:
    match event:
        case Message():
            return event.name, event.key
        case Signal():
            return (event.name,)
        case Timer():
            return event.kind, event.expression
        case Condition():
            return (event.expression,)
    return ()


def _keep(run: Run, context: Context, track: Track, waiter: Waiter, place: Place, new_inputs: frozenset[str]) -> None:
    old, new, index = context.old.nodes[waiter.element_id], context.new.nodes[place[0]], place[1]
    was, event = events_of(old)[waiter.event], events_of(new)[index]
    if new.id != track.element_id:  # An arm of a gateway has its inputs only while it is armed.
        new_inputs |= {each.target[0] for each in changed_inputs(old, new)}
    reads_new_input = any(not new_inputs.isdisjoint(getattr(each, "names", ())) for each in _expressions(event))
    changed = reads_new_input or not _same(was, event)
    if waiter.kind is Kind.TIMER or not (changed or (waiter.kind is Kind.CONDITION and new.id != old.id)):
        waiter.event = index
        if new.id != old.id:
            run.tree.rename_waiter(waiter, new.id, waiter.name)
        if changed:
            context.then(track, new, partial(timers.reschedule, context=context, timer_id=waiter.id))
        elif waiter.kind is Kind.MESSAGE:
            refresh_subscription(run, track, waiter)
            if _keys(context.old, was, waiter) != _keys(context.new, event, waiter):
                run.agenda.offer_later(waiter.id)
        return
    waiters.close(run, track, waiter, BY)
    context.then(track, new, partial(_open, node=new, index=index, replaces=waiter, changed=changed))
    if changed:
        context.change(new, "is reopened, since its name, key or condition has changed.")


def _keys(process: Process, event: EventDefinition, subscription: Waiter) -> str:
    """How a version finds a message's keys in its payload. If that changes, a held message may be accepted now."""
    assert isinstance(event, Message)
    return repr((event.iteration_key, process.message_keys.get(subscription.name or "")))


def refresh_subscription(run: Run, track: Track, waiter: Waiter) -> None:
    """Its rank follows from its track's depth, and its pin from the version's conversation keys."""
    assert waiter.name is not None
    rank = subscriptions.rank(run, track, waiter.element_id, waiter.name)
    if rank != waiter.rank:
        waiter.rank = rank
        run.tree.rename_waiter(waiter, waiter.element_id, waiter.name)
    waiter.pin = pin_of(run.instance(track), waiter.name, waiter.key)


def _open(run: Run, track: Track, node: Node, index: int, replaces: Waiter | None = None, changed: bool = True) -> None:
    waiter = arming.open_one(run, track, node, index)
    if replaces:
        waiter.frame = replaces.frame
        waiter.state.condition.holds = replaces.state.condition.holds and not changed
    if waiter.kind is Kind.CONDITION:
        run.queue(Verb.TEST, track, waiter.id)


def arm_all_guards(run: Run, track: Track, context: Context) -> None:
    for node in arming.boundary_events(run, track) + arming.event_sub_process_starts(run, track):
        for index, event in enumerate(events_of(node)):
            if type(event) in arming.WAITERS:
                context.then(track, node, partial(_open, node=node, index=index))
                context.change(node, "is armed.")


def changed_inputs(old: Node, new: Node) -> list[Assignment]:
    """The new version's mappings into each variable whose mappings differ, and into those that read such a one."""
    names: set[str] = set()
    for assignment in new.inputs:
        name = assignment.target[0]
        before, after = ([repr(each) for each in one.inputs if each.target[0] == name] for one in (old, new))
        if before != after or names & assignment.source.names:
            names.add(name)
    return [each for each in new.inputs if each.target[0] in names]


def has_evaluated_inputs(run: Run, track: Track, incidents: Sequence[Incident]) -> bool:
    stopped = any(each.verb in (Verb.ENTER, Verb.PREPARE) for each in _undone(track, incidents))
    return track.active and not stopped and not run.is_loop(track)


def evaluate_inputs(run: Run, track: Track, assignments: Sequence[Assignment]) -> None:
    """As on entering the element, where these names are not yet among its locals."""
    names = {each.target[0] for each in assignments}
    track.local = {name: value for name, value in track.local.items() if name not in names}
    track.local |= evaluation.inputs(run, track, assignments)
