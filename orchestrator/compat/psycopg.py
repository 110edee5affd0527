"""What the product relies on inside psycopg."""

from collections.abc import Generator
from time import monotonic
from typing import Any

import psycopg

NO_ANSWER = "the server does not answer"


class NoAnswer(psycopg.OperationalError):
    """The connection was closed because its server had frozen."""


class MonitoredConnection(psycopg.Connection[Any]):
    """A connection that can stop waiting for its server. psycopg has no timeout for that.

    psycopg runs each exchange with the server as a generator, which `wait` resumes several times a second: with the
    socket's state, or with 0 if nothing has arrived. Wrapping the generator shows how long the server has been silent.
    """

    def silence_limit(self) -> float:
        """The seconds without an answer after which `is_frozen` is called."""
        raise NotImplementedError

    def is_frozen(self) -> bool:
        """True closes the connection and raises `NoAnswer`. False goes on waiting."""
        raise NotImplementedError

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._monitored(gen), *arguments, **options)

    def _monitored(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        answered_at = monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready or monotonic() > answered_at + self.silence_limit():
                    if not ready and self.is_frozen():
                        self.pgconn.finish()
                        raise NoAnswer(NO_ANSWER)
                    answered_at = monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value


class BriefCursor(psycopg.Cursor[Any]):
    """Describes a column by name and type only.

    SQLAlchemy reads `description` after every statement, and psycopg's full version costs a tenth of a delivery.
    """

    @property
    def description(self) -> Any:
        result = self.pgresult
        if result is None or not result.nfields:
            return None
        return [
            ((result.fname(i) or b"").decode(), result.ftype(i), None, None, None, None, None)
            for i in range(result.nfields)
        ]
