"""Finding instances by conversation key or searchable variable, and messages by their keys.

Each search begins at an index entry for the value, so its cost follows the matches and not the size of the store.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Select, and_, column, func, literal, select, text, tuple_, union

from orchestrator.errors import InvalidInput
from orchestrator.models import tables
from orchestrator.models.columns import short_hash
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import as_json
from orchestrator.models.db.sql import among, among_selected
from orchestrator.models.messages import message_keys
from orchestrator.models.transaction import Transaction

CURSOR_DIGITS = 37
_MANY = 200  # Of several terms that have more matches than this, any may lead the search.

_e, _i, _m, _d = tables.search_entries.c, tables.instances.c, tables.messages.c, tables.definitions.c
_BY_VALUE = text(tables.search_entries.info["by_value"])

# Narrows a query to one page, by the column that is given with it.
Paging = Callable[[Select[Any], ColumnElement[int]], Select[Any]]


class Term(NamedTuple):
    name: str | None  # None for any.
    value: str


class Place(NamedTuple):
    """Matches are ordered by tree, and there by number. As a cursor it stays good after its instance is gone."""

    tree: int
    instance: int

    @property
    def cursor(self) -> int:
        return self.tree << 60 | self.instance

    @classmethod
    def of(cls, cursor: int) -> "Place":
        return cls(min(cursor >> 60, 2**62), cursor % 2**60)


def terms_of(tx: Transaction, key: str | None, where: Mapping[str, str] | None) -> list[Term]:
    """The one with the fewest matches comes first."""
    terms = [*([] if key is None else [Term(None, key)]), *(Term(*each) for each in (where or {}).items())]
    if not where:
        return terms
    counts = {each: _count_some(tx, each, _MANY if terms[1:] else 1) for each in terms}
    for term in terms:
        if term.name is not None and not counts[term]:
            require_declared(tx, term.name)
    return sorted(terms, key=counts.__getitem__)


def _count_some(tx: Transaction, term: Term, most: int) -> int:
    return int(tx.scalar(select(func.count()).select_from(_entries(term, _e.tree).limit(most).subquery())))


def require_declared(tx: Transaction, name: str) -> None:
    """A misspelt name must not pass for a search that has found nothing."""
    known: set[str] = set()
    for row in tx.all(select(_d.seq).where(_d.kind == "process").order_by(_d.seq.desc())):
        known |= tx.catalog.process(row.seq).search_names
        if name in known:
            return
    others = f"They have {', '.join(sorted(known)[:20])}." if known else "Declare it with orch:searchable."
    raise InvalidInput(f'No process has a conversation key or searchable variable "{name[:80]}". {others}')


def _entries(term: Term, *columns: ColumnElement[Any]) -> Select[Any]:
    return select(*columns).where(_BY_VALUE, *_is(term))


def _is(term: Term) -> list[ColumnElement[bool]]:
    named = [] if term.name is None else [_e.name_hash == short_hash(term.name)]
    return [_e.value_hash == short_hash(term.value), _e.value == term.value, *named]


# Instances


def conditions(terms: Sequence[Term]) -> list[ColumnElement[bool]]:
    """On instances. The first term finds them, and the others are checked on each."""
    if not terms:
        return []
    other = tables.instances.alias().c
    seq = select(other.seq).where(other.tree == _e.tree, other.number == _e.instance).scalar_subquery()
    return [among_selected(_i.seq, _entries(terms[0], seq).select_from(tables.search_entries)), *map(has, terms[1:])]


def has(term: Term) -> ColumnElement[bool]:
    """Checks one instance. Not EXISTS, which the planner may answer by reading every match."""
    own = select(_e.tree).where(_e.tree == _i.tree, _e.instance == _i.number, *_is(term))
    return own.limit(1).scalar_subquery().is_not(None)


def places(tx: Transaction, term: Term, after: int, limit: int, backwards: bool) -> list[Place]:
    """A page of matches. It reads a page for each name that has the value, and merges them."""
    order = (_e.tree, _e.instance)
    query = _entries(term, *order).order_by(*(each.desc() if backwards else each for each in order)).limit(limit)
    if after:
        last = tuple_(*(literal(each, BigInteger) for each in Place.of(after)))
        query = query.where(tuple_(*order) < last if backwards else tuple_(*order) > last)
    queries = [query] if term.name else [query.where(_e.name_hash == each) for each in _names_with(tx, term.value)]
    return sorted({Place._make(row) for each in queries for row in tx.all(each)}, reverse=backwards)[:limit]


def _names_with(tx: Transaction, value: str) -> list[int]:
    first = select(_e.name_hash).where(_BY_VALUE, _e.value_hash == short_hash(value)).order_by(_e.name_hash).limit(1)
    names = [0]
    while following := tx.scalar(first.where(_e.name_hash > names[-1])):
        names.append(following)
    return names[1:]


def at(tx: Transaction, found: Sequence[Place]) -> ColumnElement[bool]:
    """The instances at these places, with one index probe each."""
    probes = lookups.probes(tables.instances, ("tree", "number"), postgresql=tx.postgresql)
    return among_selected(_i.seq, select(column("seq")).select_from(text(probes).bindparams(keys=as_json(found))))


# Messages


def messages_near(key_hashes: Collection[int], trees: Collection[int]) -> ColumnElement[bool]:
    """Narrows a search to those that have one of these `message_keys`, or whose one receiver is in such a tree."""
    keys, received = tables.message_keys.c, tables.messages.alias().c
    keyed = select(keys.message).where(among(keys.key_hash, "near_keys", key_hashes))
    delivered = select(received.seq).where(
        among(received.receiver_tree, "near_trees", trees), received.receiver_tree.is_not(None)
    )
    return among_selected(_m.seq, select(union(keyed, delivered).subquery()))


def messages_with(key: str, paging: Paging = lambda query, order: query) -> ColumnElement[bool]:
    """Those that carry the key, and those that were delivered to a tree that can be found by it."""
    keys, receipts, received = tables.message_keys.c, tables.receipts.c, tables.messages.alias().c
    trees = _entries(Term(None, key), _e.tree)
    sources = (
        (keys.message, keys.key_hash == message_keys.of_key(key)),
        (received.seq, among_selected(received.receiver_tree, trees) & received.receiver_tree.is_not(None)),
        (
            receipts.message,
            and_(tables.RECEIPTS_OF_TREE, among_selected(receipts.tree, trees), receipts.outcome == "served"),
        ),
    )
    # Only the first has an index that gives the order, and a limit would tempt the planner to scan the others.
    first, *others = (select(seq.label("seq")).where(condition) for seq, condition in sources)
    paged = select(paging(first, keys.message).subquery())
    return among_selected(_m.seq, select(union(paged, *others).subquery()))
