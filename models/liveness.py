"""A PostgreSQL connection that notices when its server has frozen.

The kernel of a frozen server still answers keepalives, and no timeout suits every statement. So after a silence, a
second connection is tried: a server that is only busy answers it, or at least refuses it. The probe runs a statement,
because a pooler such as PgBouncer accepts connections without asking its server.
"""

from collections.abc import Generator
from contextlib import closing
from time import monotonic
from typing import Any

import psycopg

SILENCE = 3.0  # Seconds without an answer before the server is probed.
PROBE_TIMEOUT = 3  # Seconds for the probe to connect, and again for its statement.
SILENT_SERVER = "the server does not answer"


class _SilentServer(psycopg.OperationalError):
    pass


class _Watched(psycopg.Connection[Any]):
    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes an exchange several times a second, with 0 if the socket has nothing."""
        heard = monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready or monotonic() > heard + self._longest_silence():
                    if not ready and self._is_frozen():
                        self.pgconn.finish()
                        raise _SilentServer(SILENT_SERVER)
                    heard = monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value

    def _longest_silence(self) -> float:
        raise NotImplementedError

    def _is_frozen(self) -> bool:
        raise NotImplementedError


class _Probe(_Watched):
    def _longest_silence(self) -> float:
        return PROBE_TIMEOUT

    def _is_frozen(self) -> bool:
        return True


class CheckedConnection(_Watched):
    def _longest_silence(self) -> float:
        return SILENCE

    def _is_frozen(self) -> bool:
        dsn, password = self.info.dsn, self.info.password or None
        try:
            with closing(
                _Probe.connect(dsn, password=password, connect_timeout=PROBE_TIMEOUT, autocommit=True)
            ) as probe:
                probe.execute("SELECT 1")
        except psycopg.Error as error:
            return isinstance(error, psycopg.errors.ConnectionTimeout | _SilentServer)
        return False
