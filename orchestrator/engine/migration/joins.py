"""What becomes of the tokens at joins, and the check that every parallel join can still complete."""

from bisect import insort
from collections import defaultdict
from functools import partial

from orchestrator.bpmn.definitions import Activity, ComplexGateway, InclusiveGateway, Node
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import joins
from orchestrator.engine.migration import reachability
from orchestrator.engine.migration.context import Context
from orchestrator.engine.migration.reachability import Token
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import Kind, Track


class Joins:
    """Each scope's list of its tokens is emptied, and filled again as they are found, since they may change scopes."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._matters = any(map(reachability.is_parallel_join, context.new.nodes.values()))
        self._old: dict[int, set[Token]] = defaultdict(set)  # By scope.
        self._new: dict[int, set[Token]] = defaultdict(set)
        self._arrivals: dict[int, int] = {}  # Each parked track's place in its flow's queue.

    def empty(self, scope: Track) -> None:
        state, counterparts = scope.state.joins, self._context.counterparts
        for flows in state.waiting.values():
            self._arrivals |= {track: place for tracks in flows.values() for place, track in enumerate(tracks)}
        state.waiting, state.positions = {}, {}
        state.late = {join: flows for join, flows in state.late.items() if counterparts.node(join)}
        state.resetting = {
            join: flows
            for join, flows in state.resetting.items()
            if isinstance(counterparts.node(join), ComplexGateway | InclusiveGateway)
        }

    def note_old(self, run: Run, track: Track) -> None:
        if self._matters:
            self._old[run.scope(track).id].add(Token(track.element_id, track.state.arrival.flow_id))

    def note_new(self, scope_id: int, token: Token) -> None:
        if self._matters:
            self._new[scope_id].add(token)

    def register(self, run: Run, track: Track, node: Node) -> None:
        """A track that follows flows has its new element, flow and scope."""
        scope, flow_id = run.scope(track), track.state.arrival.flow_id
        state = scope.state.joins
        self.note_new(scope.id, Token(node.id, flow_id))
        if run.deployed(track).upstream:
            state.positions[node.id] = state.positions.get(node.id, 0) + 1
        if flow_id is None:
            return
        queue = state.waiting.setdefault(node.id, {}).setdefault(flow_id, [])
        insort(queue, track.id, key=self._arrivals.__getitem__)
        for waiter in run.tree.waiters_of(track):
            if waiter.kind is Kind.JOIN and (waiter.element_id, waiter.name) != (node.id, flow_id):
                run.tree.rename_waiter(waiter, node.id, flow_id)
        self._context.then(track, node, partial(_release_if_complete, context=self._context))

    def check(self) -> None:
        """A join that could not complete in the old version either is no fault of the migration's."""
        context = self._context
        stuck = partial(reachability.stuck_joins, context.old)
        before = {context.counterparts.new_id(join) for each in self._old.values() for join in stuck(frozenset(each))}
        for tokens in self._new.values():
            for join, flow in reachability.stuck_joins(context.new, frozenset(tokens)).items():
                if join not in before:
                    context.problem(
                        context.new.nodes[join],
                        f'could never complete, because no track would come to it from "{flow.source_id}". '
                        "Migrate once the instance has passed it, or move the instance back before the fork.",
                    )


def _release_if_complete(run: Run, track: Track, context: Context) -> None:
    """The new version may wait for fewer tokens."""
    node, scope, flow_id = run.node(track), run.scope(track), track.state.arrival.flow_id
    flows = joins.waiting(scope, node.id)
    if isinstance(node, InclusiveGateway | ComplexGateway) and len(node.incoming) > 1:
        run.rejoin_later(scope)
        return
    if isinstance(node, Activity):
        complete = sum(map(len, flows.values())) >= node.start_quantity
    else:
        complete = len(flows) == len(node.incoming)
    if complete:  # The token arrives once more, as the last.
        joins.forget(run, track)
        waiters.close_all(run, track, node.id)
        run.queue(Verb.ENTER, track, flow_id)
        context.change(node, "has all the tokens that it now needs, and goes on.")
