"""The filters of the lists as SQL conditions. A batch uses the same ones, so it takes what a list shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Table, case, exists, false, literal, literal_column, or_, select, text

from orchestrator.engine.state.entities import ROOT, Kind, Pin
from orchestrator.models import tables
from orchestrator.models.columns import digest, short_hash
from orchestrator.models.db.sql import among_selected
from orchestrator.models.instances import suspensions, trees
from orchestrator.models.messages import addresses, message_keys
from orchestrator.models.queries import search
from orchestrator.models.transaction import Transaction

_i, _w, _d = tables.instances.c, tables.waiters.c, tables.definitions.c
_m = tables.messages.c
IS_SUSPENDED = (_i.state == "active") & suspensions.is_suspended(_i.tree)
OUTCOME = case((_i.state != literal_column("'active'"), _i.outcome))


@dataclass(frozen=True, slots=True, kw_only=True)
class WaiterFilter:
    instance_id: str | None = None
    process_id: str | None = None
    element_id: str | None = None
    kind: str | None = None
    name: str | None = None
    key: str | None = None
    business_key: str | None = None
    since_before: datetime | None = None


def instances(
    instance_id: str | None = None,
    process_id: str | None = None,
    version: int | None = None,
    state: str | None = None,
    business_key: str | None = None,
    suspended: bool | None = None,
    outcome: str | None = None,
) -> list[Any]:
    conditions = [*_of_process(process_id, version), *equal(tables.instances, state=state, business_key=business_key)]
    if instance_id is not None:
        conditions.append(_i.id_digest == digest(instance_id))
    if business_key is not None:
        conditions.append(_i.business_hash == short_hash(business_key))
    if suspended is not None:
        conditions.append(IS_SUSPENDED if suspended else ~IS_SUSPENDED)
    if outcome is not None:
        conditions.append(outcome == OUTCOME)
    return conditions


def searched_instances(
    tx: Transaction, key: str | None = None, where: Mapping[str, str] | None = None, **only: Any
) -> list[Any]:
    return [*search.conditions(search.terms_of(tx, key, where)), *instances(**only)]


def waiters(tx: Transaction, only: WaiterFilter) -> list[Any]:
    """With `process_id`, the query has to join the instances."""
    conditions = [*in_instance(tx, tables.waiters, only.instance_id), *_of_process(only.process_id)]
    conditions += equal(tables.waiters, kind=only.kind, name=only.name, element_id=only.element_id)
    conditions += with_business_key(tables.waiters, only.business_key)
    if only.key is not None:
        conditions += [tables.BY_ROUTE, _w.key_hash == addresses.key_hash(only.key), _w.kind == Kind.MESSAGE.value]
    if only.since_before is not None:
        conditions.append(_w.since <= only.since_before)
    return conditions


def messages(
    tx: Transaction,
    message_id: str | None = None,
    name: str | None = None,
    state: str | None = None,
    key: str | None = None,
    business_key: str | None = None,
    instance_id: str | None = None,
) -> list[Any]:
    id_digest = None if message_id is None else digest(message_id)
    conditions = equal(tables.messages, id_digest=id_digest, name=name)
    if state is not None:  # The index of states must not lead a search by key.
        conditions.append((_m.state + "" if key or business_key or instance_id else _m.state) == state)
    if key is not None:
        conditions.append(search.messages_with(key))
    if business_key is not None:
        ids = select(_i.id).where(*instances(business_key=business_key))
        named = tx.all(ids.add_columns(_i.tree))
        hashes = [message_keys.of_business_key(business_key), *(message_keys.of_instance(row.id) for row in named)]
        conditions.append(search.messages_near(hashes, [row.tree for row in named]))
        conditions.append((_m.business_key == business_key) | _m.instance_id.in_(ids) | _m.receiver.in_(ids))
    if instance_id is not None:
        conditions.append(_is_for(tx, instance_id))
    return conditions


def _is_for(tx: Transaction, instance_id: str) -> ColumnElement[bool]:
    """A message that an instance has received, or that names it by id, business key or conversation key."""
    named = (_m.instance_id == instance_id) | (_m.receiver == instance_id)
    place, instance = trees.locate(tx, instance_id), trees.instance(tx, instance_id)
    hashes = [message_keys.of_instance(instance_id)]
    if place is None or instance is None:
        return named & search.messages_near(hashes, [])
    hashes += map(message_keys.of_key, instance.conversation.values())
    hashes += [message_keys.of_business_key(instance.business_key)] if instance.business_key else []
    pins = [addresses.pin_hash(Pin(*pair)) for pair in instance.conversation.items()]
    routes = tables.routes.c
    by_key = _m.business_key.is_(None) & exists().where(routes.message == _m.seq, routes.pin.in_(pins))
    ways = [*([by_key] if pins else []), *equal(tables.messages, business_key=instance.business_key)]
    undelivered = _m.instance_id.is_(None) & _m.receiver.is_(None) & or_(false(), *ways)
    return (named | undelivered) & search.messages_near(hashes, place[:1])


def with_business_key(table: Table, business_key: str | None) -> list[Any]:
    """The rows of the instances that have it, and where that is a root, of its whole tree."""
    if business_key is None:
        return []
    keyed = tables.instances.alias().c
    has_key = (keyed.business_hash == short_hash(business_key), keyed.business_key == business_key)
    return [
        text(tables.by_id(table)),
        among_selected(table.c.tree, select(keyed.tree).where(*has_key)),
        exists().where(*has_key, keyed.tree == table.c.tree, keyed.number.in_([literal(ROOT), table.c.instance])),
    ]


def incidents(
    tx: Transaction,
    instance_id: str | None = None,
    process_id: str | None = None,
    element_id: str | None = None,
    code: str | None = None,
    business_key: str | None = None,
) -> list[Any]:
    """The query has to join the instances."""
    own = equal(tables.incidents, element_id=element_id, code=code) + with_business_key(tables.incidents, business_key)
    return [*own, *in_instance(tx, tables.incidents, instance_id), *_of_process(process_id)]


def batches(batch_id: str | None = None, state: str | None = None) -> list[Any]:
    return equal(tables.batches, id_digest=None if batch_id is None else digest(batch_id), state=state)


def in_instance(tx: Transaction, table: Table, instance_id: str | None) -> list[Any]:
    if instance_id is None:
        return []
    place = trees.locate(tx, instance_id)
    return [*within(table, place[0], ROOT), table.c.instance == place[1]] if place else [false()]


def within(table: Table, tree: int, instance: int) -> list[Any]:
    """The rows of an instance, or for a root those of the whole tree."""
    return [
        text(tables.by_id(table)),
        table.c.tree == tree,
        *([] if instance == ROOT else [table.c.instance == instance]),
    ]


def its_instance(table: FromClause) -> ColumnElement[bool]:
    return (_i.tree == table.c.tree) & (_i.number == table.c.instance)


def _of_process(process_id: str | None, version: int | None = None) -> list[Any]:
    id_digest = None if process_id is None else digest("process", process_id)
    conditions = equal(tables.definitions, id_digest=id_digest, version=version)
    return [_i.definition.in_(select(_d.seq).where(*conditions))] if conditions else []


def equal(table: Table, **values: object) -> list[Any]:
    return [table.c[name] == value for name, value in values.items() if value is not None]
