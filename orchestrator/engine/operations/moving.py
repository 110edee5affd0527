"""Cancelling what a track does, and going on at another element.

The scopes that the track leaves are cancelled with all that runs in them, as by an interrupting boundary event. Those
that it enters begin as usual, but at the target in place of their start events: see `elements/scopes.py`.
"""

from difflib import get_close_matches

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    ComplexGateway,
    EventSubProcess,
    InclusiveGateway,
    Node,
    ParallelGateway,
    Process,
    ReceiveTask,
    StartEvent,
    is_plain_scope,
    scopes_around,
)
from orchestrator.engine.agenda import Verb
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.events import arming
from orchestrator.engine.flow import branches
from orchestrator.engine.operations import corrections
from orchestrator.engine.operations.repairs import Refusal
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import OPERATOR, Frame, Role, Track

_JOINS = (ParallelGateway, InclusiveGateway, ComplexGateway)


def move(run: Run, track: Track, to: str, values: Frame) -> None:
    if track.role is Role.PROCESS:
        raise Refusal("it belongs to the whole process, and not to one path through it. Move one of the other waits.")
    if track.role is Role.LISTENER:
        raise Refusal("it belongs to a listener. Skip it, and then move the wait that follows.")
    instance, target = _find(run, track, to)
    process = run.tree.instance(instance).deployed.process
    _require_enterable(process, target)
    path = [*scopes_around(process, target), target.id]
    left = _outermost_left(run, track, instance, path[:-1])
    scope_id = run.node(left).scope_id
    path = path[path.index(scope_id) + 1 :] if scope_id else path
    for node in (process.nodes[each] for each in path[:-1]):
        if not is_plain_scope(node):
            raise Refusal(f'"{to}" lies in {node.label}, which cannot be entered in the middle.{_advice(node)}')

    scope, first = run.scope(left), process.nodes[path[0]]
    arrival = _arrival(run, left, first)
    surplus = _settle_joins(run, scope, left, first, arrival)
    run.log(track, "moved", to)
    moved = run.spawn(run.parent(left), first.id)
    moved.state.scope.target = to if path[1:] else None
    run.queue(Verb.ENTER, moved, arrival)
    if scope.state.scope.interrupted:  # The track comes back from an event sub-process that had interrupted it.
        scope.state.scope.interrupted = False
        for start in arming.event_sub_process_starts(run, scope):
            run.then(Verb.ARM, scope, start.id)
    if values:
        corrections.set_variables(run, moved, values)
    for each in surplus:
        if run.parent(each).role is Role.BOUNDARY_PATH:
            run.then(Verb.DRAINED, run.parent(each))
        run.then(Verb.TERMINATE, each, OPERATOR)
    run.then(Verb.TERMINATE, left, OPERATOR)


def _find(run: Run, track: Track, to: str) -> tuple[int, Node]:
    """In the track's own instance, or else in the nearest caller that has such an element."""
    for each in run.lineage(track):
        if node := run.deployed(each).process.nodes.get(to):
            return each.instance, node
    deployed = run.deployed(track)
    nodes = deployed.process.nodes
    likely = [node.id for node in nodes.values() if node.name == to] or get_close_matches(to, list(nodes), 1)
    hint = f' Did you mean "{likely[0]}"?' if likely else ""
    raise Refusal(f'version {deployed.version} of process "{deployed.process.id}" has no element "{to}".{hint}')


def _require_enterable(process: Process, node: Node) -> None:
    starts_handler = isinstance(node, StartEvent) and isinstance(
        process.nodes.get(node.scope_id or ""), EventSubProcess
    )
    takes_start_payload = node.id in process.entry_ids and not node.incoming
    if node.is_listener:
        raise Refusal(f"{node.label} runs only with its element.")
    if isinstance(node, Activity) and node.for_compensation:
        raise Refusal(f"{node.label} runs only as compensation.")
    if isinstance(node, EventSubProcess):
        raise Refusal(f"{node.label} begins only with its event.{_advice(node)}")
    if (
        isinstance(node, BoundaryEvent)
        or starts_handler
        or (takes_start_payload and (node.outputs or node.into or isinstance(node, ReceiveTask)))
    ):
        advice = f' Move to "{node.outgoing[0].target_id}", which follows it.' if node.outgoing else ""
        raise Refusal(f"{node.label} is reached only by its event.{advice}")


def _advice(scope: Node) -> str:
    if isinstance(scope, EventSubProcess):
        return " Skip the waiter of its start event to begin it."
    return f' Move to "{scope.id}" itself.'


def _outermost_left(run: Run, track: Track, instance: int, around: list[str]) -> Track:
    """The track, or the one around it, that lies directly in the innermost scope which it shares with the target."""
    for each in run.lineage(track):
        if each.role is Role.UNDO:
            raise Refusal("a track cannot leave a compensation handler. Skip the wait instead.")
        follows_flows = each.instance == instance and each.role in (Role.FLOW, Role.DETACHED)
        if follows_flows and run.node(each).scope_id in (None, *around):
            return each
    raise AssertionError("every track lies in its process")


def _arrival(run: Run, left: Track, target: Node) -> str | None:
    """A track that is moved to the join at the end of its branch arrives there. Any other passes through."""
    if not isinstance(target, _JOINS):
        return None
    flows = branches.of_track(run, left, target)
    return next((flow.id for flow in target.incoming if flow.id in flows), None)


def _settle_joins(run: Run, scope: Track, left: Track, target: Node, arrival: str | None) -> list[Track]:
    """See that each join still goes on once. Returns the parked tracks that are now too many."""
    deployed, nothing = run.deployed(left), frozenset[str]()
    surplus: dict[Track, None] = {}
    entered: list[tuple[Node, frozenset[str]]] = []
    for join in branches.joins_in(run, scope, (ParallelGateway, InclusiveGateway)):
        before, every = branches.of_track(run, left, join), branches.others(join, nothing)
        if join.id == target.id:
            after = frozenset(filter(None, [arrival]))
        else:
            after = branches.of_element(deployed, target.id, join)
        if not after and branches.reached(deployed, target.id, join.id) and not _is_behind(deployed, target, join):
            _require_no_late_branch(scope, join)
        if before == after or _is_harmless(deployed, left, target, join):
            continue
        _take_back_skip(scope, join, before)
        taken = after - before if after else every
        for other, flows in branches.occupied(run, scope, join):
            if other is left or flows.isdisjoint(taken):
                continue
            if not (isinstance(run.node(other), _JOINS) and branches.arrived_by(other)):
                raise Refusal(
                    f"another branch of {join.label} is still at {run.node(other).label}, and would then be one too "
                    f'many. Move that one to "{join.id}" first.'
                )
            surplus[other] = None
        if after and isinstance(join, ParallelGateway):
            entered.append((join, after))
    for join, after in entered:
        staying = (flows for each, flows in branches.occupied(run, scope, join) if each not in (left, *surplus))
        branches.fill(run, run.parent(left), join, branches.others(join, after.union(*staying)))
    return list(surplus)


def _take_back_skip(scope: Track, join: Node, branch: frozenset[str]) -> None:
    """A join that was skipped absorbs the late tokens. Once a track comes back onto a branch, it waits for them."""
    state = scope.state.joins
    if not branch:
        state.late.pop(join.id, None)
        state.resetting.pop(join.id, None)
    elif join.id in state.resetting or not branch.isdisjoint(state.late.get(join.id, ())):
        raise Refusal(f'{join.label} has gone on without this branch. To end the branch, move it to "{join.id}".')


def _require_no_late_branch(scope: Track, join: Node) -> None:
    """For a move to before a join's fork. The join could not tell the new tokens from those that it has to absorb."""
    if join.id in scope.state.joins.late or join.id in scope.state.joins.resetting:
        raise Refusal(
            f'{join.label} was skipped, and a branch has yet to reach it. Move that one to "{join.id}" first.'
        )


def _is_behind(deployed: DeployedProcess, target: Node, join: Node) -> bool:
    return join.id in deployed.leading_to(target.id, avoiding="")


def _is_harmless(deployed: DeployedProcess, left: Track, target: Node, join: Node) -> bool:
    """Whether the model's own flows lead out of the branch that way, or the join will look ahead for itself."""
    is_ahead = bool(branches.reached(deployed, target.id, join.id))
    if not is_ahead and left.element_id in deployed.leading_to(target.id, join.id):
        return True
    if isinstance(join, ParallelGateway):
        return False
    return not (is_ahead or _is_behind(deployed, target, join))
