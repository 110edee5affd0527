"""What a batch's filters match. Each query has the columns of an item, and numbers its rows oldest first."""

from typing import Any

from sqlalchemy import ColumnElement, Select, Table, Text, cast, func, null, select

from orchestrator.engine.state.entities import ROOT
from orchestrator.models import tables
from orchestrator.models.messages.messages import IN_ORDER, State
from orchestrator.models.queries import filters
from orchestrator.models.queries.filters import WaiterFilter
from orchestrator.models.transaction import Transaction

Selection = Select[Any]

# A message that was rejected needs a correction of its own, so it is taken only when asked for.
STRANDED = (State.HELD, State.AMBIGUOUS, State.EXPIRED, State.FAILED)

_i, _m = tables.instances.c, tables.messages.c


def active_instances(tx: Transaction, *, but_definition: int = 0, **only: Any) -> Selection:
    matching = filters.searched_instances(tx, state="active", **only)
    return _items([_i.seq], _i.id, _i.id, _i.tree, _i.number).where(*matching, _i.definition != but_definition)


def trees(tx: Transaction, **only: Any) -> Selection:
    """Instances in any state. A called one is left out if its root matches too, and so takes it along."""
    matching = filters.searched_instances(tx, **only)
    roots = select(_i.seq).where(*matching, _i.number == ROOT).correlate(None)
    alone = (_i.number == ROOT) | ((_i.number > ROOT) & _i.tree.not_in(roots))
    return _items([_i.seq], _i.id, _i.id, _i.tree, _i.number).where(*matching, alone)


def incidents(tx: Transaction, **only: Any) -> Selection:
    return _in_trees(tables.incidents).where(*filters.incidents(tx, **only))


def waiters(tx: Transaction, **only: Any) -> Selection:
    return _in_trees(tables.waiters).where(*filters.waiters(tx, WaiterFilter(**only)))


def undelivered_messages(tx: Transaction, *, state: str | None = None, **only: Any) -> Selection:
    in_state = _m.state.in_([state] if state else [each.value for each in STRANDED])
    return _items(list(IN_ORDER), _m.id, null(), null(), null()).where(in_state, *filters.messages(tx, **only))


def count(tx: Transaction, selection: Selection) -> int:
    return int(tx.scalar(select(func.count()).select_from(selection.subquery())))


def _in_trees(table: Table) -> Selection:
    public_id = cast(table.c.tree, Text) + "_" + cast(table.c.id, Text)
    items = _items([table.c.seq], public_id, _i.id, table.c.tree, table.c.id)
    return items.join_from(table, tables.instances, filters.its_instance(table))


def _items(order: list[ColumnElement[Any]], *values: ColumnElement[Any]) -> Selection:
    named = (each.label(name) for each, name in zip(values, ("id", "instance_id", "tree", "number"), strict=True))
    return select(func.row_number().over(order_by=order).label("position"), *named)
