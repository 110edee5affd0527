"""Changing PostgreSQL's tables while they are in use.

A statement that waits for a table's lock makes all later ones wait behind it. So a migration waits only briefly, and
is tried again. Nor can it collect the locks of several busy tables one by one, since the transactions that hold the
next one wait for the first. So every writer begins with `ENTER`, and a migration takes that one lock first.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Index, func, select, text
from sqlalchemy.schema import CreateIndex

from orchestrator.models.db.database import AnotherUpgrade
from orchestrator.models.tables import catalog, metadata

ENTER = f"LOCK TABLE {catalog.name} IN ACCESS SHARE MODE"

LOCK_TIMEOUT = "250ms"  # Well below the second for which a writer waits.
_VACUUM_TIMEOUT = "3s"  # Autovacuum gives way to a waiter only after `deadlock_timeout`, which is a second by default.
_UPGRADE_LOCK = 0x6F7263685F6462

_VISIBLE = "FROM unnest(CAST(:names AS text[])) AS name WHERE"
_EXISTING_TABLES = text(f"SELECT name {_VISIBLE} to_regclass(name) IS NOT NULL")
_VALID_INDEXES = text(f"SELECT name {_VISIBLE} (SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(name))")


def take_turn(connection: Connection) -> None:
    """One upgrade at a time. It does not wait, because an index that is being built waits for all older statements."""
    if not connection.scalar(select(func.pg_try_advisory_xact_lock(_UPGRADE_LOCK))):
        raise AnotherUpgrade("Another upgrade is running.")


def hold_writers(connection: Connection) -> None:
    tables = ", ".join(connection.scalars(_EXISTING_TABLES, {"names": list(metadata.tables)}))
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{_VACUUM_TIMEOUT}'; "
        f"LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE; "  # This holds up no reader and no writer.
        f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'; "
        f"LOCK TABLE {catalog.name} IN ACCESS EXCLUSIVE MODE"
    )


def valid_indexes(connection: Connection, names: list[str]) -> set[str]:
    return set(connection.scalars(_VALID_INDEXES, {"names": names}))


@contextmanager
def in_turn(connection: Connection) -> Iterator[None]:
    """Keeps other upgrades out. The transaction is idle and has no snapshot, so an index does not wait for it."""
    connection.exec_driver_sql(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0"
    )
    try:
        take_turn(connection)
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # Any further statement releases the last snapshot.
        yield
    finally:
        connection.exec_driver_sql("ROLLBACK")


def build_index(connection: Connection, index: Index) -> None:
    """Outside a transaction. A build that was interrupted has left an invalid index."""
    connection.exec_driver_sql(f"DROP INDEX CONCURRENTLY IF EXISTS {index.name}")
    create = str(CreateIndex(index).compile(connection))
    connection.exec_driver_sql(create.replace(" INDEX ", " INDEX CONCURRENTLY ", 1))
