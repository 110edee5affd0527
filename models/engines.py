"""Turning a database URL into a SQLAlchemy engine that fails within seconds when its server does."""

import re
import sqlite3
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError

from orchestrator.errors import InvalidInput
from orchestrator.models.forks import close_before_forks
from orchestrator.models.in_memory import private_engine
from orchestrator.models.liveness import CheckedConnection
from orchestrator.settings import EMBEDDED_STORE

SQLITE_BUSY_SECONDS = 30

_READ_ONLY = "25006"
_CREDENTIALS = re.compile(r"[^/]*//(?:[^:/]*(?::[^@]*)?@)?")  # As SQLAlchemy reads them.
_BAD_OPTION = "its URL (ORCHESTRATOR_DATABASE_URL) has a host, an option or a character that the driver does not take"
_NO_EMBEDDED_STORE = (
    "it does not exist. Set ORCHESTRATOR_DATABASE_URL to your database, or create the embedded store in this folder "
    "with `orchestrator dev`, `orchestrator deploy` or `orchestrator db upgrade`"
)

_POSTGRESQL_DEFAULTS: dict[str, object] = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "orchestrator",
}


class _Cursor(psycopg.Cursor[Any]):
    @property
    def description(self) -> Any:
        """SQLAlchemy asks after every statement, and psycopg's full answer costs a tenth of a delivery."""
        result = self.pgresult
        if result is None or not result.nfields:
            return None
        return [
            ((result.fname(i) or b"").decode(), result.ftype(i), None, None, None, None, None)
            for i in range(result.nfields)
        ]


def parse_url(text: str) -> URL:
    example = "Write postgresql://user:password@host/database or sqlite:///path."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"The database URL (ORCHESTRATOR_DATABASE_URL) cannot be read. {example}") from None
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        if _has_stray_password(text, url):
            raise InvalidInput(
                f"The database URL (ORCHESTRATOR_DATABASE_URL) is ambiguous. {example} Any other @ is written %40."
            )
        return url.set(drivername="postgresql+psycopg")  # Whichever driver the user's own application has.
    if backend == "sqlite":
        return url.set(drivername="sqlite")
    raise InvalidInput(f"The database must be PostgreSQL or SQLite, not {backend}. {example}")


def _has_stray_password(text: str, url: URL) -> bool:
    """Whether some of a password may have been taken for a part that messages show."""
    shown = [url.host, url.database, *(value for name, value in url.query.items() if "password" not in name)]
    return (
        "@" in _CREDENTIALS.sub("", text, count=1)
        or any("password=" in str(part) for part in shown)
        or bool(re.search("[?&]password=", url.password or ""))
    )


def place_of(url: URL) -> str:
    """The database as messages name it, without anything secret."""
    if url.get_backend_name() == "sqlite":
        return url.database or "memory"
    host = (url.host or ",".join(url.normalized_query.get("host", ["localhost"]))).rpartition("@")[2]
    return f"{host}{f':{url.port}' if url.port else ''}/{url.database or ''}"


def in_memory(url: URL) -> bool:
    return url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:")


def embedded_file(url: URL) -> Path | None:
    """The file, if this is the store that a program without a database URL uses."""
    path = Path(url.database or "")
    return path if url.get_backend_name() == "sqlite" and path.parts[-2:] == EMBEDDED_STORE.parts else None


def create_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    sqlite3.connect(path).close()  # Closing a descriptor of our own would release the locks of other connections.


def open_engine(url: URL) -> Engine:
    try:
        return _new_engine(url)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"The database cannot be used: {_BAD_OPTION}.") from None


def _connect(dialect: object, record: object, args: Any, named: Any) -> CheckedConnection:
    # Of several hosts, the first that answers may be a standby.
    primary = {"target_session_attrs": "read-write"} if "," in named.get("host", "") else {}
    options = primary | named | {"client_encoding": "utf8", "autocommit": True, "cursor_factory": _Cursor}
    try:
        connection = CheckedConnection.connect(*args, **options)
    except (psycopg.ProgrammingError, UnicodeError):  # Their text quotes the URL's parts.
        raise psycopg.OperationalError(_BAD_OPTION) from None
    # A pooler that does not track prepared statements could run another client's statement of the same name.
    if "prepare_threshold" not in named and _is_pooled(connection):
        connection.prepare_threshold = None
    return connection


def _is_pooled(connection: CheckedConnection) -> bool:
    """A pooler makes up the process id that it gives a client, since no one server process belongs to that client."""
    return connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone() != (connection.info.backend_pid,)


def _reconnect_if_read_only(context: ExceptionContext) -> None:
    """After a failover the former primary may live on as a standby. This makes the whole pool connect anew."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


def _new_engine(url: URL) -> Engine:
    # The store writes BEGIN and COMMIT itself. Parameters hold payloads, so errors must not show them.
    options: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True}
    if url.get_backend_name() == "postgresql":
        given = {name: value for name, value in _POSTGRESQL_DEFAULTS.items() if name not in url.query}
        if threshold := url.query.get("prepare_threshold"):  # psycopg's own option, which it does not take as text.
            given["prepare_threshold"] = None if threshold == "none" else int(str(threshold))
        engine = create_engine(url, connect_args=given, pool_size=5, max_overflow=45, pool_timeout=10, **options)
        event.listen(engine, "do_connect", _connect)
        event.listen(engine, "handle_error", _reconnect_if_read_only)
        return engine
    options["connect_args"] = {"timeout": SQLITE_BUSY_SECONDS, "check_same_thread": False}
    if in_memory(url):
        return private_engine()
    engine = create_engine(url, max_overflow=-1, **options)
    event.listen(engine, "do_connect", lambda *_: _prepare_file(url))
    event.listen(engine, "connect", _use_write_ahead_log)
    close_before_forks(engine)
    return engine


def _prepare_file(url: URL) -> None:
    """SQLite creates a file that is missing. That would hide a forgotten database URL, so only a named one may be."""
    embedded = embedded_file(url)
    if embedded is None:
        Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    elif not embedded.exists():
        raise sqlite3.OperationalError(_NO_EMBEDDED_STORE)


def _use_write_ahead_log(connection: sqlite3.Connection, record: object) -> None:
    # Changing the journal mode does not wait for other connections, as other statements do.
    deadline = monotonic() + SQLITE_BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                raise
            sleep(0.01)
