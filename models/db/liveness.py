"""A PostgreSQL connection that notices when its server has frozen.

The kernel of a frozen server still answers keepalives, and no single timeout suits every statement. So when the server
has been silent for a while, a second connection probes it. A server that is only busy accepts or refuses the probe.
The probe runs a statement, because a pooler such as PgBouncer accepts connections without asking its server.
"""

from contextlib import closing

import psycopg

from orchestrator.compat.psycopg import MonitoredConnection, NoAnswer

SILENCE = 3.0  # Seconds without an answer before the server is probed.
PROBE_TIMEOUT = 3  # Seconds for the probe to connect, and again for its statement.


class _Probe(MonitoredConnection):
    def silence_limit(self) -> float:
        return PROBE_TIMEOUT

    def is_frozen(self) -> bool:
        return True


class CheckedConnection(MonitoredConnection):
    def silence_limit(self) -> float:
        return SILENCE

    def is_frozen(self) -> bool:
        dsn, password = self.info.dsn, self.info.password or None
        try:
            with closing(
                _Probe.connect(dsn, password=password, connect_timeout=PROBE_TIMEOUT, autocommit=True)
            ) as probe:
                probe.execute("SELECT 1")
        except psycopg.Error as error:
            return isinstance(error, psycopg.errors.ConnectionTimeout | NoAnswer)
        return False
