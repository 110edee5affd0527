"""Django's connection as one of SQLAlchemy's.

Statements go through Django's own cursor. So their errors are Django's, and its test runners and query logs see them.
"""

from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any

from django.db import Error
from sqlalchemy import Connection, Engine, create_engine

from orchestrator.compat import django
from orchestrator.compat.sqlalchemy import engine_like
from orchestrator.errors import InvalidInput
from orchestrator.models.db.callers import Caller

# Django prefers psycopg 3 wherever that is installed, and this package installs it.
_DRIVERS = {"postgresql": "postgresql+psycopg://", "sqlite": "sqlite://"}
_COMPILED: dict[Any, Any] = {}


class DjangoCaller(Caller):
    errors = (Error,)

    def __init__(self, theirs: Any) -> None:
        if theirs.vendor not in _DRIVERS:
            raise InvalidInput(f"connection must be to PostgreSQL or SQLite, not to {theirs.display_name}.")
        self._theirs = theirs
        super().__init__(engine_like(_template(theirs.vendor), partial(_Driver, theirs), _COMPILED).connect())

    def is_autocommit(self) -> bool:
        return not self._theirs.in_atomic_block and self._theirs.get_autocommit()

    def note_change(self, last_work: Callable[[Connection], None] | None) -> None:
        django.note_joined(self._theirs, last_work and partial(last_work, self.connection))


@cache
def _template(vendor: str) -> Engine:
    """It never connects, and only lends its dialect."""
    return create_engine(_DRIVERS[vendor], paramstyle="format")


class _Driver:
    """A DB-API connection that leaves the transaction, and the connection's end, to Django."""

    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def cursor(self) -> "_Cursor":
        return _Cursor(self._theirs.cursor(), converts_times=self._theirs.vendor == "sqlite")

    def commit(self) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...


class _Cursor:
    """Django has SQLite read a DATETIME column as a `datetime`, where SQLAlchemy expects its text."""

    def __init__(self, cursor: Any, *, converts_times: bool) -> None:
        self._cursor = cursor
        self._converts_times = converts_times

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def fetchone(self) -> Any:
        return self._as_stored(self._cursor.fetchone())

    def fetchmany(self, *size: int) -> list[Any]:
        return list(map(self._as_stored, self._cursor.fetchmany(*size)))

    def fetchall(self) -> list[Any]:
        return list(map(self._as_stored, self._cursor.fetchall()))

    def _as_stored(self, row: Any) -> Any:
        if row is None or not self._converts_times:
            return row
        return tuple(each.isoformat(" ") if isinstance(each, datetime) else each for each in row)
