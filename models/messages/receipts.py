"""The trees that a message for several trees is done with."""

from enum import StrEnum
from typing import Any

from sqlalchemy import Row, insert, literal, select

from orchestrator.models.db.sql import insert_if_new
from orchestrator.models.tables import receipts
from orchestrator.models.transaction import Transaction

_r = receipts.c


class Receipt(StrEnum):
    SERVED = "served"
    HALTED = "halted"  # Passed over, and left to a replay.
    SUSPENDED = "suspended"  # Passed over until the tree is resumed.
    INHERITED = "inherited"  # Served by the message that this one replays.


def first(tx: Transaction, message: int, outcome: Receipt | None = None) -> Row[Any] | None:
    query = select(receipts).where(_r.message == message, *([_r.outcome == outcome.value] if outcome else []))
    return tx.first(query.order_by(_r.tree).limit(1))


def add(
    tx: Transaction, message: int, tree: int, instance_id: str, outcome: Receipt, *, shared_key: bool, tick: int
) -> bool:
    """False if that tree has one already."""
    row = {"message": message, "tree": tree, "instance_id": instance_id, "outcome": outcome.value}
    statement = insert_if_new(receipts, "tree", on_postgresql=tx.postgresql)
    return tx.first(statement, **row, shared_key=int(shared_key), tick=tick) is not None


def hand_down(tx: Transaction, original: int, copy: int) -> bool:
    """Keep a copy from the trees that have had the original. False if there are none."""
    kept = [_r.tree, _r.instance_id, _r.shared_key, _r.tick]
    served = select(literal(copy, _r.message.type), literal(Receipt.INHERITED.value), *kept).where(
        _r.message == original, _r.outcome.not_in([Receipt.HALTED.value, Receipt.SUSPENDED.value])
    )
    tx.change(insert(receipts).from_select([_r.message, _r.outcome, *kept], served))
    return first(tx, copy) is not None
