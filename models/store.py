"""The database as the rest of the product sees it: something that runs a function in a transaction."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError, InvalidRequestError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from tenacity import RetryError, Retrying, retry_if_exception_type, stop_after_attempt, stop_after_delay

from orchestrator.compat.sqlalchemy import before_commit, is_autocommit
from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.models import hooks, schema
from orchestrator.models.db.database import Failure, Locked, Mode, cause_of
from orchestrator.models.db.sqlite import Sqlite
from orchestrator.models.db.urls import open_database
from orchestrator.models.deployments.catalog import CatalogCache
from orchestrator.models.scheduling.clock import Clock
from orchestrator.models.tables import catalog
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.settings import Settings

__all__ = ["Locked", "Store"]

T = TypeVar("T")

_CATCH_UP_LOCKS = 0x6F726368  # The first half of the key of each advisory lock of `exclusively`.

ATTEMPTS = 50
LOCK_TIMEOUT = 70.0  # Seconds; longer than a frozen worker can hold a lock.

# These take over after a first failure. Setting one up costs about 15 µs, which most transactions need not pay.
_retry_conflicts = Retrying(retry=retry_if_exception_type(Conflict), stop=stop_after_attempt(ATTEMPTS - 1))
_wait_for_locks = Retrying(retry=retry_if_exception_type(Locked), stop=stop_after_delay(LOCK_TIMEOUT), reraise=True)


class Store:
    """Safe across threads and forks. It connects on first use. `silent` tells if there is no broker to publish to."""

    def __init__(
        self, settings: Settings, clock: Clock | None = None, *, silent: Callable[[], bool] = lambda: False
    ) -> None:
        self.settings = settings
        self.database = open_database(settings.database_url)
        self.place = self.database.place
        self.engine = self.database.engine
        self.sqlite = isinstance(self.database, Sqlite)
        self._silent = silent
        self._clock = clock or self.database.clock
        self._cache = CatalogCache()
        self._id: str | None = None  # Known once the schema has been checked.
        self._process = os.getpid()

    def write(self, work: Callable[[Transaction], T], *, outwait_locks: bool = True) -> T:
        """Run and commit, starting over after a conflict, a deadlock or a stale connection.

        With `outwait_locks` it waits even for a frozen worker's lock. Otherwise it raises `Locked` after a second.
        """
        try:
            return self._run(work, "write")
        except Locked:
            if not outwait_locks:
                raise
        return _wait_for_locks(lambda: self._run(work, "write"))

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run on one snapshot."""
        return self._run(work, "read")

    def peek(self, work: Callable[[Transaction], T]) -> T:
        """Run without BEGIN and COMMIT, which saves two round trips. Each statement is a transaction of its own."""
        return self._run(work, None)

    def assume(self, work: Callable[[Transaction], T]) -> T:
        """Store one message or start in a single round trip, assuming that nothing was deployed since the last time.

        The statement itself checks the assumption and reads the database's clock. If something was deployed, the work
        runs again as an ordinary write.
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

        An error that ends their transaction, such as a serialisation failure, is raised unchanged, so they can retry.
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
                self.database.require_same_store(theirs, self._id)
            except InvalidRequestError:
                raise InvalidInput("connection is closed, or its transaction has to be rolled back first.") from None
            if is_autocommit(theirs):
                raise InvalidInput("connection is in autocommit mode, so it has no transaction to join. Leave it out.")
            tx = self._transaction(theirs, silent=True)
            tx.borrowed = True
            result = work(tx)
            tx.changes.apply(theirs)
            if last_work := tx.before_commit:
                before_commit(theirs, lambda committing: last_work(self._transaction(committing, silent=True)))
            return result

    def create_if_embedded(self) -> None:
        """Only this and `upgrade` create the embedded store, so a program that lacks its database URL gets an error."""
        with self._translated():
            self.database.create_if_embedded()

    @contextmanager
    def exclusively(self, key: int) -> Iterator[bool]:
        """Yields whether this process is the only one in such a block with that key. It never waits."""
        if self.sqlite:  # Its writers take turns anyway.
            yield True
            return
        with self._translated(), self._connection(writes=False) as connection:
            self.database.begin(connection, "write")  # With the timeout that ends a frozen worker's transaction.
            yield bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_CATCH_UP_LOCKS, key))))
            with suppress(DBAPIError):
                connection.exec_driver_sql("ROLLBACK")

    def upgrade(self) -> str | None:
        """Migrate to the current schema, and return the revision that the database had."""
        self.create_if_embedded()
        with self._translated(), self._connection(writes=True) as connection:
            self.database.begin(connection, "upgrade")
            found = schema.upgrade(connection, self.place)
            connection.exec_driver_sql("COMMIT")
            return found

    def close(self) -> None:
        self.engine.dispose()
        self._id = None

    def _transaction(self, connection: Connection, *, silent: bool) -> Transaction:
        return Transaction(connection, self.settings, self._cache, self._clock, silent=silent)

    def _run(self, work: Callable[[Transaction], T], mode: Mode | None) -> T:
        may_reconnect = True  # Once, because the pool may have handed out a connection that the server had closed.

        def attempt() -> T:
            nonlocal may_reconnect
            committing = False
            try:
                with self._connection(writes=mode == "write") as connection:
                    if mode:
                        self.database.begin(connection, mode)
                    tx = self._transaction(connection, silent=self._silent())
                    result = work(tx)
                    tx.changes.apply(connection)
                    if committing := mode == "write":
                        hooks.reach(hooks.Before.COMMIT)
                    if mode:
                        connection.exec_driver_sql("COMMIT")
                    return result
            except DBAPIError as error:
                failure = self.database.classify(error)
                # If the answer to a COMMIT is lost, the work may have been done, and must not run again.
                if failure is Failure.DISCONNECTED and may_reconnect and not committing:
                    may_reconnect = False
                elif failure is not Failure.CONTENTION:
                    raise
                raise Conflict from None

        with self._translated():
            self._check_schema()
            with suppress(Conflict):
                return attempt()
            return _retry_conflicts(attempt)

    @contextmanager
    def _connection(self, *, writes: bool) -> Iterator[Connection]:
        if self._process != os.getpid():
            self.database.after_fork()
            self._process = os.getpid()
        with self.database.connect(writes=writes) as connection:
            try:
                yield connection
            except BaseException:
                if not connection.invalidated:
                    with suppress(SQLAlchemyError):
                        connection.exec_driver_sql("ROLLBACK")
                raise

    def _check_schema(self) -> None:
        if self._id is not None:
            return
        with self._connection(writes=False) as connection:
            found = schema.revision(connection)
            if found is None:
                self.database.require_no_hidden_tables(connection)
        if self.database.upgrades_itself and found != schema.HEAD:
            self.upgrade()
        else:
            schema.require_current(found, self.place)
        with self._connection(writes=False) as connection:
            self._cache, self._id = CatalogCache(), connection.scalar(select(catalog.c.store_id))

    @contextmanager
    def _translated(self, *, joined: bool = False) -> Iterator[None]:
        """Turn the errors of SQLAlchemy and the drivers into ours."""
        try:
            yield
        except RetryError:
            raise Unavailable(
                f"The database at {self.place} is too contended: {ATTEMPTS} attempts met other transactions."
            ) from None
        except PoolTimeout:
            raise Unavailable(f"All connections to the database at {self.place} are busy.") from None
        except DBAPIError as error:
            failure = self.database.classify(error)
            if failure is Failure.SCHEMA_CHANGED:
                self._id = None
                raise Unavailable(
                    f"The database at {self.place} has another schema now ({cause_of(error)}). "
                    "Run `orchestrator db upgrade`."
                ) from None
            if failure in (Failure.DISCONNECTED, Failure.UNUSABLE):
                raise self.database.unusable(error) from None
            if joined and error.statement is not None:
                error.hide_parameters = True  # They hold payloads.
            elif explained := self.database.explain(error):
                raise explained from None
            raise
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise Unavailable(f"The database at {self.place} cannot be opened: {error.strerror}.") from None
