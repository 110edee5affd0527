"""Parallel joins that can be left waiting for ever.

A join is sound when all its flows get equally many tokens, whatever is decided on the way. So give every outcome of
every choice an arbitrary probability, and carry the expected number of tokens through the graph: a choice divides it,
a fork copies it and a merge adds it up. With arbitrary probabilities, two flows agree only if they always do. The
arithmetic is modulo a large prime, which keeps it exact, and the whole check takes one pass in each direction.

A track that loops back or ends the whole scope leaves no join short, so such outcomes take no share from the others.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.bpmn.checking.graph import Finding, Graph, has_event
from orchestrator.bpmn.definitions import (
    Activity,
    Cancel,
    ComplexGateway,
    EndEvent,
    Error,
    EventGateway,
    ExclusiveGateway,
    InclusiveGateway,
    Node,
    ParallelGateway,
    Terminate,
)

_PRIME = 2**61 - 1
# How far a track can get from a node. Between these lies the position of the loop that it must return to, or of its
# last join before it ends the scope.
_REACHES_AN_END = -1.0
_ENDS_THE_SCOPE = math.inf


@dataclass(frozen=True, slots=True)
class _Tokens:
    """An expected number of tokens, as a multiple of those that left `origin`. Only equal origins compare."""

    amount: int
    origin: int = -1


def deadlocks(graph: Graph) -> Iterator[Finding]:
    for join in _TokenCount(graph).unbalanced_joins():
        yield Finding(
            join,
            "it can deadlock: it waits for all its incoming flows, and they do not always get a track each. "
            "Merge alternative paths with an exclusive gateway first, or make it an inclusive gateway.",
        )


def _is_parallel_join(node: Node) -> bool:
    return isinstance(node, ParallelGateway) and len(node.incoming) > 1


class _TokenCount:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._random = random.Random(0)
        self._arriving: dict[str, list[_Tokens]] = defaultdict(list)
        self._horizons: dict[str, float] = {}
        for node in reversed(graph.order):
            self._horizons[node.id] = self._horizon_of(node)

    def unbalanced_joins(self) -> Iterator[Node]:
        graph = self._graph
        scope_ids = {node.scope_id for node in graph.order}
        started_together = {start_id for scope_id in scope_ids for start_id in graph.contents(scope_id).start_ids}
        for node in graph.order:
            arriving = self._arriving.pop(node.id, None) or [
                _Tokens(1) if node.id in started_together else self._some_of(_Tokens(1))
            ]
            tokens = self._combined(node, arriving)
            if _is_parallel_join(node):
                is_fed = len(arriving) == len(node.incoming)
                if not is_fed or len(set(arriving)) > len({each.origin for each in arriving}):
                    yield node
                    tokens = self._unknown(node)  # One fault is one finding.
            self._leave(node, tokens)

    def _combined(self, node: Node, arriving: list[_Tokens]) -> _Tokens:
        if _is_parallel_join(node):
            return min(arriving, key=lambda tokens: tokens.origin)
        synchronises = isinstance(node, InclusiveGateway | ComplexGateway) and len(arriving) > 1
        counts = isinstance(node, Activity) and (node.start_quantity, node.completion_quantity) != (1, 1)
        if synchronises or counts or len({tokens.origin for tokens in arriving}) > 1:
            return self._unknown(node)
        return _Tokens(sum(tokens.amount for tokens in arriving) % _PRIME, arriving[0].origin)

    def _leave(self, node: Node, tokens: _Tokens) -> None:
        graph = self._graph
        interrupting = []
        for event in graph.boundaries(node):
            if event.interrupting:
                interrupting.append(event)
            else:
                self._send(node, event, self._some_of(tokens))
        horizons = [self._horizon_onward(node), *(self._horizon_via(node, event) for event in interrupting)]
        completing, *interrupted = self._divided(node, tokens, horizons)
        for event, share in zip(interrupting, interrupted, strict=True):
            self._send(node, event, share)

        always, alternatives = self._outcomes(node)
        for target in always:
            self._send(node, target, completing)
        horizons = [self._horizon_via(node, target) for target in alternatives]
        if always and not any(flow.is_default for flow in node.outgoing):
            horizons.append(_REACHES_AN_END)  # It may be that no condition holds.
        for target, share in zip(alternatives, self._divided(node, completing, horizons), strict=False):
            self._send(node, target, share)

    def _outcomes(self, node: Node) -> tuple[list[Node], list[Node]]:
        """The nodes that a track always goes on to, and those that it chooses among."""
        onward = self._graph.onward(node)
        if isinstance(node, ExclusiveGateway) or (isinstance(node, EventGateway) and not node.needs_all):
            return [], onward
        if len(onward) < 2:
            return onward, []
        # Conditions on an activity's flows mostly exclude each other, and assuming so raises no false alarm.
        always: list[Node] = []
        alternatives: list[Node] = []
        for flow in node.outgoing:
            (alternatives if flow.condition or flow.is_default else always).append(self._graph.nodes[flow.target_id])
        return always, alternatives

    def _divided(self, node: Node, tokens: _Tokens, horizons: list[float]) -> list[_Tokens]:
        """One share for each outcome. The shares of those that get furthest add up to the whole."""
        furthest = min(horizons, default=None)
        if furthest != _REACHES_AN_END and len(set(horizons) - {_ENDS_THE_SCOPE}) > 1:
            tokens = self._unknown(node)  # There is no telling which outcome is the way on.
        shares = [self._some_of(tokens) for _ in horizons]
        if places := [place for place, horizon in enumerate(horizons) if horizon == furthest]:
            others = sum(shares[place].amount for place in places[1:])
            shares[places[0]] = _Tokens((tokens.amount - others) % _PRIME, tokens.origin)
        return shares

    def _send(self, source: Node, target: Node, tokens: _Tokens) -> None:
        if not self._graph.leads_back(source, target):
            self._arriving[target.id].append(tokens)

    def _some_of(self, tokens: _Tokens) -> _Tokens:
        return _Tokens(tokens.amount * self._random.randrange(2, _PRIME) % _PRIME, tokens.origin)

    def _unknown(self, node: Node) -> _Tokens:
        return _Tokens(1, origin=self._graph.position[node.id])

    def _horizon_of(self, node: Node) -> float:
        escapes = (self._horizon_via(node, event) for event in self._graph.boundaries(node))
        horizon = min([self._horizon_onward(node), *escapes])
        # Getting to a join counts for more than ending the scope before it, even if the scope is ended after it.
        return self._graph.position[node.id] if _is_parallel_join(node) and horizon == _ENDS_THE_SCOPE else horizon

    def _horizon_onward(self, node: Node) -> float:
        if isinstance(node, EndEvent) and has_event(node, Terminate, Error, Cancel):
            return _ENDS_THE_SCOPE
        return min((self._horizon_via(node, target) for target in self._graph.onward(node)), default=_REACHES_AN_END)

    def _horizon_via(self, source: Node, target: Node) -> float:
        graph = self._graph
        return graph.position[target.id] if graph.leads_back(source, target) else self._horizons[target.id]
