"""Routing across trees. The store narrows the candidates, and the engine's rules choose among them."""

from collections.abc import Collection, Iterable

from orchestrator.engine.events import routing
from orchestrator.engine.events.envelope import OnMany
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import ROOT, Kind
from orchestrator.models import hooks
from orchestrator.models.deployments.catalog import StartPoint
from orchestrator.models.messages import candidates, messages
from orchestrator.models.messages.candidates import Found, Search, Unsettled
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.scheduling import earlier
from orchestrator.models.transaction import Transaction


class Match:
    """A message against the subscriptions that are open now."""

    def __init__(self, tx: Transaction, message: StoredMessage, until_tick: int | None = None) -> None:
        self._message = message
        self._addresses = messages.addresses_of(tx, message)
        self._search = Search(tx, message, until_tick)

    def winners(self, but: Collection[int] = (), enough: int = 2) -> list[Found]:
        """Oldest first. Where there are many, only those of `enough` trees or a few more, with the oldest.

        The trees in `but` are left out.
        """
        hooks.reach(hooks.Before.MATCH)
        message, found = self._message, []
        if message.addressed:
            for tree, instance in self._search.addressees():
                found += [] if tree in but else self.in_tree(tree, instance)
            return routing.winners(message, found)

        crowded = False
        for address in self._addresses:
            trees = set(but)
            for page in self._search.anywhere(address, trees, oldest_first=message.on_many is OnMany.OLDEST):
                found += (accepting := self._accepting(page))
                trees.update(each.tree for each in accepting)
                crowded = crowded or len(page) == candidates.PAGE
                if len(trees) >= len(but) + enough:
                    break
        if crowded:  # A tree's best subscription may lie beyond the pages that were read.
            for winner in routing.winners(message, found)[:2]:
                found += self.in_tree(winner.tree)
        return routing.winners(message, found)

    def further(self, sharing_a_key: bool) -> list[Found]:
        """The next winners of a message for each tree, of the same standing as its first."""
        message = self._message
        if message.addressed:
            searches: Iterable[list[Found]] = (
                routing.winners(message, self.in_tree(*each)) for each in self._search.addressees()
            )
        else:
            searches = [self.winners()]
        for found in searches:
            if found and (not sharing_a_key or routing.judge(message, found[0]) is routing.Verdict.SHARES_KEY):
                return found
        return []

    def in_tree(self, tree: int, instance: int = ROOT) -> list[Found]:
        """The best accepting subscriptions at each route."""
        found: list[Found] = []
        for address in self._addresses:
            found += next(filter(None, map(self._accepting, self._search.in_tree(address, tree, instance))), [])
        return found

    def _accepting(self, page: Iterable[Found]) -> list[Found]:
        message = self._message
        eligible = (each for each in page if message.state is not State.HELD or routing.in_time(message, each))
        return [each for each in eligible if routing.judge(message, each).accepts]


def may_have_receiver(tx: Transaction, message: StoredMessage) -> bool:
    """False if no subscription stands at any of its routes. On PostgreSQL that takes one statement for them all."""
    return not tx.postgresql or bool(earlier.destinations(tx, [message.seq])[message.seq])


def first_for(tx: Transaction, tree: int, unsettled: Unsettled) -> StoredMessage | None:
    """The oldest message that is on its way to a tree."""
    meant = unsettled.meant_for(tree)
    return next((each for each in meant if each.state is State.PENDING or Match(tx, each).in_tree(tree)), None)


def start_points(tx: Transaction, kind: Kind, name: str, at: Moment | None = None) -> list[StartPoint]:
    """One start event for each process that this message or signal can start."""
    found: dict[int, StartPoint] = {}
    for start_point in tx.catalog.start_points(kind, name, at):
        found.setdefault(start_point.deployed.key, start_point)
    return list(found.values())
