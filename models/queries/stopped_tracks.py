"""The tracks that have a waiter or an incident, in an instance and in all that it has called."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, func, select

from orchestrator.engine.state.entities import ROOT, Instance, Kind
from orchestrator.models import tables
from orchestrator.models.db.sql import among
from orchestrator.models.queries import filters
from orchestrator.models.transaction import Transaction

_i, _w = tables.instances.c, tables.waiters.c


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackFilter:
    track: int | None = None
    key: str | None = None
    element_id: str | None = None
    with_incident: bool = False
    item: str | None = None  # It lies in the tracks' state, so the caller applies it.


class StoppedTracks:
    def __init__(self, tx: Transaction, tree: int, instance: Instance, *, calls: bool) -> None:
        self._tx = tx
        self._tree = tree
        self._number = instance.number
        self._called = self._called_by(instance) if calls and instance.number != ROOT else []

    def totals(self) -> list[int]:
        """The numbers of their waiters and of their incidents."""
        queries = (select(func.count()).where(*self._within(table)) for table in (tables.waiters, tables.incidents))
        return [self._tx.scalar(query, **self._parameters) for query in queries]

    def pages(self, only: TrackFilter, after: int, size: int, *, backwards: bool = False) -> Iterator[list[int]]:
        """The ids beyond `after`, in order."""
        while True:
            found: set[int] = set()
            for table, conditions in self._searches(only):
                track = table.c.track
                query = select(track).where(*conditions, track < after if backwards else track > after).distinct()
                query = query.order_by(track.desc() if backwards else track).limit(size)
                found.update(row.track for row in self._tx.all(query, **self._parameters))
            yield (ids := sorted(found, reverse=backwards)[:size])
            if len(ids) < size:
                return
            after = ids[-1]

    def _searches(self, only: TrackFilter) -> Iterator[tuple[Table, list[Any]]]:
        waiting, stopped = (
            [*self._within(table), *filters.equal(table, track=only.track, element_id=only.element_id)]
            for table in (tables.waiters, tables.incidents)
        )
        if only.key is not None:
            waiting += [_w.kind == Kind.MESSAGE.value, _w.key == only.key]
            stopped.append(tables.incidents.c.track.in_(select(_w.track).where(*waiting)))
        if not only.with_incident:
            yield tables.waiters, waiting
        yield tables.incidents, stopped

    def _within(self, table: Table) -> list[Any]:
        if not self._called:
            return filters.within(table, self._tree, self._number)
        return [*filters.within(table, self._tree, ROOT), among(table.c.instance, "instances")]

    @property
    def _parameters(self) -> dict[str, Any]:
        return {"instances": [self._number, *self._called]} if self._called else {}

    def _called_by(self, caller: Instance) -> list[int]:
        later = select(_i.number, _i.id, _i.caller_id).where(_i.tree == self._tree, _i.number > caller.number)
        numbers = {caller.id: caller.number}
        for row in self._tx.all(
            later.where(_i.call_depth > caller.call_depth, _i.state == "active").order_by(_i.number)
        ):
            if row.caller_id in numbers:
                numbers[row.id] = row.number
        return list(numbers.values())[1:]
