"""Suspended trees, and setting their waiters aside so that no search for work has to pass over them.

| Waiter                    | While its tree is suspended                                  |
| A timer                   | Its due time is in `suspended_due_at`, and `due_at` is null  |
| A signal's                | Its `pin` is not 0, so no signal is owed to it               |
| A job that is not running | It is withheld                                               |
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, case, func, null, select, update

from orchestrator.engine.state.entities import Kind
from orchestrator.models.db.changes import Values
from orchestrator.models.db.sql import among, among_selected
from orchestrator.models.tables import BY_ID, definitions, instances, waiters
from orchestrator.models.transaction import Transaction

IDS_AT_ONCE = 10_000
_SIGNAL_PIN = 1

_w, _i = waiters.c, instances.c
_IS_TIMER, _IS_SIGNAL = _w.kind + "" == Kind.TIMER.value, _w.kind + "" == Kind.SIGNAL.value
_IN_TREE = (BY_ID, _w.tree == bindparam("in_tree"), _w.id > bindparam("after"))
_PAGE = update(waiters).where(
    *_IN_TREE, _w.id <= bindparam("last"), _IS_TIMER | _IS_SIGNAL | (_w.kind + "" == Kind.JOB.value), _w.lease.is_(None)
)
_DUE_AT = func.coalesce(_w.due_at, _w.suspended_due_at)
_SET_ASIDE = _PAGE.values(
    suspended_due_at=case((_IS_TIMER, _DUE_AT)),
    due_at=case((_IS_TIMER, null()), else_=_w.due_at),
    pin=case((_IS_SIGNAL, _SIGNAL_PIN), else_=_w.pin),
    wake_at=None,
    enqueued_at=None,
    route=None,
)
_BRING_BACK = _PAGE.values(
    suspended_due_at=None, due_at=_DUE_AT, pin=case((_IS_SIGNAL, 0), else_=_w.pin), wake_at=_DUE_AT, enqueued_at=None
)
_NEXT_ID = select(_w.id).where(*_IN_TREE).order_by(_w.id).limit(1)

_root = instances.alias("root").c
_newest = (
    select(_root.seq)
    .where(_root.definition == definitions.c.seq, _root.suspended_at.is_not(None))
    .where(_root.suspended_at <= bindparam("until"))
    .order_by(_root.has_deferred.desc(), _root.seq.desc())
    .limit(1)
    .correlate(definitions)
)
_roots = select(_i.seq, _i.definition, _i.has_deferred)
_ONE_EACH = _roots.where(
    among_selected(_i.seq, select(_newest.scalar_subquery()).where(among(definitions.c.seq, "definitions")))
)
_AMONG = _roots.where(among(_i.seq, "trees"), _i.suspended_at <= bindparam("until"))
FIRST_SUSPENDED_AT = select(func.min(_i.suspended_at)).where(_i.suspended_at.is_not(None)).scalar_subquery()


def is_suspended(tree: ColumnElement[int]) -> ColumnElement[bool]:
    # Not EXISTS, which the planner may answer by reading every suspended tree.
    return select(_root.suspended_at).where(_root.seq == tree).scalar_subquery().is_not(None)


def aside(row: Values) -> Values:
    """The row of a waiter that is written while its tree is suspended."""
    if row["kind"] == Kind.TIMER:
        return row | {"suspended_due_at": row["due_at"], "due_at": None}
    return row | {"pin": _SIGNAL_PIN} if row["kind"] == Kind.SIGNAL else row


def rewrite_waiters(tx: Transaction, tree: int, after: int, last_id: int, *, suspended: bool) -> int | None:
    """Set a page of stored waiters aside, or bring it back. Returns where the next page begins, if there is one."""
    last = after + IDS_AT_ONCE
    tx.change(_SET_ASIDE if suspended else _BRING_BACK, in_tree=tree, after=after, last=last)
    following = tx.scalar(_NEXT_ID, in_tree=tree, after=last) if last < last_id else None
    return following and int(following) - 1


def one_of_each(tx: Transaction, definition_keys: Collection[int], until: datetime) -> Sequence[Row[Any]]:
    """For each definition a root that has been suspended since then or before, and if possible has deferred work.

    It is the newest, which a batch resumes last.
    """
    return tx.all(_ONE_EACH, definitions=definition_keys, until=until)


def among_trees(tx: Transaction, trees: Collection[int], until: datetime) -> Sequence[Row[Any]]:
    return tx.all(_AMONG, trees=trees, until=until) if trees else []
