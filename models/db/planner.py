"""The settings that keep PostgreSQL's planner on the indexes.

Every query of the engine has an index that also gives its order. The planner would often choose a scan instead, since
it cannot know that one tree or one key has 100,000 waiters. Each setting is local to its transaction, as PgBouncer's
transaction pooling requires.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from sqlalchemy import Connection, text

PLAN_LIFETIME = 2.0  # Seconds.

_TURNED_OFF = ("enable_seqscan", "enable_bitmapscan", "jit")
_GET = text("SELECT " + ", ".join(f"current_setting('{name}') AS {name}" for name in _TURNED_OFF))
_SET = text("SELECT " + ", ".join(f"set_config('{name}', :{name}, true)" for name in _TURNED_OFF))

FOR_READS = "; ".join(f"SET LOCAL {name} = off" for name in _TURNED_OFF)
FOR_WRITES = f"{FOR_READS}; SET LOCAL plan_cache_mode = force_generic_plan"


@contextmanager
def for_a_while(connection: Connection) -> Iterator[None]:
    """In a caller's transaction, whose own queries must keep their plans. After an error, a rollback restores them."""
    theirs = connection.execute(_GET).one()._asdict()
    connection.execute(_SET, dict.fromkeys(_TURNED_OFF, "off")).close()
    yield
    connection.execute(_SET, theirs).close()


def discard_old_plans(connection: Connection) -> str:
    """SQL to append to BEGIN, which is empty while the connection's plans are recent.

    A table can grow from nothing to 100,000 rows long before autovacuum has its statements planned again.
    """
    if monotonic() < connection.info.get("plans_good_until", 0):
        return ""
    connection.info["plans_good_until"] = monotonic() + PLAN_LIFETIME
    return "; DISCARD PLANS"
