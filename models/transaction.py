"""One database transaction, with what it has to write before its commit and to wake after it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Row, func, select

from orchestrator.engine.moments import Moment, moment_at
from orchestrator.models import tables
from orchestrator.models.columns import Instant
from orchestrator.models.db.changes import Changes, Values
from orchestrator.models.deployments.catalog import Catalog, CatalogCache
from orchestrator.models.scheduling.clock import Clock, system_clock
from orchestrator.models.scheduling.wakeups import Wakeup
from orchestrator.settings import Settings

# Not now(), which stands still while a transaction waits for a lock.
DATABASE_TIME: ColumnElement[datetime] = func.clock_timestamp(type_=Instant)

_TIME = select(DATABASE_TIME)
_VERSION = select(tables.catalog.c.version)
_VERSION_AND_TIME = select(tables.catalog.c.version, DATABASE_TIME.label("now"))


class Conflict(Exception):
    """Another transaction got there first. This one is rolled back and run again."""


def require(claimed: bool) -> None:
    if not claimed:
        raise Conflict


class Transaction:
    """`clock` is None where the database's is used. `silent` means that nobody will publish its wakeups."""

    def __init__(
        self, connection: Connection, settings: Settings, cache: CatalogCache, clock: Clock | None, *, silent: bool
    ) -> None:
        self.connection = connection
        self.settings = settings
        self.clock = clock
        self.silent = silent
        self.assuming = False
        self.borrowed = False  # The user's own: we can neither commit it nor roll it back.
        self.settled: list[Any] = []  # The messages that have met their fate in it.
        self.batch_id: str | None = None  # The batch that it works for, which the history then names.
        self.changes = Changes()
        self.wakeups: list[Wakeup] = []
        self.catalog = Catalog(connection, cache, self._catalog_version)
        self.before_commit: Callable[[Transaction], None] | None = None  # Used where the commit is a user's.
        self.after_commit: list[Callable[[], None]] = []  # Used where it is ours.
        self._moment: Moment | None = None

    @property
    def postgresql(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    def all(self, statement: Executable, **parameters: Any) -> Sequence[Row[Any]]:
        return self.connection.execute(statement, parameters).all()

    def first(self, statement: Executable, **parameters: Any) -> Row[Any] | None:
        return self.connection.execute(statement, parameters).first()

    def scalar(self, statement: Executable, **parameters: Any) -> Any:
        return self.connection.execute(statement, parameters).scalar()

    def change(self, statement: Executable, **parameters: Any) -> int:
        """Write at once, and return the number of rows."""
        return self.connection.execute(statement, parameters).rowcount

    @property
    def moment(self) -> Moment:
        return self._moment or self.read_clock()

    @property
    def now(self) -> datetime:
        return self.moment.at

    def read_clock(self, database_time: datetime | None = None) -> Moment:
        """Take the time anew. A statement that has just returned it can save the round trip."""
        self._moment = self.clock() if self.clock else moment_at(database_time or self.scalar(_TIME))
        return self._moment

    def assume(self, catalog_version: int) -> None:
        """Go by this machine's clock and a remembered catalog, for a statement that then checks and corrects both."""
        self.assuming = True
        self.catalog.version = catalog_version
        self._moment = system_clock()

    def enqueue(self, wakeup: Wakeup) -> Values:
        """Have a task published after the commit, and return the columns that record it on its row."""
        if self.silent:  # Beat will see the row.
            return {"wake_at": self.now, "enqueued_at": None}
        self.wakeups.append(wakeup)
        return {"wake_at": None, "enqueued_at": self.now}

    def _catalog_version(self) -> int:
        if self.clock or self._moment:
            return int(self.scalar(_VERSION))
        [row] = self.all(_VERSION_AND_TIME)
        self.read_clock(row.now)
        return int(row.version)
