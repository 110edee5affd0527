"""PostgreSQL: connections that fail within seconds when the server does, transactions, and error codes."""

from contextlib import AbstractContextManager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from orchestrator.compat.psycopg import BriefCursor, NoAnswer
from orchestrator.errors import InvalidInput, OrchestratorError, Unavailable
from orchestrator.models.db import online_changes, planner, server_settings
from orchestrator.models.db.database import BAD_OPTION, ENGINE_OPTIONS, Database, Failure, Locked, Mode
from orchestrator.models.db.liveness import CheckedConnection
from orchestrator.models.tables import catalog

# The idle timeout releases the locks of a worker that has frozen in the middle of a transaction.
WRITE_TIMEOUTS = "SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '1s'"

_BEGIN_WRITE = f"BEGIN ISOLATION LEVEL READ COMMITTED; {planner.FOR_WRITES}; {WRITE_TIMEOUTS}; {online_changes.ENTER}"
_CONNECTION_DEFAULTS: dict[str, object] = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "orchestrator",
}

_FAILURES = {
    "40001": Failure.CONTENTION,  # serialization_failure
    "40P01": Failure.CONTENTION,  # deadlock_detected
    "25P03": Failure.UNUSABLE,  # idle_in_transaction_session_timeout
    "42501": Failure.UNUSABLE,  # insufficient_privilege
    "42P01": Failure.SCHEMA_CHANGED,  # undefined_table
    "42703": Failure.SCHEMA_CHANGED,  # undefined_column
}
_READ_ONLY_TRANSACTION = "25006"
_LOCK_NOT_AVAILABLE = "55P03"
_UNTRANSLATABLE_CHARACTER = "22P05"
_PREPARED_STATEMENT_MISSING_OR_DUPLICATE = ("26000", "42P05")


class Postgres(Database):
    name = "PostgreSQL"
    clock = None
    upgrades_itself = False

    def __init__(self, url: URL) -> None:
        host = (url.host or ",".join(url.normalized_query.get("host", ["localhost"]))).rpartition("@")[2]
        self.place = f"{host}{f':{url.port}' if url.port else ''}/{url.database or ''}"
        options = {name: value for name, value in _CONNECTION_DEFAULTS.items() if name not in url.query}
        if threshold := url.query.get("prepare_threshold"):  # psycopg does not accept this option as text.
            options["prepare_threshold"] = None if threshold == "none" else int(str(threshold))
        self.engine = create_engine(
            url, connect_args=options, pool_size=5, max_overflow=45, pool_timeout=10, **ENGINE_OPTIONS
        )
        event.listen(self.engine, "do_connect", _connect)
        event.listen(self.engine, "handle_error", _reconnect_if_read_only)

    def connect(self, *, writes: bool) -> Connection:
        return self.engine.connect()

    def begin(self, connection: Connection, mode: Mode) -> None:
        if mode == "upgrade":
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
            server_settings.require_fit_for_new_tables(connection, self.place)
            online_changes.take_turn(connection)
            return
        if mode == "write":
            sql = _BEGIN_WRITE
        elif mode == "lock":
            sql = f"BEGIN ISOLATION LEVEL READ COMMITTED; {WRITE_TIMEOUTS}"
        else:
            sql = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {planner.FOR_READS}"
        connection.exec_driver_sql(sql + planner.discard_old_plans(connection))

    def hold_writers(self, connection: Connection) -> None:
        online_changes.hold_writers(connection)

    def valid_indexes(self, connection: Connection, names: list[str]) -> set[str]:
        return online_changes.valid_indexes(connection, names)

    def build_indexes(self, connection: Connection) -> None:
        if self.missing_indexes(connection):
            with self.engine.connect() as other, online_changes.in_turn(other):
                for index in self.missing_indexes(connection):
                    online_changes.build_index(connection, index)

    def require_same_store(self, connection: Connection, store_id: str | None) -> None:
        if connection.dialect.name == "postgresql":
            server_settings.require_fit_to_join(connection, self.place)
            if connection.scalar(select(catalog.c.store_id)) == store_id:
                return
        raise InvalidInput(
            f"connection is not to the orchestrator's database, which is at {self.place}, "
            "or its search_path leads to another store there."
        )

    def planned_for_callers_write(self, connection: Connection) -> AbstractContextManager[None]:
        return planner.for_a_while(connection)

    def require_no_hidden_tables(self, connection: Connection) -> None:
        server_settings.require_no_hidden_tables(connection, self.place)

    def classify(self, error: DBAPIError) -> Failure:
        if isinstance(error.orig, NoAnswer):
            return Failure.UNUSABLE
        if error.connection_invalidated:
            return Failure.DISCONNECTED
        return _FAILURES.get(_code_of(error.orig), Failure.OTHER)

    def explain(self, error: DBAPIError) -> OrchestratorError | None:
        code = _code_of(error.orig)
        if code == _LOCK_NOT_AVAILABLE:
            return Locked(f"Another transaction is holding a lock in the database at {self.place}.")
        if code == _UNTRANSLATABLE_CHARACTER:
            return server_settings.unstorable_text(self.place)
        if code in _PREPARED_STATEMENT_MISSING_OR_DUPLICATE:
            return Unavailable(
                f"The database at {self.place} is behind a pooler that does not track prepared statements. "
                "Write prepare_threshold=none in its URL, or set PgBouncer's max_prepared_statements."
            )
        return super().explain(error)


def _code_of(error: BaseException | None) -> str:
    # A user's own connection may have psycopg2 as its driver, which calls it `pgcode`.
    return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""


def _connect(dialect: object, record: object, args: Any, named: Any) -> CheckedConnection:
    # If the URL names several hosts, the first that answers may be a standby.
    primary = {"target_session_attrs": "read-write"} if "," in named.get("host", "") else {}
    options = primary | named | {"client_encoding": "utf8", "autocommit": True, "cursor_factory": BriefCursor}
    try:
        connection = CheckedConnection.connect(*args, **options)
    except (psycopg.ProgrammingError, UnicodeError):  # Their text quotes parts of the URL.
        raise psycopg.OperationalError(BAD_OPTION) from None
    # A pooler that does not track prepared statements could run another client's statement of the same name.
    if "prepare_threshold" not in named and _is_pooled(connection):
        connection.prepare_threshold = None
    return connection


def _is_pooled(connection: CheckedConnection) -> bool:
    """A pooler tells its client a made-up process id, which differs from the one that the server reports."""
    return connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone() != (connection.info.backend_pid,)


def _reconnect_if_read_only(context: ExceptionContext) -> None:
    """After a failover, the former primary may still run as a standby. This makes the whole pool reconnect."""
    if _code_of(context.original_exception) == _READ_ONLY_TRANSACTION:
        context.is_disconnect = True
