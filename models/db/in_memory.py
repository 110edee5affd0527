"""Private SQLite databases, made in about a millisecond, since a test suite wants thousands of them.

Each is a copy of one empty store, and all share its dialect, so a statement is compiled once per process.
"""

import sqlite3
from functools import cache
from threading import Lock
from typing import Any

from sqlalchemy import Engine, StaticPool, create_engine, event

from orchestrator.compat.sqlalchemy import engine_like
from orchestrator.models import schema

_COMPILED: dict[Any, Any] = {}
_COPYING = Lock()


def _connect() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)


@cache
def _template() -> tuple[Engine, sqlite3.Connection]:
    empty = _connect()
    engine = create_engine("sqlite://", creator=lambda: empty, poolclass=StaticPool, isolation_level="AUTOCOMMIT")
    # After a KeyboardInterrupt SQLAlchemy would drop the connection, which here is the database.
    event.listen(engine, "handle_error", lambda context: setattr(context, "is_disconnect", False))
    with engine.connect() as connection:
        schema.create(connection)
    return engine, empty


def private_engine() -> Engine:
    def copy() -> Any:
        with _COPYING:
            empty.backup(connection := _connect())
        return connection

    template, empty = _template()
    return engine_like(template, copy, _COMPILED)
