"""The queries behind the client's lists. Each returns one page, oldest first, with the cursor of every record."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Row, Select, Table, bindparam, false, func, select, text

from orchestrator import records
from orchestrator.bpmn.definitions import UserTask
from orchestrator.engine.operations.jobs import job_of
from orchestrator.engine.state.entities import ROOT, Frame, Incident, Kind, Value, Waiter
from orchestrator.engine.state.frames import Variables
from orchestrator.models import tables
from orchestrator.models.columns import digest, short_hash
from orchestrator.models.db.sql import among
from orchestrator.models.instances import rows, trees
from orchestrator.models.instances.blobs import Blobs
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import addresses
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.messages.receipts import Receipt
from orchestrator.models.transaction import Transaction
from orchestrator.values import Document, decode, exported

T = TypeVar("T")

_i, _w, _m, _d = tables.instances.c, tables.waiters.c, tables.messages.c, tables.definitions.c
_STATE = select(_i.state).where(_i.id_digest == bindparam("digest"))


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T]
    next: int | None  # The cursor to go on from, if there may be more.


@dataclass(frozen=True, slots=True, kw_only=True)
class WaiterFilter:
    instance_id: str | None = None
    process_id: str | None = None
    element_id: str | None = None
    kind: str | None = None
    name: str | None = None
    key: str | None = None
    since_before: datetime | None = None


class Listing:
    def __init__(
        self, tx: Transaction, *, decimals: bool, after: int = 0, limit: int = 200, newest_first: bool = False
    ) -> None:
        self._tx = tx
        self._decimals = decimals
        self._after = after
        self._limit = limit
        self._newest_first = newest_first
        self._exported: dict[Value, Any] = {}

    def instances(
        self,
        instance_id: str | None = None,
        process_id: str | None = None,
        state: str | None = None,
        business_key: str | None = None,
    ) -> Page[records.Instance]:
        tracks = tables.tracks
        query = select(tables.instances, tracks.c.state.label("track")).join(
            tracks, (tracks.c.tree == _i.tree) & (tracks.c.id == _i.number)
        )
        if instance_id is not None:
            query = query.where(_i.id_digest == digest(instance_id))
        if process_id is not None:
            query = query.where(_of_process(process_id))
        if state is not None:
            query = query.where(_i.state == state)
        if business_key is not None:
            query = query.where(_i.business_hash == short_hash(business_key), _i.business_key == business_key)
        found = self._page(query, _i.seq)
        blobs = {row.tree: Blobs(self._tx, row.tree) for row in found}
        return self._result(found, [self._instance(row, blobs[row.tree]) for row in found])

    def _instance(self, row: Row[Any], blobs: Blobs) -> records.Instance:
        instance = rows.instance_from(row, self._tx.catalog)
        return records.Instance(
            id=instance.id,
            process_id=instance.deployed.process.id,
            version=instance.deployed.version,
            business_key=instance.business_key,
            state=instance.state.value,
            started_at=instance.started_at,
            ended_at=instance.ended_at,
            caller_id=instance.caller_id,
            conversation=instance.conversation,
            variables=self.document(rows.variables_from(row.track, blobs.unpack)),
        )

    def waiters(self, only: WaiterFilter) -> Page[records.Waiter]:
        query = select(tables.waiters).where(*self._matching(only))
        if only.process_id is not None:
            query = query.join(tables.instances, _its_instance(tables.waiters))
        found = self._page(query, _w.seq)
        viewed = trees.view(self._tx, {row.tree for row in found})
        for row in found:
            viewed[row.tree].waiters.adopt([row])
        trees.load_tracks(
            self._tx, [(viewed[row.tree], row.track) for row in found if row.kind in (Kind.JOB, Kind.USER_TASK)]
        )
        return self._result(
            found, [self.waiter(viewed[row.tree], viewed[row.tree].waiters.loaded[row.id]) for row in found]
        )

    def count_waiters(self, only: WaiterFilter) -> list[records.WaiterCount]:
        groups = (_d.id, _w.element_id, _w.kind)
        query = (
            select(*groups, func.count().label("waiting"), func.min(_w.since).label("oldest"))
            .join_from(tables.waiters, tables.instances, _its_instance(tables.waiters))
            .join(tables.definitions, _d.seq == _i.definition)
            .where(*self._matching(only))
            .group_by(*groups)
            .order_by(*groups)
        )
        return [
            records.WaiterCount(
                process_id=row.id, element_id=row.element_id, kind=row.kind, count=row.waiting, oldest=row.oldest
            )
            for row in self._tx.all(query)
        ]

    def _matching(self, only: WaiterFilter) -> list[Any]:
        conditions = self._in_instance(tables.waiters, only.instance_id)
        conditions += [
            _w[name] == getattr(only, name) for name in ("kind", "name", "element_id") if getattr(only, name)
        ]
        if only.process_id is not None:
            conditions.append(_of_process(only.process_id))
        if only.key is not None:
            conditions += [tables.BY_ROUTE, _w.key_hash == addresses.key_hash(only.key), _w.kind == Kind.MESSAGE.value]
        if only.since_before is not None:
            conditions.append(_w.since <= only.since_before)
        return conditions

    def stopped_tracks(self, tree: int, instance: int) -> Page[int]:
        """The tracks that have a waiter or an incident: an instance's, or for a root the whole tree's."""
        waiting = select(_w.track).where(*_within(tables.waiters, tree, instance), _w.track > self._after).distinct()
        incidents = tables.incidents.c
        stopped = select(incidents.track).where(
            *_within(tables.incidents, tree, instance), incidents.track > self._after
        )
        found = {
            row.track
            for query in (waiting, stopped)
            for row in self._tx.all(query.order_by("track").limit(self._limit + 1))
        }
        ids = sorted(found)[: self._limit]
        return Page(ids, ids[-1] if len(found) > self._limit else None)

    def totals(self, tree: int, instance: int) -> list[int]:
        """The numbers of their waiters and of their incidents."""
        counted = (tables.waiters, tables.incidents)
        return [self._tx.scalar(select(func.count()).where(*_within(table, tree, instance))) for table in counted]

    def waiter(self, tree: StoredTree, waiter: Waiter) -> records.Waiter:
        instance, job, task = tree.instance(waiter.instance), waiter.state.job, waiter.state.user_task
        node = instance.deployed.process.nodes[waiter.element_id]
        variables, work = None, None
        if waiter.kind in (Kind.JOB, Kind.USER_TASK):
            track = None if job.attempt else tree.track(waiter.track)
            variables = self.document(Variables(tree, track).snapshot() if track else waiter.frame)
            work = node if isinstance(node, UserTask) else job_of(instance, waiter)
        return records.Waiter(
            id=public_id(tree.id, waiter.id),
            instance_id=instance.id,
            process_id=instance.deployed.process.id,
            track_id=public_id(tree.id, waiter.track),
            element_id=waiter.element_id,
            kind=waiter.kind.value,
            since=waiter.since,
            name=waiter.name,
            key=waiter.key if waiter.kind is Kind.MESSAGE else None,
            due_at=None if job.running else waiter.due_at,
            timer_definition_id=waiter.state.timer.clone_id,
            variables=variables,
            attempt=job.counted if waiter.kind in (Kind.JOB, Kind.CANCELLED_JOB) else None,
            running=job.running,
            last_error=job.error,
            headers=dict(work.headers) if work else {},
            assignee=task.assignee,
            candidate_users=task.candidate_users,
            candidate_groups=task.candidate_groups,
            form_key=task.form_key,
        )

    def messages(
        self, message_id: str | None = None, name: str | None = None, state: str | None = None, key: str | None = None
    ) -> Page[records.Message]:
        query = select(tables.messages)
        if message_id is not None:
            query = query.where(_m.id_digest == digest(message_id))
        if name is not None:
            query = query.where(_m.name == name)
        if state is not None:
            query = query.where(_m.state == state)
        if key is not None:
            query = query.where(_m.key == key)
        found = self._page(query, _m.seq)
        receivers = self._receivers(row.seq for row in found if row.on_many == "each")
        items = [
            records.Message(
                id=row.id,
                name=row.name,
                key=row.key,
                business_key=row.business_key,
                instance_id=row.instance_id,
                state=row.state,
                reason=row.reason,
                accepted_at=row.accepted_at,
                expires_at=row.expires_at,
                receivers=(row.receiver,) if row.receiver else tuple(receivers[row.seq]),
                payload=exported(decode(row.payload), self._decimals),
            )
            for row in found
        ]
        return self._result(found, items)

    def _receivers(self, seqs: Iterable[int]) -> dict[int, list[str]]:
        receipts, receivers = tables.receipts.c, defaultdict(list)
        query = select(receipts.message, receipts.instance_id).where(
            among(receipts.message, "seqs"), receipts.outcome == Receipt.SERVED.value
        )
        for row in self._tx.all(query.order_by(receipts.tree), seqs=wanted) if (wanted := list(seqs)) else ():
            receivers[row.message].append(row.instance_id)
        return receivers

    def incidents(self, instance_id: str | None = None, code: str | None = None) -> Page[records.Incident]:
        incidents = tables.incidents
        query = select(incidents, _i.id.label("instance_id")).join(tables.instances, _its_instance(incidents))
        if code is not None:
            query = query.where(incidents.c.code == code)
        found = self._page(query.where(*self._in_instance(incidents, instance_id)), incidents.c.seq)
        return self._result(found, [self.incident(row.tree, row.instance_id, rows.incident_from(row)) for row in found])

    def incident(self, tree: int, instance_id: str, incident: Incident) -> records.Incident:
        return records.Incident(
            id=public_id(tree, incident.id),
            instance_id=instance_id,
            track_id=public_id(tree, incident.operation.track),
            element_id=incident.element_id,
            code=incident.code.value,
            message=incident.message,
            since=incident.since,
        )

    def processes(self) -> Page[records.Process]:
        others, resources = tables.definitions.alias(), tables.resources
        newest = select(func.max(others.c.version)).where(others.c.id_digest == _d.id_digest).scalar_subquery()
        query = select(tables.definitions, resources.c.deployed_at).join(resources, resources.c.seq == _d.resource)
        found = self._page(query.where(_d.kind == "process", _d.version == newest), _d.seq)
        items = [
            records.Process(
                id=row.id,
                name=self._tx.catalog.process(row.seq).process.name,
                version=row.version,
                deployed_at=row.deployed_at,
            )
            for row in found
        ]
        return self._result(found, items)

    def history(self, instance_id: str) -> Page[records.HistoryEntry]:
        """A page is a number of transactions, each with all its entries."""
        history = tables.history
        query = select(history, history.c.id.label("seq")).where(*self._in_instance(history, instance_id))
        found = self._page(query, history.c.id)
        items = [
            records.HistoryEntry(
                at=row.at, track_id=public_id(row.tree, track), element_id=element_id, event=event, detail=detail
            )
            for row in found
            for track, element_id, event, detail, *_ in decode(row.entries)[:: -1 if self._newest_first else 1]
        ]
        return self._result(found, items)

    def _in_instance(self, table: Table, instance_id: str | None) -> list[Any]:
        if instance_id is None:
            return []
        place = trees.locate(self._tx, instance_id)
        return [*_within(table, place[0], ROOT), table.c.instance == place[1]] if place else [false()]

    def _page(self, query: Select[Any], order: ColumnElement[int]) -> Sequence[Row[Any]]:
        if self._newest_first:
            return self._tx.all(query.where(order < (self._after or 2**62)).order_by(order.desc()).limit(self._limit))
        return self._tx.all(query.where(order > self._after).order_by(order).limit(self._limit))

    def _result(self, found: Sequence[Row[Any]], items: list[T]) -> Page[T]:
        return Page(items, found[-1].seq if len(found) == self._limit else None)

    def document(self, frame: Frame) -> Document:
        # The records of a page share a value that their frames share: 10,000 jobs may all see one long list.
        for value in frame.values():
            if value not in self._exported:
                self._exported[value] = exported(value.get(), self._decimals)
        return {name: self._exported[value] for name, value in frame.items()}


def is_active(tx: Transaction, instance_id: str) -> bool:
    return bool(tx.scalar(_STATE, digest=digest(instance_id)) == "active")


def model_of(tx: Transaction, process_id: str, version: int | None) -> bytes | None:
    deployed, resources = tx.catalog.find_process(process_id, version), tables.resources.c
    return bytes(tx.scalar(select(resources.content).where(resources.seq == deployed.resource))) if deployed else None


def _within(table: Table, tree: int, instance: int) -> list[Any]:
    return [
        text(tables.by_id(table)),
        table.c.tree == tree,
        *([] if instance == ROOT else [table.c.instance == instance]),
    ]


def _its_instance(table: Table) -> ColumnElement[bool]:
    return (_i.tree == table.c.tree) & (_i.number == table.c.instance)


def _of_process(process_id: str) -> ColumnElement[bool]:
    return _i.definition.in_(select(_d.seq).where(_d.id_digest == digest("process", process_id)))
