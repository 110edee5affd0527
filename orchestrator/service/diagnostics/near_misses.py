"""The subscriptions that nearly got a message.

The store suggests where to look. What each subscription lacks is the verdict of the very rules that route messages.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from orchestrator.bpmn.definitions import Activity, MultiInstance, events_of
from orchestrator.engine.events import routing
from orchestrator.engine.events.routing import Candidate, Verdict
from orchestrator.engine.state.entities import OPERATOR, Kind
from orchestrator.models.messages import messages
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.messages.candidates import Search
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.queries import near_misses
from orchestrator.models.queries.near_misses import Closed
from orchestrator.models.transaction import Transaction
from orchestrator.records import NearMiss
from orchestrator.service.diagnostics import similarity
from orchestrator.service.diagnostics.similarity import SIMILAR
from orchestrator.service.messages import matching
from orchestrator.wording import when

MOST = 10
MOST_CANDIDATES = 50  # Of an ambiguous message.
FAR_ONES = 3  # Shown only where nothing is near.


class _Miss(NamedTuple):
    closeness: float  # From 1 up, the message would have been served but for timing or competition.
    miss: NearMiss


def near_misses_of(tx: Transaction, message: StoredMessage) -> tuple[tuple[NearMiss, ...], bool]:
    """The closest first, and whether there are more."""
    found = _closest(_Search(tx, message).misses())
    most = MOST_CANDIDATES if message.state is State.AMBIGUOUS else MOST
    return found[:most], len(found) > most


def _closest(misses: Iterable[_Miss]) -> tuple[NearMiss, ...]:
    unique: dict[object, NearMiss] = {}
    for closeness, miss in sorted(misses, key=lambda each: -each.closeness):
        unique.setdefault((miss.instance_id, miss.element_id, miss.detail), replace(miss, close=closeness >= SIMILAR))
    return tuple(each for each in unique.values() if each.close) or tuple(unique.values())[:FAR_ONES]


class _Search:
    def __init__(self, tx: Transaction, message: StoredMessage) -> None:
        self._tx = tx
        self._message = message
        addressees = Search(tx, message).addressees(ended_too=True) if message.addressed else None
        self._trees = None if addressees is None else [tree for tree, _ in addressees]

    def misses(self) -> Iterator[_Miss]:
        message = self._message
        at = messages.addresses_of(self._tx, message)
        closed = near_misses.closed(self._tx, message.name, at, self._trees)
        closed = [each for each in closed if routing.judge(message, each).accepts]
        closed.sort(key=lambda each: each.closed_at, reverse=True)
        match = matching.Match(self._tx, replace(message, state=State.HELD, kept=True))
        if message.state is State.AMBIGUOUS:
            yield from self._rivals(self._candidates(match), closed)
            return
        winners = match.winners()
        yield from (self._too_late(each) for each in winners if not routing.in_time(message, each))
        yield from (
            self._too_late(each) if not routing.in_time(message, each) else self._closed(each) for each in closed
        )
        yield from filter(None, map(self._mismatch, self._same_name()))
        yield from self._other_names()

    def _candidates(self, match: matching.Match) -> list[Candidate]:
        """Routing stops once it knows that there are several, also among the called instances of one tree."""
        found: list[Candidate] = [*match.winners(enough=MOST_CANDIDATES + 1)]
        shared = [tree for tree, count in Counter(each.tree for each in found).items() if count > 1]
        return routing.winners(self._message, found + near_misses.in_trees(self._tx, self._message.name, shared))

    def _rivals(self, winners: Iterable[Candidate], closed: list[Closed]) -> Iterator[_Miss]:
        for winner in winners:
            detail = f"It has accepted this message since {self._when(winner.subscription.since)}."
            yield self._miss(2, winner, "several_candidates", detail, {"instance_id": winner.instance.id})
        for each in closed:
            if each.subscription.since <= self._message.accepted_at <= each.closed_at:
                detail = (
                    f'It accepted this message too, until "{each.closed_by}" closed it at {self._when(each.closed_at)}.'
                )
                yield self._miss(1, each, "several_candidates", detail, None)
        start_points = matching.start_points(self._tx, Kind.MESSAGE, self._message.name)
        for start_point in start_points if len(start_points) > 1 else ():
            detail = f'It starts process "{start_point.deployed.process.id}".'
            miss = NearMiss(
                instance_id=None,
                element_id=start_point.element_id,
                cause="several_candidates",
                detail=detail,
                changes={"on_many": "each"},
            )
            yield _Miss(1, miss)

    def _too_late(self, candidate: Candidate) -> _Miss:
        still_open = not isinstance(candidate, Closed)
        opened, expired = self._when(candidate.subscription.since), self._when(self._message.expires_at)
        detail = f"It opened at {opened}, and the message expired at {expired}."
        return self._miss(
            3 if still_open else 1, candidate, "waiter_opened_too_late", detail, {} if still_open else None
        )

    def _closed(self, candidate: Closed) -> _Miss:
        closer = f'"{candidate.closed_by}" closed it'
        if candidate.closed_by == OPERATOR:
            closer = "An operator closed it"
        elif candidate.closed_by == candidate.subscription.element_id:
            # With a completion condition or several events, an element can also end without this message.
            node = candidate.instance.deployed.process.nodes[candidate.closed_by]
            loop = node.loop if isinstance(node, Activity) else None
            if len(events_of(node)) == 1 and not (isinstance(loop, MultiInstance) and loop.completion_condition):
                closer = f'Another message served "{candidate.closed_by}"'
        return self._miss(2, candidate, "waiter_closed", f"{closer} at {self._when(candidate.closed_at)}.", None)

    def _own_keys(self) -> set[str]:
        routes = routing.routes_of(self._message, self._tx.catalog.declarations(self._message.name))
        return {route.key for route in routes if route.key is not None}

    def _same_name(self) -> Iterator[Candidate]:
        tx, name = self._tx, self._message.name
        yield from near_misses.in_trees(tx, name, self._trees or ())
        for key in (*self._own_keys(), None):
            yield from near_misses.spelled_like(tx, name, key)
        yield from near_misses.recent(tx, name)

    def _mismatch(self, candidate: Candidate) -> _Miss | None:
        message, wanted = self._message, candidate.subscription.key
        verdict, address = routing.judge(message, candidate), {"instance_id": candidate.instance.id}
        if verdict is Verdict.DIFFERENT_KEY:
            offered = routing.offered_key(message, candidate) or ""
            detail = f'It waits for key "{wanted}", and the message has "{offered}".'
            if similarity.are_neighbours(offered, wanted or ""):
                return self._neighbour(candidate, "different_key", detail, offered, wanted or "")
            corrected = self._accepts(candidate, key=wanted)
            closeness = similarity.of_keys(offered, wanted or "") * (1 if corrected else 0.5)
            return self._miss(
                closeness, candidate, "different_key", detail, {"key": wanted or ""} if corrected else None
            )
        if verdict is Verdict.DIFFERENT_CONVERSATION:
            known = candidate.instance.conversation
            carried = message.values(candidate.instance.deployed.keys_of(message.name).conversation)
            key = next(key for key in carried if known.get(key, carried[key]) != carried[key])
            detail = f'Its conversation key {key} is "{known[key]}", and the payload has "{carried[key]}".'
            return self._miss(similarity.of_keys(known[key], carried[key]), candidate, "different_key", detail, None)
        if verdict is Verdict.DIFFERENT_ADDRESS and self._accepts(candidate, instance_id=None, business_key=None):
            return self._misaddressed(candidate)
        if verdict is Verdict.WAITER_HAS_NO_KEY and self._accepts(candidate, **address):
            detail = "It has no key, so a message with a key must be addressed to its instance or business key."
            business_key = candidate.instance.business_key or candidate.root.business_key or ""
            if similarity.are_neighbours(message.key or "", business_key):
                return self._neighbour(candidate, "waiter_has_no_key", detail, message.key or "", business_key)
            fits = message.key in (candidate.instance.business_key, candidate.instance.id)
            return self._miss(0.98 if fits else 0.8, candidate, "waiter_has_no_key", detail, address)
        if verdict is Verdict.KEY_MISSING:
            return self._key_missing(candidate)
        return None

    def _misaddressed(self, candidate: Candidate) -> _Miss:
        message, root = self._message, candidate.root
        by_id = message.instance_id not in (None, candidate.instance.id, root.id)
        name, theirs = ("instance_id", root.id) if by_id else ("business_key", root.business_key or "")
        ours = getattr(message, name)
        detail = f"Its {name} is {f'{theirs!r}' if theirs else 'not set'}, and the message is addressed to {ours!r}."
        if not by_id and similarity.are_neighbours(ours, theirs):
            return self._neighbour(candidate, "different_key", detail, ours, theirs)
        changes = {name: theirs} if theirs and self._accepts(candidate, **{name: theirs}) else None
        closeness = max(similarity.of_keys(ours, theirs), SIMILAR if candidate.subscription.key else 0)
        return self._miss(closeness, candidate, "different_key", detail, changes)

    def _neighbour(self, candidate: Candidate, cause: str, detail: str, ours: str, theirs: str) -> _Miss:
        detail = f"{detail} The numbers differ, so that is no typing error."
        return self._miss(similarity.of_keys(ours, theirs), candidate, cause, detail, None)

    def _key_missing(self, candidate: Candidate) -> _Miss | None:
        keys, wanted = candidate.instance.deployed.keys_of(self._message.name), candidate.subscription.key
        changes = {"key": wanted} if wanted else {"instance_id": candidate.instance.id}
        if not self._accepts(candidate, **changes):
            return None
        rules = [rule for rule in (keys.iteration if wanted else keys.conversation) if not self._message.value(rule)]
        paths = " and ".join(f"`{part.text.strip()}`" for rule in rules for part in rule.parts)
        lack = f"the payload has nothing at {paths}" if paths else "the message has none"
        detail = f'It waits for key "{wanted}", and {lack}.' if wanted else f"It needs a conversation key, and {lack}."
        return self._miss(0.85, candidate, "key_missing", detail, changes)

    def _other_names(self) -> Iterator[_Miss]:
        message = self._message
        names = sorted(
            set(near_misses.known_names(self._tx)) - {message.name},
            key=lambda each: -similarity.of_names(message.name, each),
        )
        found: list[Candidate] = [each for key in self._own_keys() for each in near_misses.with_key(self._tx, key)]
        for name in names[:FAR_ONES]:
            if similarity.of_names(message.name, name) >= SIMILAR / 2:
                found += matching.Match(self._tx, replace(message, name=name, state=State.PENDING)).winners()
        for candidate in found:
            name = candidate.subscription.name or ""
            if name != message.name and self._accepts(candidate, name=name):
                detail = f'It waits for "{name}", and the message is named "{message.name}".'
                # With no such name deployed, any waiter that has the right key is a good guess.
                unknown = candidate.subscription.key is not None and not self._tx.catalog.declarations(message.name)
                closeness = max(similarity.of_names(message.name, name), SIMILAR if unknown else 0)
                yield self._miss(closeness, candidate, "different_name", detail, {"name": name})

    def _accepts(self, candidate: Candidate, **changes: Any) -> bool:
        return routing.judge(replace(self._message, **changes), candidate).accepts

    def _miss(
        self, closeness: float, candidate: Candidate, cause: str, detail: str, changes: dict[str, str] | None
    ) -> _Miss:
        miss = NearMiss(
            instance_id=candidate.instance.id,
            element_id=candidate.subscription.element_id,
            cause=cause,
            detail=detail,
            changes=changes,
            waiter_id=None if isinstance(candidate, Closed) else public_id(candidate.tree, candidate.subscription.id),
            business_key=candidate.instance.business_key or candidate.root.business_key,
        )
        return _Miss(closeness, miss)

    def _when(self, moment: datetime) -> str:
        return when(moment, self._tx.settings.zone)
