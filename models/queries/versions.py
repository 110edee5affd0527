"""A process's versions, and where their active instances stand. Each count makes one pass, and loads no rows."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Table, func, select

from orchestrator.engine.state.entities import InstanceState
from orchestrator.models import tables
from orchestrator.models.columns import digest
from orchestrator.models.queries import filters
from orchestrator.models.transaction import Transaction

_i, _d, _r = tables.instances.c, tables.definitions.c, tables.resources.c


@dataclass(frozen=True, slots=True)
class Version:
    process_id: str
    number: int
    deployed_at: datetime
    active: int  # Instances.


@dataclass(frozen=True, slots=True)
class Positions:
    """By element id, how many instances wait there, and how many have an incident there."""

    waiting: dict[str, int]
    incidents: dict[str, int]


def of_processes(tx: Transaction, process_ids: Collection[str]) -> list[Version]:
    """The newest first."""
    wanted = _d.id_digest.in_([digest("process", each) for each in process_ids])
    active = (
        select(_i.definition, func.count().label("instances"))
        .where(_i.state == InstanceState.ACTIVE.value)
        .group_by(_i.definition)
    )
    counts = {row.definition: row.instances for row in tx.all(active)}
    query = select(_d.seq, _d.id, _d.version, _r.deployed_at).where(wanted, _r.seq == _d.resource)
    found = tx.all(query.order_by(_d.version.desc()))
    return [Version(row.id, row.version, row.deployed_at, counts.get(row.seq, 0)) for row in found]


def positions(tx: Transaction, process_id: str, version: int, business_key: str | None = None) -> Positions:
    matching = filters.instances(process_id=process_id, version=version, business_key=business_key)

    def counts(table: Table) -> dict[str, int]:
        query = (
            select(table.c.element_id, func.count(_i.seq.distinct()).label("instances"))
            .join_from(table, tables.instances, filters.its_instance(table))
            .where(*matching)
            .group_by(table.c.element_id)
        )
        return {row.element_id: row.instances for row in tx.all(query)}

    return Positions(counts(tables.waiters), counts(tables.incidents))
