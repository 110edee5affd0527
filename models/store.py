"""The database as the rest of the product sees it: something that runs a function in a transaction."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError, InvalidRequestError, SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from tenacity import RetryError, Retrying, retry_if_exception_type, stop_after_attempt, stop_after_delay, wait_random

from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.models import hooks, schema
from orchestrator.models.db.callers import CLOSED, Caller, caller_of
from orchestrator.models.db.database import AnotherUpgrade, Failure, Locked, Mode, cause_of
from orchestrator.models.db.sqlite import Sqlite
from orchestrator.models.db.urls import open_database
from orchestrator.models.deployments.catalog import CallersCaches, CatalogCache
from orchestrator.models.scheduling.clock import Clock
from orchestrator.models.tables import catalog
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.settings import Settings

__all__ = ["Locked", "Store"]

T = TypeVar("T")

_CATCH_UP_LOCKS = 0x6F726368  # The first half of the key of each advisory lock of `exclusively`.

ATTEMPTS = 50
LOCK_TIMEOUT = 70.0  # Seconds; longer than a frozen worker can hold a lock.
UPGRADE_TIMEOUT = 120.0  # Seconds for which an upgrade tries to get its locks.

# These take over after a first failure. Setting one up costs about 15 µs, which most transactions need not pay.
_retry_conflicts = Retrying(retry=retry_if_exception_type(Conflict), stop=stop_after_attempt(ATTEMPTS - 1))
_wait_for_locks = Retrying(retry=retry_if_exception_type(Locked), stop=stop_after_delay(LOCK_TIMEOUT), reraise=True)


class Store:
    """Safe across threads and forks. It connects on first use. `silent` tells if there is no broker to publish to."""

    borrowed = False  # See `borrowed_store.py`.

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
        self._callers_caches = CallersCaches()
        self._id: str | None = None  # Known once the schema has been checked.
        self._checked_version = 0  # The catalog version at which the store last admitted this release.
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
            tx.assume(self._checked_version)
            try:
                return [work(tx)]
            except Conflict:
                return []

        result = self.peek(attempt) if self._clock is None and self._checked_version else []
        return result[0] if result else self.write(work)

    def join(self, connection: object, work: Callable[[Transaction], T]) -> T:
        """Run inside a user's transaction, which they commit or roll back.

        An error that ends their transaction, such as a serialisation failure, is raised unchanged, so they can retry.
        """
        caller = self.admit(connection)
        with self._translated(joined=True):
            self.database.prepare_callers_write(caller.connection)
            tx = self._callers_transaction(caller, silent=True)
            result = work(tx)
            tx.changes.apply(caller.connection)
            self._note_change(caller, tx)
            return result

    def admit(self, connection: object) -> Caller:
        """Raises `InvalidInput` unless a user's connection leads to this store, and has a transaction to join."""
        with self._translated():
            self._check_schema()
        with self._translated(joined=True):
            try:
                caller = caller_of(connection)
                self.database.require_same_store(caller.connection, self._id)
            except InvalidRequestError:
                raise InvalidInput(CLOSED) from None
            if caller.is_autocommit():
                raise InvalidInput("connection is in autocommit mode, so it has no transaction to join. Leave it out.")
            return caller

    def _callers_transaction(self, caller: Caller, *, silent: bool) -> Transaction:
        cache, version = self._callers_caches.seen_from(caller.connection)
        tx = Transaction(caller.connection, self.settings, cache, self._clock, silent=silent)
        tx.borrowed = True
        tx.catalog.saw_version(version)
        self._check_release(tx)
        return tx

    def _note_change(self, caller: Caller, tx: Transaction) -> None:
        last_work = tx.before_commit
        caller.note_change(last_work and (lambda committing: last_work(self._transaction(committing, silent=True))))

    def create_if_embedded(self) -> None:
        """Only this and `upgrade` create the embedded store, so a program that lacks its database URL gets an error."""
        with self._translated():
            self.database.create_if_embedded()

    @contextmanager
    def exclusively(self, key: int) -> Iterator[bool]:
        """Yields whether this process is the only one in such a block with that key. It never waits."""
        # SQLite's writers take turns anyway, and a caller may hold the locks that the other process is waiting for.
        if self.sqlite or self.borrowed:
            yield True
            return
        with self._translated(), self._connection(writes=False) as connection:
            self.database.begin(connection, "lock")  # With the timeout that ends a frozen worker's transaction.
            yield bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_CATCH_UP_LOCKS, key))))
            with suppress(DBAPIError):
                connection.exec_driver_sql("ROLLBACK")

    def upgrade(self) -> str | None:
        """Migrate to this release's schema, unless the database has a later one. Returns the revision that it had."""
        from orchestrator.models.backfills import fill_some
        from orchestrator.models.upgrade import migrate  # It loads Alembic.

        def run_migrations(connection: Connection) -> str | None:
            self.database.begin(connection, "upgrade")
            found = migrate(self.database, connection)
            connection.exec_driver_sql("COMMIT")
            return found

        self.create_if_embedded()
        found = self._with_upgrade_locks(run_migrations)
        if found is None or found <= schema.HEAD:  # A later release may have dropped an index on purpose.
            self._with_upgrade_locks(self.database.build_indexes)
            while self.write(fill_some):
                pass
        return found

    def _with_upgrade_locks(self, work: Callable[[Connection], T]) -> T:
        """Try until the work gets its locks. The pauses let the traffic that it has held up go on."""

        def attempt() -> T:
            with self._translated(), self._connection(writes=True) as connection:
                try:
                    return work(connection)
                except DBAPIError as error:
                    if self.database.classify(error) is Failure.CONTENTION:
                        raise Locked from None
                    raise

        in_turn = Retrying(retry=retry_if_exception_type(AnotherUpgrade), wait=wait_random(0.05, 0.2))
        patiently = Retrying(
            retry=retry_if_exception_type(Locked), wait=wait_random(0.5, 1.5), stop=stop_after_delay(UPGRADE_TIMEOUT)
        )
        try:
            return patiently(lambda: in_turn(attempt))
        except RetryError:
            raise Unavailable(
                f"The upgrade of the database at {self.place} gave up: for {UPGRADE_TIMEOUT:.0f} s, other transactions "
                "kept its tables locked. Look in pg_stat_activity for a long one, such as a backup, and run it again."
            ) from None

    def require_usable(self) -> None:
        """Raise `Unavailable` unless this release may use the store now."""
        self.peek(self._check_release)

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
                    if mode == "write" or (mode and tx.catalog.knows_version):
                        self._check_release(tx)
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
        if self.database.upgrades_itself and schema.is_behind(found):
            self.upgrade()
        else:
            schema.require_not_behind(found, self.place)
        with self._connection(writes=False) as connection:
            store_id, version = connection.execute(select(catalog.c.store_id, catalog.c.version)).one()
            schema.require_not_too_old(connection, self.place)
            self._cache, self._id, self._checked_version = CatalogCache(), store_id, version

    def _check_release(self, tx: Transaction) -> None:
        """No write of a release commits once it is shut out. This is nearly free: most have read the version anyway."""
        if tx.catalog.version != self._checked_version:
            try:
                schema.require_not_too_old(tx.connection, self.place)
            except schema.ReleaseTooOld:
                self._id = None
                raise
            self._checked_version = tx.catalog.version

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
                with suppress(SQLAlchemyError), self._connection(writes=False) as connection:
                    schema.require_not_too_old(connection, self.place)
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
