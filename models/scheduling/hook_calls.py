"""Hooks, and the calls that are owed to them. A call is stored with its change, and deleted once it has succeeded."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, bindparam, delete, func, insert, select, update

from orchestrator import records
from orchestrator.engine.state.entities import Instance
from orchestrator.models.db.changes import inserting
from orchestrator.models.tables import catalog, hook_calls, hooks
from orchestrator.models.transaction import Transaction
from orchestrator.values import Document, encode

_h, _c = hooks.c, hook_calls.c
_INSERT = inserting(hook_calls)
_THIS = _c.seq == bindparam("call")
_HOOK = select(hooks).where(_h.seq == bindparam("hook"))


def add_hook(tx: Transaction, event: str, task: str, process_id: str | None) -> bool:
    """False if it is there already."""
    if _find(tx, event, task, process_id):
        return False
    tx.change(insert(hooks).values(event=event, task=task, process_id=process_id))
    tx.change(update(catalog).values(version=catalog.c.version + 1))
    return True


def remove_hook(tx: Transaction, event: str, task: str, process_id: str | None) -> bool:
    """With its calls. False if there is no such hook."""
    if known := _find(tx, event, task, process_id):
        tx.change(delete(hook_calls).where(_c.hook == known.seq))
        tx.change(delete(hooks).where(_h.seq == known.seq))
        tx.change(update(catalog).values(version=catalog.c.version + 1))
    return known is not None


def _find(tx: Transaction, event: str, task: str, process_id: str | None) -> Row[Any] | None:
    """It takes the catalog's lock, so that two callers cannot add one hook."""
    tx.first(select(catalog.c.version).with_for_update(key_share=True))
    return tx.first(select(hooks).where(_h.event == event, _h.task == task, _h.process_id == process_id))


def listed(tx: Transaction) -> list[records.Hook]:
    owed = select(_c.hook, func.count().label("calls"), func.count(_c.error).label("failing"))
    owed = owed.add_columns(func.min(_c.at).label("oldest"), func.max(_c.error).label("error"))
    by_hook = {row.hook: row for row in tx.all(owed.group_by(_c.hook))}
    return [
        records.Hook(
            event=row.event,
            task=row.task,
            process_id=row.process_id,
            pending=calls.calls if (calls := by_hook.get(row.seq)) else 0,
            failing=calls.failing if calls else 0,
            oldest=calls.oldest if calls else None,
            error=calls.error if calls else None,
        )
        for row in tx.all(select(hooks).order_by(_h.seq))
    ]


# Storing calls. `facts` are ids and the model's names. `data` is what erasure takes away.


def add_for_instance(
    tx: Transaction, event: records.HookEvent, tree: int, instance: Instance, facts: Document, data: Document
) -> None:
    process_id = instance.deployed.process.id
    if not (wanted := [each for each in tx.catalog.hooks(event) if each.process_id in (None, process_id)]):
        return
    facts = facts | {"instance_id": instance.id, "process_id": process_id, "version": instance.deployed.version}
    facts |= {"caller_id": instance.caller_id}
    _add(tx, wanted, facts, data | {"business_key": instance.business_key}, tree=tree)


def add_for_message(tx: Transaction, message: int, facts: Document, data: Document) -> None:
    _add(tx, tx.catalog.hooks("message_expired"), facts, data, message=message)


def _add(tx: Transaction, wanted: Sequence[Row[Any]], facts: Document, data: Document, **subject: int) -> None:
    # Beat enqueues them, so that they cost their transaction no statement of their own.
    for hook in wanted:
        row = {"hook": hook.seq, "task": hook.task, "facts": encode(facts), "data": encode(data), "attempts": 0}
        tx.changes.add(_INSERT, row | subject | {"at": tx.now, "wake_at": tx.now})


# Running them


def lock_enqueued(tx: Transaction, seq: int) -> tuple[Row[Any], str] | None:
    """A call and its hook's event, unless the call is done, or another task has taken it."""
    call = tx.first(select(hook_calls).where(_THIS, _c.enqueued_at.is_not(None)).with_for_update(), call=seq)
    if call and (hook := tx.first(_HOOK, hook=call.hook)):
        return call, hook.event
    if call:  # Its step had not yet seen the hook's removal.
        finish(tx, seq)
    return None


def begin_attempt(tx: Transaction, seq: int, again_at: datetime) -> None:
    begun = update(hook_calls).where(_THIS).values(attempts=_c.attempts + 1, wake_at=again_at, enqueued_at=None)
    tx.change(begun, call=seq)


def fail(tx: Transaction, seq: int, error: str, again_at: datetime) -> None:
    tx.change(update(hook_calls).where(_THIS).values(error=error, wake_at=again_at, enqueued_at=None), call=seq)


def finish(tx: Transaction, seq: int) -> None:
    tx.change(delete(hook_calls).where(_THIS), call=seq)
