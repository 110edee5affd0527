"""The database as the rest of the product sees it: something that runs a function in a transaction."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import RLock
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, event, select
from sqlalchemy.exc import DBAPIError, InterfaceError, InvalidRequestError, OperationalError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.models import forks, schema, server_settings
from orchestrator.models.catalog import CatalogCache
from orchestrator.models.clock import Clock, system_clock
from orchestrator.models.engines import create_file, embedded_file, in_memory, open_engine, parse_url, place_of
from orchestrator.models.liveness import SILENT_SERVER
from orchestrator.models.tables import catalog
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.settings import Settings

T = TypeVar("T")

ATTEMPTS = 50
LOCK_PATIENCE = 70.0  # Seconds; longer than a frozen worker can hold a lock.
PLAN_LIFETIME = 2.0  # Seconds.
_LOCK_TIMEOUT, _IDLE_TIMEOUT, _NO_PRIVILEGE, _UNTRANSLATABLE = "55P03", "25P03", "42501", "22P05"
_TRY_AGAIN = ("40001", "40P01")  # A serialisation failure, or a deadlock.
_PREPARED_ELSEWHERE = ("26000", "42P05")  # A prepared statement is missing, or exists already.
_SCHEMA_CHANGED = ("42P01", "42703")

# Every engine query has an index that also gives its order, and a plan made while a table was small must not outlive
# that. The timeout frees a tree whose worker has frozen. All of it is local to the transaction, as PgBouncer needs.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
_POSTGRESQL_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_BY_INDEX}; SET LOCAL plan_cache_mode = force_generic_plan; "
    "SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '1s'"
)
_POSTGRESQL_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_BY_INDEX}"


_COMMIT_WORK: WeakKeyDictionary[Connection, list[Callable[[Connection], None]]] = WeakKeyDictionary()


def _do_commit_work(connection: Connection) -> None:
    try:
        while _COMMIT_WORK[connection]:
            _COMMIT_WORK[connection].pop(0)(connection)
    except BaseException:
        # SQLAlchemy takes a commit that raised to have ended the transaction, and would never roll it back.
        _COMMIT_WORK[connection].clear()
        if not connection.invalidated:
            connection.connection.rollback()
        raise


class Locked(Unavailable):
    """Another transaction is holding on to a row."""


class Store:
    """Safe across threads and forks. It connects on first use. A `silent` one has no broker to publish to."""

    def __init__(
        self, settings: Settings, clock: Clock | None = None, *, silent: Callable[[], bool] = lambda: False
    ) -> None:
        url = parse_url(settings.database_url)
        self.settings = settings
        self.place = place_of(url)
        self.sqlite = url.get_backend_name() == "sqlite"
        self.engine = open_engine(url)
        self._silent = silent
        self._private = in_memory(url)
        self._embedded_file = embedded_file(url)
        self._clock = clock or (system_clock if self.sqlite else None)
        self._cache = CatalogCache()
        self._id: str | None = None  # Known once the schema has been checked.
        self._process = os.getpid()
        self._turn = RLock()

    def write(self, work: Callable[[Transaction], T], *, patient: bool = True) -> T:
        """Run and commit, starting over after a conflict, a deadlock or a stale connection.

        A `patient` caller outwaits even a frozen worker's lock. Any other gets `Locked`, and can do something else.
        """
        deadline = monotonic() + (LOCK_PATIENCE if patient else 0)
        while True:
            try:
                return self._run(work, "BEGIN IMMEDIATE" if self.sqlite else _POSTGRESQL_WRITE, writes=True)
            except Locked:
                if monotonic() >= deadline:
                    raise

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run on one snapshot."""
        return self._run(work, "BEGIN" if self.sqlite else _POSTGRESQL_READ, writes=False)

    def peek(self, work: Callable[[Transaction], T]) -> T:
        """Run statements that need neither a common snapshot nor a common commit, saving two round trips."""
        return self._run(work, None, writes=False)

    def assume(self, work: Callable[[Transaction], T]) -> T:
        """Store one message in a single round trip, assuming that nothing was deployed since the last time.

        The statement checks that and reads the database's clock itself. If it was wrong, this is an ordinary write.
        """

        def attempt(tx: Transaction) -> list[T]:
            tx.assume(self._cache.version)
            try:
                return [work(tx)]
            except Conflict:
                return []

        result = self.peek(attempt) if self._clock is None and self._cache.version else []
        return result[0] if result else self.write(work)

    def join(self, connection: object, work: Callable[[Transaction], T]) -> T:
        """Run inside a user's transaction, which they commit or roll back.

        An error that ends their transaction, such as a serialisation failure, stays their own, so that they can retry.
        """
        from sqlalchemy.orm import Session, scoped_session

        if not isinstance(connection, Connection | Session | scoped_session):
            raise InvalidInput(
                f"connection must be a SQLAlchemy Connection or Session, not {type(connection).__name__}."
            )
        with self._translated():
            self._check_schema()
        with self._translated(joined=True):
            try:
                theirs = connection if isinstance(connection, Connection) else connection.connection()
                if theirs.dialect.name == "postgresql":
                    server_settings.require_fit_to_join(theirs, self.place)
                same = theirs.scalar(select(catalog.c.store_id)) == self._id
            except InvalidRequestError:
                raise InvalidInput("connection is closed, or its transaction has to be rolled back first.") from None
            except DBAPIError as error:
                if "no such table" not in str(error.orig):
                    raise
                same = False
            if not same:
                other = "" if self.sqlite else ", or its search_path leads to another store there"
                raise InvalidInput(
                    f"connection is not to the orchestrator's database, which is at {self.place}{other}."
                )
            if _commits_each_statement(theirs):
                raise InvalidInput("connection is in autocommit mode, so it has no transaction to join. Leave it out.")
            tx = Transaction(theirs, self.settings, self._cache, self._clock, silent=True)
            tx.borrowed = True
            result = work(tx)
            tx.changes.apply(theirs)
            if tx.before_commit:
                self._on_commit(theirs, tx.before_commit)
            return result

    def _on_commit(self, connection: Connection, work: Callable[[Transaction], None]) -> None:
        # Listeners cannot be removed while they are being called, so each connection gets one pair for good.
        if connection not in _COMMIT_WORK:
            _COMMIT_WORK[connection] = []
            event.listen(connection, "commit", _do_commit_work)
            event.listen(connection, "rollback", lambda theirs: _COMMIT_WORK[theirs].clear())
        _COMMIT_WORK[connection].append(
            lambda theirs: work(Transaction(theirs, self.settings, self._cache, self._clock, silent=True))
        )

    def create_if_embedded(self) -> None:
        """No other call creates the embedded store, so that a program that lacks its database URL is told so."""
        if self._embedded_file:
            with self._translated(), forks.connecting:
                try:
                    create_file(self._embedded_file)
                except sqlite3.OperationalError as error:
                    raise Unavailable(f"The database at {self.place} cannot be created: {error}.") from None

    def upgrade(self) -> str | None:
        """Migrate to the current schema, and return the revision that the database had."""
        self.create_if_embedded()
        with self._translated(), self._connection(writes=True) as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.sqlite else "BEGIN ISOLATION LEVEL READ COMMITTED")
            if not self.sqlite:
                server_settings.require_fit_for_new_tables(connection, self.place)
            found = schema.upgrade(connection, self.place)
            connection.exec_driver_sql("COMMIT")
            return found

    def close(self) -> None:
        self.engine.dispose()
        self._id = None

    def _run(self, work: Callable[[Transaction], T], begin: str | None, *, writes: bool) -> T:
        with self._translated():
            self._check_schema()
            reconnected = False
            for _ in range(ATTEMPTS):
                committing = False
                try:
                    with self._connection(writes=writes) as connection:
                        if begin:
                            connection.exec_driver_sql(begin if self.sqlite else begin + _fresh_plans(connection))
                        tx = Transaction(connection, self.settings, self._cache, self._clock, silent=self._silent())
                        result = work(tx)
                        tx.changes.apply(connection)
                        committing = writes  # If the commit's answer is lost, the work may be done: never repeat it.
                        if begin:
                            connection.exec_driver_sql("COMMIT")
                        return result
                except Conflict:
                    pass
                except DBAPIError as error:
                    stale = error.connection_invalidated and not (
                        committing or reconnected or SILENT_SERVER in str(error.orig)
                    )
                    if not stale and _code(error) not in _TRY_AGAIN:
                        raise
                    reconnected = reconnected or stale
        raise Unavailable(f"The database at {self.place} is too contended: {ATTEMPTS} attempts met other transactions.")

    @contextmanager
    def _connection(self, *, writes: bool) -> Iterator[Connection]:
        if self._process != os.getpid():
            self.engine.dispose(close=False)  # The parent's sockets stay the parent's.
            self._process, self._turn = os.getpid(), RLock()
        # SQLite has one writer, and a lock here is fairer than its polling.
        turn: AbstractContextManager[object] = (
            self._turn if self._private or (self.sqlite and writes) else nullcontext()
        )
        with turn, self._connect() as connection:
            try:
                yield connection
            except BaseException:
                if not connection.invalidated:
                    with suppress(SQLAlchemyError):
                        connection.exec_driver_sql("ROLLBACK")
                raise

    def _connect(self) -> Connection:
        with forks.connecting if self.sqlite else nullcontext():
            return self.engine.connect()

    def _check_schema(self) -> None:
        if self._id is not None:
            return
        with self._connection(writes=False) as connection:
            found = schema.revision(connection)
            if found is None and not self.sqlite:
                server_settings.require_no_hidden_tables(connection, self.place)
        if self.sqlite and found != schema.HEAD:
            self.upgrade()
        else:
            schema.require_current(found, self.place)
        with self._connection(writes=False) as connection:
            self._cache, self._id = CatalogCache(), connection.scalar(select(catalog.c.store_id))

    @contextmanager
    def _translated(self, *, joined: bool = False) -> Iterator[None]:
        try:
            yield
        except PoolTimeout:
            raise Unavailable(f"All connections to the database at {self.place} are busy.") from None
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0].rpartition("failed: ")[2]
            if _code(error) in _SCHEMA_CHANGED:
                self._id = None
                raise Unavailable(
                    f"The database at {self.place} has another schema now ({cause}). Run `orchestrator db upgrade`."
                ) from None
            lost = error.connection_invalidated or _code(error) in (_IDLE_TIMEOUT, _NO_PRIVILEGE)
            if joined and not lost and error.statement is not None:
                error.hide_parameters = True  # They hold payloads.
                raise
            if _code(error) == _LOCK_TIMEOUT:
                raise Locked(f"Another transaction is holding a lock in the database at {self.place}.") from None
            if _code(error) == _UNTRANSLATABLE:
                raise server_settings.unstorable_text(self.place) from None
            if _code(error) in _PREPARED_ELSEWHERE:
                raise Unavailable(
                    f"The database at {self.place} is behind a pooler that does not track prepared statements. "
                    "Write prepare_threshold=none in its URL, or set PgBouncer's max_prepared_statements."
                ) from None
            if lost or isinstance(error, OperationalError | InterfaceError) or "not a database" in cause:
                raise Unavailable(f"The database at {self.place} cannot be used: {cause}.") from None
            raise
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise Unavailable(f"The database at {self.place} cannot be opened: {error.strerror}.") from None


def _commits_each_statement(connection: Connection) -> bool:
    """Unless its owner has written BEGIN, which the driver then knows."""
    adapted: Any = connection.connection.dbapi_connection
    driver: Any = connection.connection.driver_connection
    automatic = getattr(adapted, "autocommit", None) is True
    if connection.dialect.name == "sqlite":
        return (automatic or adapted.isolation_level is None) and not driver.in_transaction
    return automatic and not getattr(getattr(driver, "info", None), "transaction_status", 0)


def _fresh_plans(connection: Connection) -> str:
    """A table can grow from nothing to 100,000 rows long before autovacuum has its statements planned anew."""
    if monotonic() < connection.info.get("plans_good_until", 0):
        return ""
    connection.info["plans_good_until"] = monotonic() + PLAN_LIFETIME
    return "; DISCARD PLANS"


def _code(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)
