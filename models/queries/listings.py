"""The queries behind the client's lists. Each returns one page, oldest first, with the cursor of every record."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Row, Select, bindparam, func, select

from orchestrator import records
from orchestrator.bpmn.definitions import SIDE_PATH, UserTask
from orchestrator.engine.operations.jobs import job_of
from orchestrator.engine.state.entities import ERASED, Frame, Incident, Kind, Value, Waiter
from orchestrator.engine.state.frames import Variables
from orchestrator.identity import Identity
from orchestrator.models import tables
from orchestrator.models.access import audit
from orchestrator.models.batches.findings import Findings
from orchestrator.models.columns import digest, short_hash
from orchestrator.models.db.sql import among
from orchestrator.models.instances import rows, trees
from orchestrator.models.instances.blobs import Blobs
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.instances.tree_waiters import WAITERS
from orchestrator.models.messages import replays
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.messages.messages import derived_keys, message_from
from orchestrator.models.messages.receipts import Receipt
from orchestrator.models.queries import filters, search, user_tasks
from orchestrator.models.queries.filters import IS_SUSPENDED, WaiterFilter
from orchestrator.models.queries.search import Place
from orchestrator.models.queries.user_tasks import TaskFilter
from orchestrator.models.transaction import Transaction
from orchestrator.values import Document, decode, exported

T = TypeVar("T")

FIRST_FAILURES = 100

_i, _w, _m, _d = tables.instances.c, tables.waiters.c, tables.messages.c, tables.definitions.c
_STATE = select(_i.state).where(_i.id_digest == bindparam("digest"))
_INCIDENTS = select(tables.incidents, _i.id.label("instance_id"), _i.business_key).join(
    tables.instances, filters.its_instance(tables.incidents)
)


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T]
    next: int | None  # The cursor to go on from, if there may be more.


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
        self, key: str | None = None, where: Mapping[str, str] | None = None, **only: Any
    ) -> Page[records.Instance]:
        tracks = tables.tracks
        query = select(tables.instances, tracks.c.state.label("track"), IS_SUSPENDED.label("suspended")).join(
            tracks, (tracks.c.tree == _i.tree) & (tracks.c.id == _i.number)
        )
        query, terms = query.where(*filters.instances(**only)), search.terms_of(self._tx, key, where)
        if searched := bool(terms) and only.get("business_key") is None:  # That has an index of its own.
            found = self._matches(query, terms)
        else:
            found = self._page(query.where(*map(search.has, terms)), _i.seq)
        blobs = {row.tree: Blobs(self._tx, row.tree) for row in found}
        frames = [rows.variables_from(row.track, blobs[row.tree].unpack) for row in found]
        Blobs.fetch(self._tx, blobs.values())
        page = self._result(found, list(map(self._instance, found, frames)))
        return Page(page.items, Place(found[-1].tree, found[-1].number).cursor) if searched and page.next else page

    def _matches(self, query: Select[Any], terms: Sequence[search.Term]) -> Sequence[Row[Any]]:
        """It reads on through the first term's matches, until the other filters have let a page through."""
        found: list[Row[Any]] = []
        after, at_once, query = self._after, min(self._limit, 1000), query.where(*map(search.has, terms[1:]))
        while len(found) < self._limit:
            places = search.places(self._tx, terms[0], after, at_once, self._newest_first)
            some = self._tx.all(query.where(search.at(self._tx, places))) if places else ()
            found += sorted(some, key=lambda row: (row.tree, row.number), reverse=self._newest_first)
            if len(places) < at_once:
                break
            after, at_once = places[-1].cursor, min(2 * at_once, 1000)
        return found[: self._limit]

    def count_instances(self, by: str | None, **only: Any) -> list[records.InstanceCount]:
        entries, counted = tables.search_entries, tables.instances.join(tables.definitions, _d.seq == _i.definition)
        groups: list[ColumnElement[Any]] = [_d.id, _i.state, filters.OUTCOME.label("reached")]
        if by is not None:
            search.require_declared(self._tx, by)
            counted = counted.outerjoin(
                named := entries.alias(), filters.its_instance(named) & (named.c.name_hash == short_hash(by))
            )
            groups.append(named.c.value)
        query = select(*groups, func.count().label("instances"), func.min(_i.started_at).label("oldest"))
        query = (
            query.select_from(counted)
            .where(_i.number != ERASED, *filters.searched_instances(self._tx, **only))
            .group_by(*groups)
        )
        found = (
            records.InstanceCount(
                process_id=row.id,
                state=row.state,
                outcome=row.reached,
                value=row.value if by else None,
                count=row.instances,
                oldest=row.oldest,
            )
            for row in self._tx.all(query)
        )
        return sorted(found, key=lambda each: (each.process_id, each.value or "", each.state, each.outcome or ""))

    def _instance(self, row: Row[Any], variables: Frame) -> records.Instance:
        instance = rows.instance_from(row, self._tx.catalog)
        return records.Instance(
            id=instance.id,
            process_id=instance.deployed.process.id,
            version=instance.deployed.version,
            business_key=instance.business_key,
            state=instance.state.value,
            suspended=bool(row.suspended),
            started_at=instance.started_at,
            ended_at=instance.ended_at,
            caller_id=instance.caller_id,
            conversation=instance.conversation,
            variables=self.document(variables),
            outcome=instance.outcome if instance.ended_at else None,
        )

    def waiters(self, only: WaiterFilter, worker: Identity | None = None) -> Page[records.Waiter]:
        """A `worker` gets only their own and their groups' user tasks."""
        query = select(tables.waiters).where(*filters.waiters(self._tx, only))
        if only.process_id is not None:
            query = query.join(tables.instances, filters.its_instance(tables.waiters))
        found = self._tasks_of(worker, query) if worker else self._page(query, _w.seq)
        return self._result(found, self._waiters(found))

    def tasks(self, only: TaskFilter) -> Page[records.Waiter]:
        places = user_tasks.page(self._tx, only, self._after, self._limit, self._newest_first)
        keys = [(each.tree, each.id) for each in places]
        found = {(row.tree, row.id): row for row in WAITERS(self._tx.connection, keys)} if keys else {}
        items = self._waiters([found[key] for key in keys if key in found])
        return Page(items, places[-1].cursor if len(places) == self._limit else None)

    def _waiters(self, found: Sequence[Row[Any]]) -> list[records.Waiter]:
        viewed = trees.view(self._tx, {row.tree for row in found})
        for row in found:
            viewed[row.tree].waiters.adopt([row])
        trees.load_tracks(
            self._tx, [(viewed[row.tree], row.track) for row in found if row.kind in (Kind.JOB, Kind.USER_TASK)]
        )
        trees.load_instances(self._tx, [(viewed[row.tree], row.instance) for row in found])
        Blobs.fetch(self._tx, {viewed[row.tree].blobs for row in found if row.kind in (Kind.JOB, Kind.USER_TASK)})
        return [self.waiter(viewed[row.tree], viewed[row.tree].waiters.loaded[row.id]) for row in found]

    def _tasks_of(self, worker: Identity, query: Select[Any]) -> Sequence[Row[Any]]:
        return self._page(query.where(_w.kind == Kind.USER_TASK.value, user_tasks.is_visible_to(worker)), _w.seq)

    def count_waiters(self, only: WaiterFilter) -> list[records.WaiterCount]:
        groups = (_d.id, _w.element_id, _w.kind)
        query = (
            select(*groups, func.count().label("waiting"), func.min(_w.since).label("oldest"))
            .join_from(tables.waiters, tables.instances, filters.its_instance(tables.waiters))
            .join(tables.definitions, _d.seq == _i.definition)
            .where(*filters.waiters(self._tx, only))
            .group_by(*groups)
            .order_by(*groups)
        )
        return [
            records.WaiterCount(
                process_id=row.id, element_id=row.element_id, kind=row.kind, count=row.waiting, oldest=row.oldest
            )
            for row in self._tx.all(query)
        ]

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
            version=instance.deployed.version,
            conversation=dict(instance.conversation),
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
            business_key=instance.business_key,
            priority=task.priority if isinstance(work, UserTask) else None,
            documentation=work.documentation if isinstance(work, UserTask) else None,
            draft=self.document(waiter.frame) if isinstance(work, UserTask) and waiter.frame else None,
        )

    def messages(self, **only: Any) -> Page[records.Message]:
        if [name for name, value in only.items() if value is not None] == ["key"]:
            conditions = [search.messages_with(only["key"], self._paged)]
        else:
            conditions = filters.messages(self._tx, **only)
        found = self._page(select(tables.messages).where(*conditions), _m.seq)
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
                payload_keys=dict(sorted(derived_keys(self._tx, message_from(self._tx, row)))),
                replay_of=row.replay_of,
                replayed_as=replays.copy_named_in(row.reason) if row.state == "replayed" else None,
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

    def incidents(self, **only: Any) -> Page[records.Incident]:
        incidents = tables.incidents
        query = _INCIDENTS
        found = self._page(query.where(*filters.incidents(self._tx, **only)), incidents.c.seq)
        return self._result(found, [self.incident_in(row) for row in found])

    def incident_in(self, row: Row[Any]) -> records.Incident:
        return self.incident(row.tree, row.instance_id, row.business_key, rows.incident_from(row))

    def incident(self, tree: int, instance_id: str, business_key: str | None, incident: Incident) -> records.Incident:
        return records.Incident(
            id=public_id(tree, incident.id),
            instance_id=instance_id,
            track_id=public_id(tree, incident.operation.track),
            element_id=incident.element_id,
            code=incident.code.value,
            message=incident.message,
            since=incident.since,
            business_key=business_key,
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
        query = select(history, history.c.id.label("seq")).where(*filters.in_instance(self._tx, history, instance_id))
        found = self._page(query, history.c.id)
        items = [
            records.HistoryEntry(
                at=row.at,
                track_id=public_id(row.tree, track),
                element_id=element_id,
                event=event,
                detail=detail,
                batch_id=row.batch_id,
            )
            for row in found
            for track, element_id, event, detail, *_ in decode(row.entries)[:: -1 if self._newest_first else 1]
        ]
        return self._result(found, items)

    def batches(self, batch_id: str | None = None, state: str | None = None) -> Page[records.Batch]:
        found = self._page(select(tables.batches).where(*filters.batches(batch_id, state)), tables.batches.c.seq)
        return self._result(found, [self._batch(row) for row in found])

    def _batch(self, row: Row[Any]) -> records.Batch:
        arguments = exported(decode(row.arguments), self._decimals)
        first = Listing(self._tx, decimals=False, limit=min(row.failed, FIRST_FAILURES))
        return records.Batch(
            id=row.id,
            operation=row.operation,
            state=row.state,
            total=row.total,
            succeeded=row.succeeded,
            failed=row.failed,
            dry_run=arguments.pop("dry_run", False),
            filters=decode(row.filters),
            arguments=arguments,
            created_at=row.created_at,
            ended_at=row.ended_at,
            causes=Findings(row.causes).records,
            changes=Findings(row.changes).records,
            failures=tuple(first.batch_items(row.seq, "failed").items) if row.failed else (),
        )

    def batch_items(self, seq: int, state: str | None = None) -> Page[records.BatchItem]:
        item = tables.batch_items.c
        query = select(tables.batch_items, item.position.label("seq")).where(item.batch == seq)
        found = self._page(query.where(item.state == state) if state else query, item.position)
        items = [
            records.BatchItem(
                id=row.id, instance_id=row.instance_id, state=row.state, reason=row.reason, result_id=row.result_id
            )
            for row in found
        ]
        return self._result(found, items)

    def tokens(self) -> Page[records.Token]:
        token = tables.tokens.c
        found = self._page(select(tables.tokens).where(token.revoked_at.is_(None)), token.seq)
        items = [
            records.Token(name=row.name, role=row.role, groups=tuple(decode(row.groups)), created_at=row.created_at)
            for row in found
        ]
        return self._result(found, items)

    def audit(self, **only: str) -> Page[records.AuditEntry]:
        found = self._page(select(tables.audit).where(*audit.conditions(**only)), tables.audit.c.seq)
        items = [
            records.AuditEntry(
                id=str(row.seq),
                at=row.at,
                actor=row.actor,
                action=row.action,
                instance_id=row.instance_id,
                target=row.target,
                element_id=row.element_id,
                batch_id=row.batch_id,
                reason=row.reason,
            )
            for row in found
        ]
        return self._result(found, items)

    def _page(self, query: Select[Any], order: ColumnElement[int]) -> Sequence[Row[Any]]:
        return self._tx.all(self._paged(query, order))

    def _paged(self, query: Select[Any], order: ColumnElement[int]) -> Select[Any]:
        after = min(self._after, 2**62)
        if self._newest_first:
            return query.where(order < (after or 2**62)).order_by(order.desc()).limit(self._limit)
        return query.where(order > after).order_by(order).limit(self._limit)

    def _result(self, found: Sequence[Row[Any]], items: list[T]) -> Page[T]:
        return Page(items, found[-1].seq if len(found) == self._limit else None)

    def document(self, frame: Frame) -> Document:
        # The records of a page share a value that their frames share: 10,000 jobs may all see one long list.
        for value in frame.values():
            if value not in self._exported:
                self._exported[value] = exported(value.get(), self._decimals)
        return {name: self._exported[value] for name, value in frame.items()}


class Counting(Listing):
    """Counts the rows of a list, up to its `limit`, and loads none."""

    total: int | None = None

    def _page(self, query: Select[Any], order: ColumnElement[int]) -> Sequence[Row[Any]]:
        some = query.with_only_columns(order, maintain_column_froms=True).limit(self._limit).subquery()
        self.total = self._tx.scalar(select(func.count()).select_from(some))
        return []

    def _matches(self, query: Select[Any], terms: Sequence[search.Term]) -> Sequence[Row[Any]]:
        self.total = len(super()._matches(query.with_only_columns(_i.tree, _i.number), terms))
        return []


def business_keys(tx: Transaction, instance_ids: Iterable[str]) -> dict[str, str]:
    """Of those that have one, or whose outermost caller has."""
    root = tables.instances.alias()
    query = (
        select(_i.id, _i.business_key, root.c.business_key.label("of_root"))
        .join(root, root.c.seq == _i.tree)
        .where(_i.id_digest.in_([digest(each) for each in set(instance_ids)]))
    )
    return {row.id: key for row in tx.all(query) if (key := row.business_key or row.of_root)}


def is_active(tx: Transaction, instance_id: str) -> bool:
    return bool(tx.scalar(_STATE, digest=digest(instance_id)) == "active")


def first_main_incident(tx: Transaction, tree: int) -> records.Incident | None:
    """The oldest in a tree that is not in a callback or errback of a canvas."""
    incidents = tables.incidents
    query = _INCIDENTS
    main = func.substr(incidents.c.element_id, 1, len(SIDE_PATH)) != SIDE_PATH
    row = tx.first(query.where(incidents.c.tree == tree, main).order_by(incidents.c.id).limit(1))
    return Listing(tx, decimals=False).incident_in(row) if row else None


def model_of(tx: Transaction, process_id: str, version: int | None) -> bytes | None:
    deployed, resources = tx.catalog.find_process(process_id, version), tables.resources.c
    return bytes(tx.scalar(select(resources.content).where(resources.seq == deployed.resource))) if deployed else None
