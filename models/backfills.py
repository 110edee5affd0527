"""Filling in what an earlier schema lacked, after its migration and beside the traffic.

An upgrade notes in `backfills` up to which row a table needs that. Each chunk is a transaction of its own that moves
the note on, so an upgrade that was interrupted goes on where it was.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, func, insert, select, update

from orchestrator.engine.outcomes import is_error_end
from orchestrator.engine.state.entities import Instance, InstanceState
from orchestrator.models import tables
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import Write
from orchestrator.models.db.sql import insert_if_new
from orchestrator.models.instances import rows, search_entries, trees
from orchestrator.models.messages import message_keys, messages
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode

_FILLED_SINCE = "0013"

_b, _i, _m = tables.backfills.c, tables.instances.c, tables.messages.c
_HISTORIES = lookups.by(tables.history, "tree", "instance")
_SET_OUTCOME = Write("update", tables.instances, ("seq",), ("outcome",))


def note(connection: Connection, previous_schema: str | None) -> None:
    for name in _FILLS if previous_schema and previous_schema < _FILLED_SINCE else ():
        if last := connection.scalar(select(func.max(_table(name).c.seq))):
            connection.execute(insert(tables.backfills).values(name=name, after=0, until=last))


def _table(name: str) -> Table:
    return tables.metadata.tables[f"orchestrator_{name}"]


def fill_some(tx: Transaction) -> bool:
    """False if nothing was left to do."""
    next_one = select(tables.backfills).where(_b.name.in_(_FILLS)).order_by(_b.name).limit(1)
    if (noted := tx.first(next_one.with_for_update())) is None:
        return False
    fill, at_once = _FILLS[noted.name]
    table = _table(noted.name)
    left = select(table.c.seq).where(table.c.seq > noted.after, table.c.seq <= noted.until)
    if seqs := tx.all(left.order_by(table.c.seq).limit(at_once)):
        fill(tx, seqs[0].seq, seqs[-1].seq)
        tx.change(update(tables.backfills).where(_b.name == noted.name).values(after=seqs[-1].seq))
    else:
        tx.change(delete(tables.backfills).where(_b.name == noted.name))
    return True


def _instances(tx: Transaction, first: int, last: int) -> None:
    """Their outcomes, from the history, and the search entries of their conversation keys."""
    these = _i.seq.between(first, last)
    trees.lock_all(tx, {row.tree for row in tx.all(select(_i.tree).where(these))})
    found = tx.all(select(tables.instances).where(these))
    histories: dict[tuple[int, int], list[Row[Any]]] = {(row.tree, row.number): [] for row in found}
    for row in sorted(_HISTORIES(tx.connection, histories), key=lambda each: each.id):
        histories[row.tree, row.instance].append(row)
    entries = []
    for row in found:
        instance = rows.instance_from(row, tx.catalog)
        entries += search_entries.rows_of(row.tree, row.number, instance.conversation.items())
        if row.outcome is None and (outcome := _outcome(instance, histories[row.tree, row.number])):
            tx.changes.add(_SET_OUTCOME, {"seq": row.seq, "outcome": outcome})
    if entries:
        tx.connection.execute(insert_if_new(tables.search_entries, on_postgresql=tx.postgresql), entries)


def _outcome(instance: Instance, history: list[Row[Any]]) -> str | None:
    completed = [entry[1] for row in history for entry in decode(row.entries) if entry[2] == "completed"]
    if instance.state is InstanceState.CANCELLED:
        return next((each for each in completed[-1:] if is_error_end(instance.deployed.process.nodes.get(each))), None)
    return next((each for each in reversed(completed) if each in instance.deployed.outcomes), None)


def _messages(tx: Transaction, first: int, last: int) -> None:
    """Their keys. The lock keeps a message from being deleted meanwhile."""
    found = tx.all(select(tables.messages).where(_m.seq.between(first, last)).with_for_update(key_share=True))
    keys = []
    for message in (messages.message_from(tx, row) for row in found):
        hashes = message_keys.hashes_of(message, messages.derived_keys(tx, message), message.replay_of)
        keys += [(message.seq, each) for each in hashes]
    message_keys.add(tx, keys)


# By table, with the number of rows in a chunk. A message may have a payload of megabytes.
_FILLS: dict[str, tuple[Callable[[Transaction, int, int], None], int]] = {
    "instances": (_instances, 200),
    "messages": (_messages, 100),
}
