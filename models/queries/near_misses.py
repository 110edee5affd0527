"""The places to look for subscriptions that nearly got a message. Each search is bounded and uses an index."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, Select, select

from orchestrator.engine.events.routing import Candidate
from orchestrator.engine.state.entities import ROOT, Instance, Kind, Waiter
from orchestrator.models.instances import rows
from orchestrator.models.instances.tree import INSTANCES
from orchestrator.models.messages import addresses
from orchestrator.models.messages.addresses import KEY_SPELLINGS, Address
from orchestrator.models.tables import BY_ROUTE, IN_TREE, catches, closed_subscriptions, waiters
from orchestrator.models.transaction import Transaction

FEW = 20
SAMPLE = 500

_w, _c = waiters.c, closed_subscriptions.c
_SUBSCRIPTIONS = select(waiters).where(_w.kind == Kind.MESSAGE.value)


@dataclass(frozen=True, slots=True, eq=False)
class Closed(Candidate):
    closed_at: datetime
    closed_by: str


def spelled_like(tx: Transaction, name: str, key: str | None) -> list[Candidate]:
    """The subscriptions to a name whose key is this one but for case, spacing and the like; or the keyless ones."""
    exact, named = (
        addresses.key_hash(key),
        _SUBSCRIPTIONS.where(_w.name_hash == addresses.name_hash(Kind.MESSAGE, name)),
    )
    first = exact - exact % KEY_SPELLINGS
    # Three searches, so that a popular key cannot crowd out its other spellings.
    spans = [(exact, exact), (first, exact - 1), (exact + 1, first + KEY_SPELLINGS - 1)] if exact else [(0, 0)]
    queries = [named.where(BY_ROUTE, _w.key_hash.between(*span)).order_by(_w.key_hash).limit(FEW) for span in spans]
    return _open(tx, [row for query in queries for row in tx.all(query)])


def with_key(tx: Transaction, key: str) -> list[Candidate]:
    """The subscriptions to any name that have this key."""
    return _open(tx, tx.all(_SUBSCRIPTIONS.where(BY_ROUTE, _w.key_hash == addresses.key_hash(key)).limit(FEW)))


def in_trees(tx: Transaction, name: str, trees: Iterable[int]) -> list[Candidate]:
    named = _SUBSCRIPTIONS.where(_w.name_hash == addresses.name_hash(Kind.MESSAGE, name))
    return _open(tx, [row for tree in trees for row in tx.all(named.where(IN_TREE, _w.tree == tree).limit(SAMPLE))])


def recent(tx: Transaction, name: str) -> list[Candidate]:
    """The subscriptions to a name among the newest waiters."""
    newest = select(_w.seq).order_by(_w.seq.desc()).limit(10 * SAMPLE)
    named = _SUBSCRIPTIONS.where(_w.seq.in_(newest), _w.name_hash == addresses.name_hash(Kind.MESSAGE, name))
    return _open(tx, tx.all(named.order_by(_w.seq.desc()).limit(SAMPLE)))


def closed(tx: Transaction, name: str, at: Sequence[Address], trees: Sequence[int] | None) -> list[Closed]:
    """The latest subscriptions that stood at these routes, in these trees or in any."""
    found: list[Row[Any]] = []
    for address in at:
        query = select(closed_subscriptions).where(_c.key_hash == address.key_hash, _c.name_hash == address.name_hash)
        searches: list[Select[Any]] = [query.where(_c.tree == tree).order_by(_c.id.desc()) for tree in trees or ()]
        if trees is None:
            pinned = query.where(_c.pin.between(address.pin, address.last_pin))
            searches = [pinned.order_by(_c.pin.desc(), _c.closed_at.desc())]
        found += [row for search in searches for row in tx.all(search.limit(FEW))]
    parties = _parties(tx, found)
    return [
        Closed(
            row.tree,
            row.id,
            Waiter(row.id, row.instance, 0, row.element_id, Kind.MESSAGE, row.since, 0, 0, row.event, name, row.key),
            parties[row.tree, row.instance],
            parties[row.tree, ROOT],
            row.closed_at,
            row.closed_by,
        )
        for row in {(row.tree, row.id): row for row in found}.values()
    ]


def known_names(tx: Transaction) -> list[str]:
    return [row.name for row in tx.all(select(catches.c.name_hash, catches.c.name).distinct().limit(10 * SAMPLE))]


def _open(tx: Transaction, found: Sequence[Row[Any]]) -> list[Candidate]:
    parties = _parties(tx, found)
    return [
        Candidate(
            row.tree,
            row.seq,
            rows.waiter_from(row, lambda stored: {}),
            parties[row.tree, row.instance],
            parties[row.tree, ROOT],
        )
        for row in found
    ]


def _parties(tx: Transaction, found: Sequence[Row[Any]]) -> dict[tuple[int, int], Instance]:
    wanted = {(row.tree, number) for row in found for number in (ROOT, row.instance)}
    return {(row.tree, row.number): rows.instance_from(row, tx.catalog) for row in INSTANCES(tx.connection, wanted)}
