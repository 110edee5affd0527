"""The settings that keep PostgreSQL's planner on the indexes.

Every query of the engine has an index that also gives its order. The planner would often choose a scan instead, since
it cannot know that one tree or one key has 100,000 waiters. Each setting is local to its transaction, as PgBouncer's
transaction pooling requires.
"""

from time import monotonic

from sqlalchemy import Connection

PLAN_LIFETIME = 2.0  # Seconds.

FOR_READS = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
FOR_WRITES = f"{FOR_READS}; SET LOCAL plan_cache_mode = force_generic_plan"


def discard_old_plans(connection: Connection) -> str:
    """SQL to append to BEGIN, which is empty while the connection's plans are recent.

    A table can grow from nothing to 100,000 rows long before autovacuum has its statements planned again.
    """
    if monotonic() < connection.info.get("plans_good_until", 0):
        return ""
    connection.info["plans_good_until"] = monotonic() + PLAN_LIFETIME
    return "; DISCARD PLANS"
