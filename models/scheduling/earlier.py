"""Finding the triggers that have happened and have yet to take effect. Halted trees are left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    Row,
    Select,
    bindparam,
    exists,
    literal_column,
    select,
    true,
    tuple_,
    union_all,
)

from orchestrator.engine import moments
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import ROOT, Kind
from orchestrator.models.columns import Instant
from orchestrator.models.db import lookups
from orchestrator.models.db.sql import among, among_rows, among_selected
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.instances.tree_waiters import is_owed
from orchestrator.models.messages import addresses
from orchestrator.models.messages.addresses import Address
from orchestrator.models.messages.candidates import AT_ROUTE, SAME_ROUTE, TWO_AT_ROUTE
from orchestrator.models.messages.messages import ACCEPTED_BEFORE, IN_ORDER, StoredMessage, message_from
from orchestrator.models.scheduling.wakeups import Advance, Broadcast, Deliver, Fire, Notify, StartByTimer, Wakeup
from orchestrator.models.tables import (
    BY_ROUTE,
    IN_TREE,
    definitions,
    instances,
    messages,
    routes,
    signals,
    start_events,
    waiters,
)
from orchestrator.models.transaction import Transaction

MANY_MESSAGES = 1000
NARROW_TREE = 200  # Ids handed out, and so at most as many waiters.

_m, _i, _w, _s, _e, _r = messages.c, instances.c, waiters.c, signals.c, start_events.c, routes.c
_d = definitions.c
_AT, _TICK = bindparam("at", type_=Instant), bindparam("tick", type_=BigInteger)
_SEQ = bindparam("seq", type_=BigInteger)
_MOMENT = tuple_(_AT, _TICK)
_ZERO = literal_column("CAST(0 AS BIGINT)", BigInteger)
# Spelled as in the partial indexes.
_PENDING = (_m.state == literal_column("'pending'")) & _m.line.is_not(None)


class Source(IntEnum):
    """In the order in which the triggers of one moment are taken up."""

    TURN = 1  # A held message for which a start event has become free.
    SIGNAL = 2
    START_TIMER = 3
    STEP = 4
    TIMER = 5
    MESSAGE = 6


@dataclass(frozen=True, slots=True)
class Trigger:
    moment: Moment
    wakeup: Wakeup
    source: Source
    seq: int  # Of its row.
    tree: int = 0
    begun: bool = False  # A long step, which some worker is taking through its chunks.

    @property
    def message(self) -> int:
        """The number of a pending message. At one moment, messages go by it, and after all else."""
        return self.seq if self.source is Source.MESSAGE else 0

    @property
    def position(self) -> tuple[Moment, int]:
        return self.moment, self.message


def _part(source: Source, number: Any, at: Any, tick: Any, *, tree: Any = _ZERO, since: Any = None) -> Select[Any]:
    columns = {"number": number, "tree": tree, "at": at, "tick": tick, "since": at if since is None else since}
    return select(
        literal_column(str(source.value)).label("source"), *(each.label(name) for name, each in columns.items())
    )


def _named(column: ColumnElement[int], *, any_name: bool) -> list[ColumnElement[bool]]:
    return [] if any_name else [among(column + 0, "names")]


def _of_root(tree: ColumnElement[int], *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    # Not a join, which the planner may begin at the instances.
    return select(_i.seq).where(_i.seq == tree, *conditions).correlate_except(instances).scalar_subquery() > 0


def _timers_of(process: ColumnElement[int]) -> Select[Any]:
    timer = waiters.alias("timer").c
    due = select(timer.seq).where(timer.process == process, timer.due_at <= _AT, timer.since <= _AT)
    due = due.where(timer.tree != bindparam("but_tree"), _of_root(timer.tree, _i.step.is_(None)))
    return due.order_by(timer.due_at, timer.seq).correlate(definitions)


@cache
def _oldest(*, any_name: frozenset[str], ready_only: bool, many: bool = False) -> Executable:
    """With `many`, each kind has as many rows as the messages have, and signals count until they are finished."""
    named = _named(_m.name_hash, any_name=Kind.MESSAGE in any_name)
    pending = _part(Source.MESSAGE, _m.seq, _m.accepted_at, _m.tick).where(_PENDING, ACCEPTED_BEFORE, *named)
    turns = _part(Source.TURN, _m.seq, _m.turn_at, _m.turn_tick).where(
        _m.turn_at.is_not(None), _m.line.is_not(None), *named
    )
    turns = turns.where(tuple_(_m.turn_at, _m.turn_tick) <= _MOMENT, _m.state + "" == "held")
    steps = _part(Source.STEP, _i.step_begun + _ZERO, _i.step_at, _i.step_tick, tree=_i.seq).where(
        _i.step_at.is_not(None)
    )
    steps = steps.where(tuple_(_i.step_at, _i.step_tick) <= _MOMENT, among(_i.definition + 0, "definitions"))
    if ready_only:
        pending = pending.where(_m.wake_at.is_(None) | (_m.wake_at <= _m.accepted_at))
        steps = steps.where(_i.step_begun == 0)

    each: Any = bindparam("messages") if many else 1
    if many:
        lateral = _timers_of(_d.seq).limit(each).lateral()
        first_timers = select(lateral.c.seq).join_from(definitions, lateral, true())
    else:
        first_timers = select(_timers_of(_d.seq).limit(1).scalar_subquery())
    timers = _part(Source.TIMER, _w.seq, _w.due_at, _w.tick, tree=_w.tree, since=_w.since)
    timers = timers.where(among_selected(_w.seq, first_timers.where(among(_d.seq, "processes"))))
    starts = _part(Source.START_TIMER, _e.seq, _e.due_at, _ZERO).where(
        _e.due_at <= _AT, among(_e.definition + 0, "definitions")
    )

    can_take = _i.step.is_(None) if ready_only else _i.step.is_(None) | _i.step_at.is_not(None)
    owed = select(_w.tree).where(BY_ROUTE, is_owed(dict(_s.items())), _of_root(_w.tree, can_take))
    first_owed = owed.order_by(_w.seq).limit(1).correlate(signals).scalar_subquery()
    flying = _part(Source.SIGNAL, _s.seq, _s.accepted_at, _s.tick, tree=_ZERO if many else first_owed * _s.started)
    flying = flying.where(_s.pending == literal_column("1"), tuple_(_s.accepted_at, _s.tick) <= _MOMENT)
    flying = flying.where(*_named(_s.name_hash, any_name=Kind.SIGNAL in any_name))
    flying = flying if many else flying.where((_s.started == 0) | (first_owed > 0))

    parts = [
        pending.order_by(*IN_ORDER).limit(bindparam("messages")),
        turns.order_by(_m.turn_at, _m.turn_tick, _m.seq).limit(1),
        steps.order_by(_i.step_at, _i.step_tick, _i.seq).limit(each),
        flying.order_by(_s.accepted_at, _s.tick, _s.seq).limit(each),
        timers.order_by(_w.due_at, _w.seq).limit(each),
        starts.order_by(_e.due_at, _e.seq).limit(1),
    ]
    return union_all(*(select(part.subquery()) for part in parts))


def oldest(
    tx: Transaction,
    group: Group,
    before: Moment,
    message: int = 0,
    *,
    messages: int = 1,
    but_tree: int = 0,
    ready_only: bool = False,
) -> list[Trigger]:
    """A group's oldest trigger of each kind up to a moment, oldest first. Of pending `messages` there may be more.

    `ready_only` leaves out long steps and what has been put off for them. `but_tree` leaves out one tree's timers.
    """
    if group.isolated:
        return []
    query = _oldest(any_name=frozenset(group.any_name), ready_only=ready_only)
    found = _search(tx, query, group, before, seq=message, messages=messages, but_tree=but_tree)
    return sorted((each for each in map(_trigger, found) if each.moment <= before), key=_rank)


def run_of(tx: Transaction, group: Group, most: int) -> list[Trigger]:
    """A group's oldest triggers in order, with none missing between them. PostgreSQL only."""
    query = _oldest(any_name=frozenset(group.any_name), ready_only=False, many=True)
    found = _search(tx, query, group, tx.moment, seq=0, messages=most, but_tree=0)
    triggers = sorted(map(_trigger, found), key=_rank)[:most]
    # Timers come by due time, and one that was armed after that fires later. So the list may end before an earlier one.
    dues = [row.at for row in found if row.source == Source.TIMER]
    last = moments.deadline(max(dues)) if len(dues) == most else tx.moment
    return [each for each in triggers if each.moment <= min(last, tx.moment)]


def _search(tx: Transaction, query: Executable, group: Group, before: Moment, **given: int) -> Sequence[Row[Any]]:
    members = {"names": group.names, "definitions": group.definitions, "processes": set(group.processes.values())}
    return tx.all(query, **before._asdict(), **members, **given)


def _rank(trigger: Trigger) -> tuple[Moment, Source, int]:
    return trigger.moment, trigger.source, trigger.seq


def _trigger(row: Row[Any]) -> Trigger:
    moment, source = Moment(row.at, row.tick), Source(row.source)
    match source:
        case Source.MESSAGE | Source.TURN:
            return Trigger(moment, Deliver(row.number, if_pending=source is Source.MESSAGE), source, row.number)
        case Source.STEP:
            return Trigger(moment, Advance(row.tree), source, row.tree, row.tree, begun=bool(row.number))
        case Source.SIGNAL:
            return Trigger(
                moment, Notify(row.number, row.tree) if row.tree else Broadcast(row.number), source, row.number
            )
        case Source.TIMER:
            fired = max(moments.deadline(row.at), Moment(row.since, row.tick).following)
            return Trigger(fired, Fire(row.tree), source, row.number, row.tree)
        case Source.START_TIMER:
            return Trigger(moments.deadline(row.at), StartByTimer(row.number), source, row.number)


# Pending messages and the trees that they are on their way to

_addressed = among(_r.target + 0, "targets") | (_w.instance != ROOT)
_IS_EARLIER = select(_m.seq).where(_m.seq == _r.message, _m.state + "" == "pending", ACCEPTED_BEFORE).scalar_subquery()
_FROM_WAITERS = select(_r.message).join_from(waiters, routes, AT_ROUTE).where(IN_TREE, _addressed, _IS_EARLIER > 0)
_FROM_MESSAGES = select(_r.message).where(among(_r.message, "messages"), exists().where(IN_TREE, AT_ROUTE, _addressed))


def message_for(tx: Transaction, tree: StoredTree, group: Group, before: Moment, message: int = 0) -> int | None:
    """An earlier pending message that has a route to one of the tree's subscriptions."""
    search = {"tree": tree.id, "targets": addresses.targets_of(tree.root)}
    # Search from the side that is small: a tree may have 100,000 subscriptions, and a backlog as many messages.
    if tree.last_id > NARROW_TREE:
        listed = [each.message for each in oldest(tx, group, before, message, messages=MANY_MESSAGES) if each.message]
        found = {row.message for row in tx.all(_FROM_MESSAGES, messages=listed, **search)}
        if found or len(listed) < MANY_MESSAGES:
            return next((each for each in listed if each in found), None)
    seq: int | None = tx.scalar(_FROM_WAITERS.limit(1), **before._asdict(), seq=message, **search)
    return seq


_TO_TREES = (
    select(_w.tree, _w.instance, _r.target)
    .join_from(waiters, routes, SAME_ROUTE)
    .where(IN_TREE, among(_w.tree, "trees"), _addressed, _IS_EARLIER > 0)
    .distinct()
)


def with_message(tx: Transaction, trees: Sequence[StoredTree], before: Moment, message: int = 0) -> set[int]:
    """Those of some narrow trees for which `message_for` would find one."""
    targets = {tree.id: addresses.targets_of(tree.root) for tree in trees}
    found = tx.all(_TO_TREES, trees=targets, targets=set().union(*targets.values()), **before._asdict(), seq=message)
    return {row.tree for row in found if row.instance != ROOT or row.target in targets[row.tree]}


_FEW_AT_ROUTE = f"""
    SELECT r.message, w.tree FROM {routes.name} r, {TWO_AT_ROUTE}
    w WHERE r.message = ANY(CAST(:messages AS BIGINT[]))
"""
_DESTINATIONS = lookups.typed(_FEW_AT_ROUTE, [_r.message, _w.tree])


def destinations(tx: Transaction, seqs: Collection[int]) -> dict[int, list[int]]:
    """The tree of each subscription at these messages' routes. Two mean that there may be more. PostgreSQL only."""
    found: dict[int, list[int]] = {seq: [] for seq in seqs}
    for row in tx.all(_DESTINATIONS, messages=list(seqs)) if seqs else ():
        found[row.message].append(row.tree)
    return found


def _unsettled_at(*, postgresql: bool) -> str:
    earlier = (
        f"(SELECT 1 FROM {messages.name} m WHERE m.seq = t.message AND (m.accepted_at, m.tick, m.seq) < {_ROW}) = 1"
    )
    at_routes = lookups.probes(routes, Address._fields, postgresql=postgresql, only=earlier, each="LIMIT 8")
    seqs = f"SELECT t.message FROM {at_routes}"
    chosen = among_rows("seq", seqs, postgresql=postgresql)
    return f"SELECT {lookups.columns_of(messages, 'found')} FROM {messages.name} found WHERE {chosen}"


_ROW = "(:at, :tick, :seq)"
_UNSETTLED_AT = lookups.Lookup(
    messages,
    on_postgresql=_unsettled_at(postgresql=True),
    on_sqlite=f"{_unsettled_at(postgresql=False)} LIMIT 100",
    typed_parameters=[_AT, _TICK, _SEQ],
)


def unsettled_at(tx: Transaction, at: Collection[Address], before: Moment, message: int) -> list[StoredMessage]:
    """Some of the earlier pending and held messages that have one of these routes, oldest first."""
    found = _UNSETTLED_AT(tx.connection, at, **before._asdict(), seq=message)
    return sorted((message_from(tx, row) for row in found if row.line is not None), key=lambda each: each.position)
