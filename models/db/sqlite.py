"""SQLite: the file or private database, its single writer, and its errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import RLock

from sqlalchemy import URL, Connection, create_engine, event, false, select, text, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateIndex
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from orchestrator.errors import InvalidInput, OrchestratorError, Unavailable
from orchestrator.models.db import forks
from orchestrator.models.db.database import ENGINE_OPTIONS, Database, Mode, cause_of
from orchestrator.models.db.in_memory import private_engine
from orchestrator.models.scheduling.clock import system_clock
from orchestrator.models.tables import catalog
from orchestrator.settings import EMBEDDED_STORE

BUSY_TIMEOUT = 30  # Seconds to wait for another process's lock.

_HAS_TABLES = text(f"SELECT 1 FROM sqlite_master WHERE name = '{catalog.name}'")
_WRITE_NOTHING = update(catalog).values(id=catalog.c.id).where(false())

_NO_EMBEDDED_STORE = (
    "it does not exist. Set ORCHESTRATOR_DATABASE_URL to your database, or create the embedded store in this folder "
    "with `orchestrator dev`, `orchestrator deploy` or `orchestrator db upgrade`"
)


class Sqlite(Database):
    name = "SQLite"
    upgrades_itself = True

    def __init__(self, url: URL) -> None:
        self.place = url.database or "memory"
        self.clock = system_clock
        self._path = Path(url.database or "")
        self._in_memory = url.database in (None, "", ":memory:")
        # The embedded store is the one that a program without a database URL uses.
        self._embedded = self._path.parts[-2:] == EMBEDDED_STORE.parts
        self._writer = RLock()
        if self._in_memory:
            self.engine = private_engine()
            return
        options = {"timeout": BUSY_TIMEOUT, "check_same_thread": False}
        self.engine = create_engine(url, connect_args=options, max_overflow=-1, **ENGINE_OPTIONS)
        event.listen(self.engine, "do_connect", self._prepare_file)
        event.listen(self.engine, "connect", _use_write_ahead_log)
        forks.close_before_forks(self.engine)

    @contextmanager
    def connect(self, *, writes: bool) -> Iterator[Connection]:
        # SQLite allows one writer, and a lock is fairer than its polling. A database in memory has one connection.
        with self._writer if writes or self._in_memory else nullcontext():
            with forks.connecting:
                connection = self.engine.connect()
            with connection:
                yield connection

    def begin(self, connection: Connection, mode: Mode) -> None:
        connection.exec_driver_sql("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")

    def valid_indexes(self, connection: Connection, names: list[str]) -> set[str]:
        return set(connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'index'").scalars())

    def build_indexes(self, connection: Connection) -> None:
        for index in self.missing_indexes(connection):
            connection.execute(CreateIndex(index, if_not_exists=True))

    def require_same_store(self, connection: Connection, store_id: str | None) -> None:
        has_tables = connection.dialect.name == "sqlite" and connection.scalar(_HAS_TABLES)
        if has_tables and connection.scalar(select(catalog.c.store_id)) == store_id:
            return
        raise InvalidInput(f"connection is not to the orchestrator's database, which is at {self.place}.")

    def prepare_callers_write(self, connection: Connection) -> None:
        """A write takes the lock. It also makes the driver begin, or else releasing a savepoint would commit."""
        connection.execute(_WRITE_NOTHING)

    def create_if_embedded(self) -> None:
        if not self._embedded:
            return
        with forks.connecting:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                # Not `touch`: closing a file descriptor would release the locks of this process's other connections.
                sqlite3.connect(self._path).close()
            except sqlite3.OperationalError as error:
                raise Unavailable(f"The database at {self.place} cannot be created: {error}.") from None

    def after_fork(self) -> None:
        super().after_fork()
        self._writer = RLock()

    def explain(self, error: DBAPIError) -> OrchestratorError | None:
        return self.unusable(error) if "not a database" in cause_of(error) else super().explain(error)

    def _prepare_file(self, *_: object) -> None:
        """SQLite creates a missing file. For the embedded store, that would hide a forgotten database URL."""
        if not self._embedded:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        elif not self._path.exists():
            raise sqlite3.OperationalError(_NO_EMBEDDED_STORE)


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY


# Unlike other statements, a change of the journal mode does not wait for other connections.
@retry(retry=retry_if_exception(_is_busy), wait=wait_fixed(0.01), stop=stop_after_delay(BUSY_TIMEOUT), reraise=True)
def _use_write_ahead_log(connection: sqlite3.Connection, record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
