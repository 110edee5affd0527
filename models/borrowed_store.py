"""The store as seen from a caller's own connection. What would be a transaction of ours is a savepoint in theirs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from orchestrator.errors import Unavailable
from orchestrator.models import schema
from orchestrator.models.db.callers import Caller
from orchestrator.models.scheduling.clock import Clock
from orchestrator.models.store import ATTEMPTS, Store
from orchestrator.models.transaction import Conflict, Transaction

T = TypeVar("T")

_retry_conflicts = Retrying(retry=retry_if_exception_type(Conflict), stop=stop_after_attempt(ATTEMPTS))


class CallersError(Unavailable):
    """A statement failed on the caller's connection, as in a deadlock. They get `error` itself, so that they can retry.

    Until then it travels as an outage, which the engine never counts as a crash of the trigger that it was serving.
    """

    def __init__(self, error: Exception) -> None:
        super().__init__(f"A statement in the caller's transaction failed with {type(error).__name__}.")
        self.error = error


@contextmanager
def callers_errors() -> Iterator[None]:
    try:
        yield
    except CallersError as failure:
        raise failure.error from failure.error.__cause__


class BorrowedStore(Store):
    """It opens no connection of its own. It waits for locks as long as the caller's connection does."""

    borrowed = True

    def __init__(
        self,
        owner: Store,
        caller: Callable[[], Caller],
        clock: Clock | None = None,
        *,
        silent: Callable[[], bool] = lambda: True,
    ) -> None:
        vars(self).update(vars(owner))
        self._caller = caller
        self._clock = clock or owner._clock
        self._silent = silent

    @classmethod
    def inside(cls, owner: Store, connection: object) -> Store:
        """For the transaction that is open on a connection. Raises `InvalidInput` unless that leads to this store."""
        caller = owner.admit(connection)
        return owner if owner.borrowed else cls(owner, lambda: caller)

    def read(self, work: Callable[[Transaction], T]) -> T:
        with callers_errors():
            return self._run(work, None)

    peek = read

    def assume(self, work: Callable[[Transaction], T]) -> T:
        return self.write(work)

    def upgrade(self) -> str | None:
        """Only an empty database can be given its tables from here."""
        connection = self._caller().connection
        if (found := schema.revision(connection)) is None:
            schema.create(connection)
        else:
            schema.require_not_behind(found, self.place)
        return found

    def create_if_embedded(self) -> None:
        """The caller's database exists."""

    def close(self) -> None:
        """The connection is the caller's to close."""

    def _check_schema(self) -> None:
        if self._id is None:
            self._id = schema.store_id(self._caller().connection)

    def _run(self, work: Callable[[Transaction], T], mode: str | None) -> T:
        caller = self._caller()

        def attempt() -> T:
            with self._all_or_nothing(caller) if mode == "write" else nullcontext(False) as joined:
                tx = self._callers_transaction(caller, silent=self._silent())
                result = work(tx)
                tx.changes.apply(caller.connection)
            if joined:
                self._note_change(caller, tx)
            return result

        with self._translated():
            try:
                with suppress(Conflict):
                    return attempt()
                return _retry_conflicts(attempt)
            except caller.errors as error:
                if hasattr(error, "hide_parameters"):
                    error.hide_parameters = True  # They hold payloads.
                raise CallersError(error) from None

    @contextmanager
    def _all_or_nothing(self, caller: Caller) -> Iterator[bool]:
        """Yields whether the commit is the caller's. Between Django's transactions it is ours."""
        run, joined = caller.connection.exec_driver_sql, not caller.is_autocommit()
        self.database.prepare_callers_write(caller.connection)
        run("SAVEPOINT orchestrator" if joined else "BEGIN")
        try:
            with self.database.planned_for_callers_write(caller.connection):
                yield joined
        except BaseException:
            with suppress(Exception):  # The connection may be lost, and the first error says so.
                run("ROLLBACK TO orchestrator" if joined else "ROLLBACK")
                if joined:
                    run("RELEASE orchestrator")
            raise
        run("RELEASE orchestrator" if joined else "COMMIT")
