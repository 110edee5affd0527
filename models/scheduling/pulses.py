"""When something last happened: beat's signs of life, pruning, and each entry of the app's own schedule."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, false, select

from orchestrator.models.db.sql import insert_into
from orchestrator.models.tables import pulses
from orchestrator.models.transaction import Transaction

BEAT = "beat"
BEAT_FAILURE = "beat failure"
PRUNE = "prune"


def last(tx: Transaction, name: str) -> datetime | None:
    found: datetime | None = tx.scalar(select(pulses.c.at).where(pulses.c.name == name))
    return found


def record(tx: Transaction, name: str, at_most_every: timedelta = timedelta(0)) -> bool:
    """Record that something happens now, unless it last did too recently."""
    return _upsert(tx, name, tx.now, pulses.c.at <= tx.now - at_most_every)


def replace(tx: Transaction, name: str, seen: datetime | None, at: datetime) -> bool:
    """False if somebody else has recorded a time since `last` returned `seen`."""
    return _upsert(tx, name, at, false() if seen is None else pulses.c.at == seen)


def forget(tx: Transaction, name: str) -> None:
    tx.change(delete(pulses).where(pulses.c.name == name))


def _upsert(tx: Transaction, name: str, at: datetime, only_if: ColumnElement[bool]) -> bool:
    insert = insert_into(pulses, on_postgresql=tx.postgresql).values(name=name, at=at)
    upsert = insert.on_conflict_do_update(index_elements=[pulses.c.name], set_={"at": at}, where=only_if)
    return tx.first(upsert.returning(pulses.c.name)) is not None
