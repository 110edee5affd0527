"""Erasing messages. The row stays with its id and name, so that the id still counts once."""

from collections.abc import Collection, Iterator
from itertools import islice

from sqlalchemy import delete, select, union, update

from orchestrator.models import tables
from orchestrator.models.db.sql import among, among_selected
from orchestrator.models.messages import messages
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.transaction import Transaction, require

REASON = "Its payload and keys were erased with an instance."

_m, _k, _r = tables.messages.c, tables.message_keys.c, tables.receipts.c
_EMPTIED = (
    *("key", "business_key", "instance_id", "receiver", "receiver_tree", "trace_context"),
    *("kept_for", "suspended_for", "suspended_line", "turn_at", "turn_tick"),
)


def received_by(tx: Transaction, tree: int) -> set[int]:
    alone = select(_m.seq).where(_m.receiver_tree == tree, _m.receiver_tree.is_not(None))
    with_others = select(_r.message).where(tables.RECEIPTS_OF_TREE, _r.tree == tree, _r.outcome == "served")
    return {seq for (seq,) in tx.all(union(alone, with_others))}


def with_keys(tx: Transaction, hashes: Collection[int]) -> set[int]:
    """See `messages/message_keys.py`."""
    return {row.message for row in tx.all(select(_k.message).where(among(_k.key_hash, "keys")), keys=hashes)}


def undelivered_with_keys(tx: Transaction, hashes: Collection[int]) -> set[int]:
    keyed = among_selected(_m.seq, select(_k.message).where(among(_k.key_hash, "keys")))
    query = select(_m.seq).where(keyed, _m.state + "" != State.DELIVERED.value)
    return {row.seq for row in tx.all(query, keys=hashes)} if hashes else set()


def load(tx: Transaction, seqs: Collection[int]) -> Iterator[StoredMessage]:
    """A few at a time, since each may have a payload of megabytes."""
    left = iter(sorted(seqs))
    query = select(tables.messages).where(among(_m.seq, "seqs"), _m.state + "" != State.ERASED.value)
    while some := list(islice(left, messages.HELD_PAGE)):
        yield from (messages.message_from(tx, row) for row in tx.all(query, seqs=some))


def withdraw(tx: Transaction, message: StoredMessage) -> None:
    """Take a pending or held message out of its routes and queues, unless somebody has taken it meanwhile."""
    require(messages.settle(tx, message, State.ERASED))


def erase(tx: Transaction, seqs: Collection[int]) -> None:
    emptied = dict.fromkeys(_EMPTIED) | {"payload": "{}", "state": State.ERASED.value, "reason": REASON}
    calls = tables.hook_calls
    for statement in (
        update(tables.messages).where(among(_m.seq, "seqs")).values(emptied),
        delete(tables.message_keys).where(among(_k.message, "seqs")),
        delete(tables.receipts).where(among(_r.message, "seqs")),
        update(calls).where(among(calls.c.message, "seqs"), calls.c.message.is_not(None)).values(data=None),
    ):
        tx.change(statement, seqs=seqs)


def forget_receiver(tx: Transaction, tree: int) -> None:
    """In the receipts of messages that are still on their way to other trees."""
    tx.change(update(tables.receipts).where(tables.RECEIPTS_OF_TREE, _r.tree == tree).values(instance_id=""))
