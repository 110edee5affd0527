"""What the store needs from a database. postgres.py and sqlite.py each implement it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from typing import Literal

from sqlalchemy import Connection, Engine, Index
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from orchestrator.errors import OrchestratorError, Unavailable
from orchestrator.models.scheduling.clock import Clock
from orchestrator.models.tables import metadata

Mode = Literal["read", "write", "lock", "upgrade"]

# The store executes BEGIN and COMMIT itself. Parameters hold payloads, so errors must not show them.
ENGINE_OPTIONS = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True}
BAD_OPTION = "its URL (ORCHESTRATOR_DATABASE_URL) has a host, an option or a character that the driver does not take"


class Locked(Unavailable):
    """Another transaction is holding a lock that this one needs."""


class AnotherUpgrade(Locked):
    """Upgrades take turns."""


class Failure(Enum):
    """What a driver's error means for the store."""

    CONTENTION = auto()  # A serialisation failure or a deadlock. The transaction can run again.
    DISCONNECTED = auto()  # The server closed the connection. A new connection may work.
    UNUSABLE = auto()  # The server has frozen, has ended the session, or denies access.
    SCHEMA_CHANGED = auto()  # A table or a column is missing.
    OTHER = auto()


class Database(ABC):
    name: str
    place: str  # How messages refer to it. It contains no secret.
    engine: Engine
    clock: Clock | None  # None if the time is read from the server.
    upgrades_itself: bool  # Whether an old schema is migrated on first use, without `orchestrator db upgrade`.

    @abstractmethod
    def connect(self, *, writes: bool) -> AbstractContextManager[Connection]:
        """A connection from the pool, for the length of a block."""

    @abstractmethod
    def begin(self, connection: Connection, mode: Mode) -> None:
        """Start a transaction. A "read" sees one snapshot, and a "lock" only holds an advisory lock."""

    def hold_writers(self, connection: Connection) -> None:  # noqa: B027
        """In an "upgrade": let running writers finish, and keep new ones waiting. It gives up rather than wait long."""

    @abstractmethod
    def valid_indexes(self, connection: Connection, names: list[str]) -> set[str]:
        """Those of the indexes that exist and are complete."""

    def missing_indexes(self, connection: Connection) -> list[Index]:
        declared = {str(index.name): index for table in metadata.tables.values() for index in table.indexes}
        return [declared[name] for name in sorted(declared.keys() - self.valid_indexes(connection, list(declared)))]

    @abstractmethod
    def build_indexes(self, connection: Connection) -> None:
        """Build the missing ones. The connection is in no transaction."""

    @abstractmethod
    def require_same_store(self, connection: Connection, store_id: str | None) -> None:
        """Raise `InvalidInput` unless a user's connection leads to this store. Their transaction stays usable."""

    def prepare_callers_write(self, connection: Connection) -> None:  # noqa: B027
        """Before we write in a user's transaction."""

    def planned_for_callers_write(self, connection: Connection) -> AbstractContextManager[None]:
        """Inside a savepoint on a user's connection: the planner's settings of our own transactions, for a block."""
        return nullcontext()

    def create_if_embedded(self) -> None:  # noqa: B027
        """Create the file of the embedded store, if this database is that."""

    def require_no_hidden_tables(self, connection: Connection) -> None:  # noqa: B027
        """Raise `Unavailable` if the tables exist where the connection does not see them."""

    def after_fork(self) -> None:
        self.engine.dispose(close=False)  # The parent goes on using its connections, so they must stay open.

    def classify(self, error: DBAPIError) -> Failure:
        return Failure.DISCONNECTED if error.connection_invalidated else Failure.OTHER

    def explain(self, error: DBAPIError) -> OrchestratorError | None:
        """The error to raise in place of the driver's. None if the driver's points to a bug, and should be seen."""
        return self.unusable(error) if isinstance(error, OperationalError | InterfaceError) else None

    def unusable(self, error: DBAPIError) -> Unavailable:
        return Unavailable(f"The database at {self.place} cannot be used: {cause_of(error)}.")


def cause_of(error: DBAPIError) -> str:
    """The first line of the driver's message. Later lines may quote a row."""
    return str(error.orig).strip().partition("\n")[0].rpartition("failed: ")[2]
