"""Signals: storing them, and finding who they are owed to."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Boolean, Row, bindparam, exists, literal_column, select, true, update

from orchestrator.engine.moments import Moment, deadline
from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.columns import digest
from orchestrator.models.db.sql import among, among_selected, insert_if_new
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances.tree_waiters import is_owed
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.messages.messages import StoredMessage
from orchestrator.models.scheduling.wakeups import Broadcast
from orchestrator.models.tables import BY_ROUTE, IN_TREE, instances, signals, waiters
from orchestrator.models.transaction import Transaction
from orchestrator.values import Document, encode

# A step that began before a signal may commit after it, and its worker die before looking. So beat goes on looking for
# this long, which no transaction lasts. A chunked step can, and then renews the watch.
WATCHED_FOR = timedelta(minutes=10)
FIRST_WATCH = timedelta(seconds=5)
_FEW = 8

StoredSignal = Row[Any]

_s, _w = signals.c, waiters.c
_THIS = _s.seq == bindparam("signal")
_LOAD = select(signals).where(_THIS)
_CHANGE = update(signals).where(_THIS)
# Without a join, so that the index gives the order and a page costs the same among any number of waiters.
_GIVEN = ("seq", "name_hash", "accepted_at", "tick", "origin_tree", "origin_instance")
_OWED = (
    select(_w.seq, _w.tree)
    .where(
        BY_ROUTE, is_owed({name: bindparam(name, type_=_s[name].type) for name in _GIVEN}), _w.seq > bindparam("after")
    )
    .order_by(_w.seq)
    .limit(bindparam("limit"))
)
_OWED_TO_TREE = exists().where(IN_TREE, is_owed(dict(_s.items())), _w.tree == bindparam("tree")).correlate(signals)
_IS_PENDING = _s.pending == literal_column("1")  # Spelled as in the partial index.
_one_owed = select(_w.id).where(IN_TREE, is_owed(dict(_s.items())), _w.tree == instances.c.seq).limit(1)
_BY_THEN = _s.accepted_at <= bindparam("until")  # So that the cost does not grow with a backlog of later signals.
_one_pending = (
    select(_s.seq).where(_IS_PENDING, _BY_THEN, _one_owed.correlate(signals, instances).scalar_subquery() > 0).limit(1)
)
_AWAITING_ANY = select(instances.c.seq).where(among(instances.c.seq, "trees"), _one_pending.scalar_subquery() > 0)
_FIRST_PENDING = (
    select(_s.seq, _s.tick, _s.accepted_at)
    .where(_IS_PENDING, _BY_THEN, _s.seq != bindparam("but"), _OWED_TO_TREE)
    .order_by(_s.accepted_at, _s.tick, _s.seq)
    .limit(1)
)
_SINCE = (
    select(_s.seq, _s.pending)
    .where(_s.name_hash == bindparam("name"), _s.tick > bindparam("tick"), _OWED_TO_TREE)
    .order_by(_s.tick)
    .limit(_FEW)
)
_anyone_owed = select(_w.seq).where(BY_ROUTE, is_owed(dict(_s.items()))).limit(1).correlate(signals).scalar_subquery()
_THESE = among(_s.seq, "signals")
_LOCK_ALL = select(signals).where(_THESE).order_by(_s.seq).with_for_update(key_share=True)
_FINISH_THESE = update(signals).where(_THESE)
_audience = select(_w.tree, _w.id, _w.seq).where(BY_ROUTE, is_owed(dict(_s.items()))).order_by(_w.seq)
_first_few = _audience.limit(bindparam("limit")).correlate(signals).lateral()
_AUDIENCES = (
    select(_s.seq.label("signal"), _first_few)
    .join_from(signals, _first_few, true())
    .where(_THESE)
    .order_by(_first_few.c.seq)
)
_served = select(_s.seq).where(
    _IS_PENDING, _BY_THEN, _s.started == 1, _s.seq != bindparam("but"), _anyone_owed.is_(None)
)
_served = _served.where(among(_s.name_hash + 0, "names") | bindparam("any_name", type_=Boolean))
_FINISH = update(signals).where(among_selected(_s.seq, _served.with_for_update(key_share=True, skip_locked=True)))


def add(
    tx: Transaction,
    signal_id: str,
    name: str,
    payload: Document,
    moment: Moment,
    trace_context: str | None,
    origin: tuple[int, int] = (0, 0),
) -> int | None:
    """None if the id is already taken."""
    row = {"id": signal_id, "id_digest": digest(signal_id), "name": name, "name_hash": name_hash(Kind.SIGNAL, name)}
    row |= {"payload": encode(payload), "accepted_at": moment.at, "tick": moment.tick, "started": 0, "pending": 1}
    row |= {"origin_tree": origin[0], "origin_instance": origin[1], "wake_at" if tx.silent else "enqueued_at": tx.now}
    seq: int | None = tx.scalar(
        insert_if_new(signals, "seq", on_postgresql=tx.postgresql), **row, trace_context=trace_context
    )
    if seq is not None:
        tx.enqueue(Broadcast(seq))
    return seq


def load(tx: Transaction, seq: int) -> Row[Any] | None:
    return tx.first(_LOAD, signal=seq)


def lock(tx: Transaction, seq: int) -> Row[Any] | None:
    return tx.first(_LOAD.with_for_update(key_share=True), signal=seq)


def lock_all(tx: Transaction, seqs: Collection[int]) -> dict[int, StoredSignal]:
    return {row.seq: row for row in tx.all(_LOCK_ALL, signals=seqs)} if seqs else {}


def audiences(tx: Transaction, seqs: Collection[int], limit: int) -> dict[int, list[Row[Any]]]:
    """For each signal, the `tree` and `id` of the first waiters that have yet to get it. PostgreSQL only."""
    found: dict[int, list[Row[Any]]] = {seq: [] for seq in seqs}
    for row in tx.all(_AUDIENCES, signals=seqs, limit=limit) if seqs else ():
        found[row.signal].append(row)
    return found


def finish(tx: Transaction, seqs: Collection[int]) -> None:
    """These have reached everybody, and no earlier trigger is left."""
    if seqs:
        tx.change(_FINISH_THESE, signals=seqs, started=1, pending=0, wake_at=tx.now + FIRST_WATCH, enqueued_at=None)


def claim_starts(tx: Transaction, seq: int) -> bool:
    """True for exactly one caller."""
    return bool(tx.change(_CHANGE.where(_s.started == 0), signal=seq, started=1))


def owed(tx: Transaction, signal: Row[Any], after: int, limit: int) -> Sequence[Row[Any]]:
    """The `seq` and `tree` of waiters that have yet to get the signal."""
    return tx.all(_OWED, **{name: getattr(signal, name) for name in _GIVEN}, after=after, limit=limit)


def first_pending(tx: Transaction, tree: int, until: datetime, but: int = 0) -> Row[Any] | None:
    """The oldest signal that was accepted by then, and is still on its way to a waiter of this tree."""
    return tx.first(_FIRST_PENDING, tree=tree, until=until, but=but)


def precedes(signal: Row[Any], message: StoredMessage) -> bool:
    return moment_of(signal) <= message.moment


def moment_of(signal: Row[Any]) -> Moment:
    return Moment(signal.accepted_at, signal.tick)


def name_of(tx: Transaction, signal_id: str) -> str | None:
    name: str | None = tx.scalar(select(_s.name).where(_s.id_digest == digest(signal_id)))
    return name


def on_their_way_to(tx: Transaction, trees: Collection[int], until: datetime) -> set[int]:
    """Those of the trees that some signal, accepted by then, has yet to reach."""
    return {row.seq for row in tx.all(_AWAITING_ANY, trees=trees, until=until)}


def missed_by(tx: Transaction, tree: int, opened: Sequence[Waiter]) -> list[int]:
    """The signals that were accepted while the step that opened these waiters was running.

    Of those that are still pending, only the first of each name: the others will search again by themselves.
    """
    found = []
    for name in {name_hash(Kind.SIGNAL, each.name) for each in opened}:
        since = tx.all(_SINCE, tree=tree, name=name, tick=_first_tick(opened))
        found += [row.seq for row in since if row is since[0] or not row.pending]
    return found


def _first_tick(opened: Sequence[Waiter]) -> int:
    """A signal that a timer's step throws has a tick before its time."""
    return min(min(each.tick, deadline(each.since).tick) for each in opened)


def watch_again(tx: Transaction, opened: Sequence[Waiter]) -> None:
    """Have beat look once more for the signals that were accepted since the step of these waiters began."""
    since = update(signals).where(among(_s.name_hash, "names"), _s.tick > _first_tick(opened))
    tx.change(since.values(wake_at=tx.now), names={name_hash(Kind.SIGNAL, each.name) for each in opened})


def make_pending(tx: Transaction, group: Group, since: datetime) -> None:
    """A resumed tree may be owed any of its group's signals since then. Those who have had one do not get it again."""
    if group.isolated:
        return
    # A worker that was behind may have thrown one, as of an earlier moment, after the tree was suspended.
    first = deadline(since - WATCHED_FOR)
    named = [] if Kind.SIGNAL in group.any_name else [among(_s.name_hash, "names")]
    missed = select(_s.seq).where(*named, _s.tick > first.tick, _s.accepted_at >= first.at).order_by(_s.seq)
    again = update(signals).where(among_selected(_s.seq, missed.with_for_update(key_share=True)))
    tx.change(again.values(pending=1, wake_at=tx.now, enqueued_at=None), **({"names": group.awaited} if named else {}))


def schedule(
    tx: Transaction, seq: int, *, pending: bool, wake_at: datetime | None, enqueued_at: datetime | None
) -> None:
    tx.change(_CHANGE, signal=seq, pending=int(pending), wake_at=wake_at, enqueued_at=enqueued_at)


def finish_served(tx: Transaction, group: Group, until: datetime, but: int) -> None:
    """Signals that are owed to nobody stop being pending. Their group must have no trigger left from before `until`."""
    search = {"until": until, "but": but, "names": group.names, "any_name": Kind.SIGNAL in group.any_name}
    tx.change(_FINISH, **search, pending=0, wake_at=tx.now + FIRST_WATCH, enqueued_at=None)


def restamp(tx: Transaction, seq: int) -> None:
    """Move a signal's acceptance to now."""
    tx.change(_CHANGE.where(_s.started == 0), signal=seq, accepted_at=tx.now, tick=tx.moment.tick)
