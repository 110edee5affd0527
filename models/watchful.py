"""A PostgreSQL connection that notices when its server has frozen.

The kernel of a frozen server still answers keepalives, and no timeout suits every statement. So after a silence, a
second connection is tried: a server that is only busy lets it in, or at least refuses it.
"""

from collections.abc import Generator
from time import monotonic
from typing import Any

import psycopg

SILENCE = 3.0  # Seconds.
SILENT_SERVER = "the server does not answer"


class WatchfulConnection(psycopg.Connection[Any]):
    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes an exchange several times a second, with 0 if the socket has nothing."""
        heard = monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready or monotonic() > heard + SILENCE:
                    if not ready and self._is_frozen():
                        self.pgconn.finish()
                        raise psycopg.OperationalError(SILENT_SERVER)
                    heard = monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value

    def _is_frozen(self) -> bool:
        try:
            psycopg.connect(self.info.dsn, password=self.info.password or None, connect_timeout=3).close()
        except psycopg.OperationalError as error:
            return isinstance(error, psycopg.errors.ConnectionTimeout)
        return False
