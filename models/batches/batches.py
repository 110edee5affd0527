"""A batch's row and its items. Items change only under the lock of that row, which also holds their counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Row, bindparam, insert, literal, select, update

from orchestrator.models.access import audit
from orchestrator.models.batches.findings import Findings, Note
from orchestrator.models.batches.selections import Selection
from orchestrator.models.columns import digest
from orchestrator.models.db.changes import Values, Write
from orchestrator.models.db.sql import insert_if_new
from orchestrator.models.scheduling.wakeups import RunBatch
from orchestrator.models.tables import batch_items, batches
from orchestrator.models.transaction import Transaction
from orchestrator.values import Document, decode, encode

ERASED = "(erased)"
KEY_FILTERS = ("business_key", "key", "where")  # Those that hold users' data. So do these arguments:
_DATA_ARGUMENTS = ("variables", "changes")


class BatchState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    STOPPED = "stopped"


class ItemState(StrEnum):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


_b, _t = batches.c, batch_items.c
_BY_SEQ = select(batches).where(_b.seq == bindparam("seq"))
_LOCK = _BY_SEQ.with_for_update(key_share=True)
_BY_ID = select(batches).where(_b.id_digest == bindparam("digest"))
_PENDING = (
    select(_t.position, _t.id, _t.tree, _t.number, _t.attempts, _t.instance_id)
    .where(_t.batch == bindparam("batch"), _t.state == ItemState.PENDING.value, _t.position > bindparam("after"))
    .where(_t.position <= bindparam("last"))
    .order_by(_t.position)
    .limit(bindparam("most"))
)
_OUTBOX = ("wake_at", "enqueued_at")
_SET_TOTAL = Write("update", batches, ("seq",), ("total", "state", "ended_at", *_OUTBOX))
_COUNT = Write("update", batches, ("seq",), ("succeeded", "failed", "causes", "changes", "state", "ended_at", *_OUTBOX))
_NEXT_TURN = Write("update", batches, ("seq",), ("turn", "cursor", *_OUTBOX))
_STOP = Write("update", batches, ("seq",), ("state", "ended_at", *_OUTBOX))
_SETTLE = Write("update", batch_items, ("batch", "position"), ("state", "reason", "result_id"))
_SET_ATTEMPTS = Write("update", batch_items, ("batch", "position"), ("attempts",))


class Item(NamedTuple):
    """One instance, incident, waiter or message. `number` is that of one of the first three in its `tree`."""

    position: int
    id: str
    tree: int
    number: int
    attempts: int | None  # None unless a task was lost while this item was in its chunk.
    instance_id: str | None


@dataclass(frozen=True, slots=True)
class Result:
    """What became of an item. It has failed if it has a `reason`."""

    item: Item
    reason: str | None = None
    causes: Sequence[Note] = ()
    changes: Sequence[Note] = ()
    result_id: str | None = None


@dataclass(frozen=True, slots=True)
class StoredBatch:
    seq: int
    id: str
    operation: str
    filters: Document
    arguments: Document
    state: BatchState
    turn: int
    cursor: int
    row: Row[Any]


def add(
    tx: Transaction,
    batch_id: str,
    operation: str,
    filters: Document,
    arguments: Document,
    items: Selection,
    request: audit.Request | None,
) -> bool:
    """False if the id is taken. One statement lists the items, so they are those of one moment."""
    row: Values = {"id": batch_id, "id_digest": digest(batch_id), "operation": operation, "created_at": tx.now}
    row |= {"filters": encode(filters), "arguments": encode(arguments), "state": BatchState.RUNNING.value}
    row |= dict.fromkeys(("total", "succeeded", "failed", "turn", "cursor"), 0)
    row |= {"actor": request and request.actor, "actors_reason": request and request.reason}
    seq = tx.scalar(insert_if_new(batches, "seq", on_postgresql=tx.postgresql), **row)
    if seq is None:
        return False
    listed = items.add_columns(literal(seq, BigInteger).label("batch"), literal(ItemState.PENDING.value).label("state"))
    listing = insert(batch_items).from_select(listed.selected_columns.keys(), listed)
    total = tx.change(listing.execution_options(preserve_rowcount=True))
    going_on = {"state": BatchState.RUNNING.value} | tx.enqueue(RunBatch(seq)) if total else _ended(tx, BatchState.DONE)
    tx.changes.add(_SET_TOTAL, {"seq": seq, "total": total} | going_on)
    return True


def find(tx: Transaction, batch_id: str) -> StoredBatch | None:
    return _stored(tx.first(_BY_ID, digest=digest(batch_id)))


def load(tx: Transaction, seq: int) -> StoredBatch | None:
    return _stored(tx.first(_BY_SEQ, seq=seq))


def lock(tx: Transaction, seq: int) -> StoredBatch | None:
    """Take this lock before that of any tree or message."""
    return _stored(tx.first(_LOCK, seq=seq))


def pending(tx: Transaction, batch: StoredBatch, after: int, most: int, last: int | None = None) -> list[Item]:
    found = tx.all(_PENDING, batch=batch.seq, after=after, last=last or batch.row.total, most=most)
    return [Item._make(row) for row in found]


def count(tx: Transaction, batch: StoredBatch, results: Sequence[Result]) -> None:
    """For pending items, once in a transaction. The last item ends the batch."""
    if not results:
        return
    row = batch.row
    causes, changes = Findings(row.causes), Findings(row.changes)
    for each in results:
        state = ItemState.SUCCEEDED if each.reason is None else ItemState.FAILED
        settled = {"state": state.value, "reason": each.reason, "result_id": each.result_id}
        tx.changes.add(_SETTLE, {"batch": batch.seq, "position": each.item.position} | settled)
        causes.add(each.causes, each.item.id)
        changes.add(each.changes, each.item.id)
    failed = sum(each.reason is not None for each in results)
    counts = {"succeeded": row.succeeded + len(results) - failed, "failed": row.failed + failed}
    unchanged = {name: getattr(row, name) for name in ("state", *_OUTBOX)}
    progress = _ended(tx, BatchState.DONE) if sum(counts.values()) == row.total else unchanged
    tx.changes.add(_COUNT, {"seq": batch.seq, "causes": causes.text, "changes": changes.text} | counts | progress)
    if progress is not unchanged:
        _finish_erasure(tx, batch)


def record(tx: Transaction, batch: StoredBatch, results: Sequence[Result]) -> None:
    """Write an audit entry for each item that has taken effect in this transaction, in the name of who started it."""
    if batch.row.actor is not None:
        done = (each.item for each in results if each.reason is None)
        subjects = (audit.Subject(None if each.id == each.instance_id else each.id, each.instance_id) for each in done)
        audit.add(tx, audit.Request(batch.row.actor, batch.operation, batch.row.actors_reason, batch.id), subjects)


def set_attempts(tx: Transaction, batch: StoredBatch, items: Iterable[Item]) -> None:
    for each in items:
        tx.changes.add(_SET_ATTEMPTS, {"batch": batch.seq, "position": each.position, "attempts": each.attempts})


def next_turn(tx: Transaction, batch: StoredBatch, cursor: int, not_before: datetime | None) -> None:
    turn = batch.turn + 1
    outbox = {"wake_at": not_before} if not_before else tx.enqueue(RunBatch(batch.seq, turn))
    tx.changes.add(_NEXT_TURN, {"seq": batch.seq, "turn": turn, "cursor": cursor} | outbox)


def stop(tx: Transaction, batch: StoredBatch) -> None:
    tx.changes.add(_STOP, {"seq": batch.seq} | _ended(tx, BatchState.STOPPED))
    _finish_erasure(tx, batch)


def keys_in(filters: Document) -> list[str]:
    given = [filters[name] for name in KEY_FILTERS if name in filters]
    return [key for each in given for key in (each.values() if isinstance(each, dict) else [each])]


def without_data(arguments: Document) -> str:
    return encode({name: ERASED if each and name in _DATA_ARGUMENTS else each for name, each in arguments.items()})


def _finish_erasure(tx: Transaction, batch: StoredBatch) -> None:
    if batch.row.erased:
        tx.change(update(batches).where(_b.seq == batch.seq).values(arguments=without_data(batch.arguments)))


def _ended(tx: Transaction, state: BatchState) -> Values:
    return {"state": state.value, "ended_at": tx.now}


def _stored(row: Row[Any] | None) -> StoredBatch | None:
    if row is None:
        return None
    filters, arguments = decode(row.filters), decode(row.arguments)
    return StoredBatch(
        row.seq, row.id, row.operation, filters, arguments, BatchState(row.state), row.turn, row.cursor, row
    )
