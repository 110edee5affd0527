"""Narrowing: the subscriptions that may accept a message, and the messages that may be meant for a tree.

Whether one does accept is for `engine.routing` to say.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Executable, Row, bindparam, exists, select, text, tuple_

from orchestrator.engine.events.routing import Candidate
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import ERASED, ROOT
from orchestrator.models.columns import Instant, digest, short_hash
from orchestrator.models.db.sql import among
from orchestrator.models.instances import rows
from orchestrator.models.instances.tree import INSTANCES
from orchestrator.models.messages.addresses import PIN_VALUES, Address
from orchestrator.models.messages.messages import IN_ORDER, UNSETTLED, State, StoredMessage, load_unsettled
from orchestrator.models.tables import BY_ACCEPTANCE, BY_ROUTE, IN_TREE, instances, messages, receipts, routes, waiters
from orchestrator.models.transaction import Transaction

PAGE = 8
_FEW_MESSAGES = 100
_END_OF_TIME = Moment(datetime(9999, 1, 1, tzinfo=UTC), 0)

_w, _i, _m, _r = waiters.c, instances.c, messages.c, routes.c


@dataclass(frozen=True, slots=True, eq=False)
class Found(Candidate):
    """A candidate as it was read without the tree's lock."""

    pin: int
    busy: bool
    halted: bool
    suspended: bool
    last_id: int  # Its tree's, which every step raises.


_at_address = select(waiters).where(_w.key_hash == bindparam("key_hash"), _w.name_hash == bindparam("name_hash"))
_OPEN_IN_TIME = tuple_(_w.since, _w.tick) <= tuple_(
    bindparam("open_at", type_=Instant), bindparam("open_tick", type_=BigInteger)
)
_NOT_SERVED = ~exists().where(receipts.c.message == bindparam("message"), receipts.c.tree == _w.tree)


@cache
def _anywhere(*, by_age: bool, each: bool) -> Executable:
    query = _at_address.where(
        BY_ROUTE, _w.pin.between(bindparam("pin"), bindparam("last_pin")), ~among(_w.tree, "skipped")
    )
    query = query.where(_OPEN_IN_TIME)
    if each:
        query = query.where(_NOT_SERVED, _w.tick <= bindparam("tick"))
    if by_age:
        return query.where(_w.seq > bindparam("after")).order_by(_w.seq).limit(PAGE)
    later = tuple_(_w.pin, _w.seq) > tuple_(
        bindparam("after_pin", type_=_w.pin.type), bindparam("after", type_=_w.pin.type)
    )
    return query.where(later).order_by(_w.pin, _w.seq).limit(PAGE)


@cache
def _in_tree(*, one_instance: bool) -> Executable:
    query = _at_address.where(
        IN_TREE, _w.tree == bindparam("tree"), _w.pin.between(bindparam("pin"), bindparam("last_pin")), _OPEN_IN_TIME
    )
    if one_instance:
        query = query.where(_w.instance == bindparam("instance"))
    return query.order_by(_w.rank.desc(), _w.id).limit(PAGE).offset(bindparam("skip"))


_BY_ID = select(_i.tree, _i.number).where(_i.id_digest == bindparam("digest"), _i.number != ERASED)
_with_business_key = select(_i.tree, _i.number).where(_i.business_hash == bindparam("hash"))
_BY_BUSINESS_KEY = _with_business_key.where(_i.state == "active")
_EVER_BY_BUSINESS_KEY = _with_business_key.order_by(_i.seq.desc()).limit(PAGE)
_SERVED = select(receipts.c.tree).where(receipts.c.message == bindparam("message"), among(receipts.c.tree, "trees"))


class Search:
    """The searches for one message. A pending one sees the subscriptions that had opened when it was accepted.

    `until_tick` leaves out later subscriptions too, and trees that it has served.
    """

    def __init__(self, tx: Transaction, message: StoredMessage, until_tick: int | None = None) -> None:
        self._tx = tx
        self._message = message
        self._until_tick = until_tick
        open_by = message.moment if message.state is State.PENDING else _END_OF_TIME
        self._open_by = {"open_at": open_by.at, "open_tick": open_by.tick}
        self._parties: dict[tuple[int, int], Row[Any]] = {}

    def addressees(self, *, ended_too: bool = False) -> list[tuple[int, int]]:
        """The tree and number of each instance that the envelope is addressed to."""
        message = self._message
        if message.instance_id is not None:
            found = self._tx.all(_BY_ID, digest=digest(message.instance_id))
        else:
            found = self._tx.all(
                _EVER_BY_BUSINESS_KEY if ended_too else _BY_BUSINESS_KEY, hash=short_hash(message.business_key)
            )
        served = set()
        if self._until_tick is not None:
            served = {row.tree for row in self._tx.all(_SERVED, message=message.seq, trees={row.tree for row in found})}
        return [(row.tree, row.number) for row in found if row.tree not in served]

    def anywhere(self, address: Address, skipped: set[int], *, oldest_first: bool) -> Iterator[list[Found]]:
        """Pages of subscriptions at one route. Trees that are added to `skipped` meanwhile are left out."""
        each = self._until_tick is not None
        query = _anywhere(by_age=oldest_first and address.pin != address.last_pin, each=each)
        search = address._asdict() | {
            "last_pin": address.last_pin,
            "message": self._message.seq,
            "tick": self._until_tick,
        }
        after_pin, after = address.pin, 0
        while page := self._tx.all(query, **search, **self._open_by, skipped=skipped, after_pin=after_pin, after=after):
            yield self._found(page)
            if len(page) < PAGE:
                return
            after_pin, after = page[-1].pin, page[-1].seq

    def in_tree(self, address: Address, tree: int, instance: int = ROOT) -> Iterator[list[Found]]:
        """Pages of a tree's subscriptions at one route, or those of one called instance, the best first."""
        query, skip = _in_tree(one_instance=instance != ROOT), 0
        search = address._asdict() | {"last_pin": address.last_pin, "tree": tree, "instance": instance}
        while page := self._tx.all(query, **search, **self._open_by, skip=skip):
            yield self._found([row for row in page if self._until_tick is None or row.tick <= self._until_tick])
            if len(page) < PAGE:
                return
            skip += PAGE

    def _found(self, page: Sequence[Row[Any]]) -> list[Found]:
        wanted = {(row.tree, number) for row in page for number in (ROOT, row.instance)} - self._parties.keys()
        self._parties |= {(party.tree, party.number): party for party in INSTANCES(self._tx.connection, wanted)}
        return [self._candidate(row) for row in page if (row.tree, row.instance) in self._parties]

    def _candidate(self, row: Row[Any]) -> Found:
        root_row, catalog = self._parties[row.tree, ROOT], self._tx.catalog
        root = rows.instance_from(root_row, catalog)
        instance = root if row.instance == ROOT else rows.instance_from(self._parties[row.tree, row.instance], catalog)
        subscription = rows.waiter_from(row, lambda stored: {})
        busy = root_row.step is not None
        halted = busy and rows.step_from(root_row.step).halted
        states = (busy, halted, root_row.suspended_at is not None)
        return Found(row.tree, row.seq, subscription, instance, root, row.pin, *states, root_row.last_id)


_unsettled = select(_m.seq, _m.state, _m.accepted_at).where(text(BY_ACCEPTANCE), _m.accepted_at <= bindparam("until"))
_SOME_UNSETTLED = _unsettled.order_by(_m.accepted_at).limit(_FEW_MESSAGES)
SAME_ROUTE = (
    (_w.name_hash == _r.name_hash)
    & (_w.key_hash == _r.key_hash)
    & ((_w.pin == _r.pin) | (_w.pin - _w.pin % bindparam("pin_values", PIN_VALUES, type_=_w.pin.type) == _r.pin))
)
AT_ROUTE = (_w.tree == bindparam("tree")) & SAME_ROUTE
# The condition for a subscription to stand at a route.
ON_ROUTE = f"""key_hash = {{route}}.key_hash AND name_hash = {{route}}.name_hash AND pin BETWEEN {{route}}.pin
    AND {{route}}.pin + CASE WHEN {{route}}.pin > 0 AND {{route}}.pin / {PIN_VALUES} * {PIN_VALUES} = {{route}}.pin
        THEN {PIN_VALUES - 1} ELSE 0 END"""
# Up to two subscriptions at the route `r`, which is enough to tell one from many. PostgreSQL only.
TWO_AT_ROUTE = f"""LATERAL (
    SELECT tree, id, track FROM {waiters.name} WHERE {BY_ROUTE} AND {ON_ROUTE.format(route="r")} ORDER BY pin LIMIT 2
)"""
_FROM_MESSAGES = select(_r.message).where(among(_r.message, "messages"), exists().where(IN_TREE, AT_ROUTE))
_FROM_WAITERS = select(_r.message).join_from(waiters, routes, AT_ROUTE).where(IN_TREE)
_ACCEPTED = (
    select(_m.seq).where(among(_m.seq, "messages"), UNSETTLED, _m.accepted_at <= bindparam("until")).order_by(*IN_ORDER)
)


class Unsettled:
    """The pending and held messages that were accepted by some time."""

    def __init__(self, tx: Transaction, until: datetime) -> None:
        self._tx = tx
        self._until = until
        self._first = tx.all(_SOME_UNSETTLED, until=until)
        self._few = len(self._first) < _FEW_MESSAGES

    def may_have_pending(self, until: datetime) -> bool:
        pending = [row for row in self._first if row.state == "pending"] + ([] if self._few else [self._first[-1]])
        return bool(pending) and pending[0].accepted_at <= until

    def meant_for(self, tree: int) -> Iterator[StoredMessage]:
        """Those that have a route to one of the tree's subscriptions, oldest first."""
        if not self._first:
            return
        # Search from whichever side is small: a tree may have 100,000 subscriptions, and a backlog as many messages.
        tx, query = self._tx, _FROM_MESSAGES if self._few else _FROM_WAITERS
        found = {row.message for row in tx.all(query, tree=tree, messages=[row.seq for row in self._first])}
        for accepted in tx.all(_ACCEPTED, messages=found, until=self._until) if found else ():
            if message := load_unsettled(tx, accepted.seq):
                yield message
