"""The workers that run, and the job types that they have tasks for. A worker renews its row three times a lease."""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import delete, select

from orchestrator.models import tables
from orchestrator.models.columns import digest
from orchestrator.models.db.sql import insert_into
from orchestrator.models.scheduling import pulses
from orchestrator.models.tables import workers
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode, encode

KEPT_FOR = timedelta(days=1)  # The row of a worker that was killed.
CLIENTS_COUNT_FOR = timedelta(days=30)
_CLIENT = "client job "


def record(tx: Transaction, name: str, job_types: Iterable[str]) -> None:
    row = {"job_types": encode(sorted(job_types)), "seen_at": tx.now}
    insert = insert_into(workers, on_postgresql=tx.postgresql).values(id=name, **row)
    tx.change(insert.on_conflict_do_update(index_elements=[workers.c.id], set_=row))
    dead = select(workers.c.id).where(workers.c.seen_at < tx.now - KEPT_FOR).with_for_update(skip_locked=True)
    tx.change(delete(workers).where(workers.c.id.in_(dead)))


def forget(tx: Transaction, name: str) -> None:
    tx.change(delete(workers).where(workers.c.id == name))


def served_types(tx: Transaction) -> frozenset[str] | None:
    """None if no worker runs."""
    recently = tx.now - timedelta(seconds=tx.settings.job_lease)
    rows = tx.all(select(workers.c.job_types).where(workers.c.seen_at >= recently).distinct())
    return frozenset(name for row in rows for name in decode(row.job_types)) if rows else None


def note_done_by_client(tx: Transaction, job_type: str) -> None:
    """A client has reported on a job that no worker had begun, so this type needs no task."""
    name = _client_pulse(job_type)
    if (last := pulses.last(tx, name)) is None or last < tx.now - timedelta(days=1):  # Writing would lock the row.
        pulses.record(tx, name)


def done_by_clients(tx: Transaction, job_types: Iterable[str]) -> set[str]:
    table = tables.pulses.c
    query = select(table.name).where(table.name.startswith(_CLIENT), table.at >= tx.now - CLIENTS_COUNT_FOR)
    recent = {row.name for row in tx.all(query)}
    return {each for each in job_types if _client_pulse(each) in recent}


def _client_pulse(job_type: str) -> str:
    return f"{_CLIENT}{digest(job_type).hex()}"
