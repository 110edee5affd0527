"""Loading a job with all that its step is sure to need, in one statement."""

from sqlalchemy import BigInteger, column

from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.db.lookups import typed
from orchestrator.models.instances.job_window import is_withheld
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.tables import by_id, tracks, waiters


def _sql(*, postgresql: bool) -> str:
    def track(source: str, track_id: str) -> str:
        found = f"{tracks.name} t WHERE t.tree = :tree AND t.id = {source}.{track_id}"
        rows = f", LATERAL (SELECT * FROM {found} OFFSET 0) t" if postgresql else f" CROSS JOIN {found}"
        return f"SELECT t.id, t.parent, t.state FROM {source}{rows}"

    # A track comes in the columns of a waiter, with no `kind`.
    as_waiter = ", ".join(each.name if each.name in ("id", "state") else "NULL" for each in waiters.c)
    names = ", ".join(f'"{each.name}"' for each in waiters.c)
    return f"""
        WITH RECURSIVE jobs AS (
            SELECT {names} FROM {waiters.name} WHERE tree = :tree AND id = :job AND {by_id(waiters)}
            UNION ALL
            SELECT * FROM (
                SELECT {names} FROM {waiters.name} WHERE kind = 'job' AND tree = :tree AND name_hash = :name_hash
                    AND lease IS NULL AND wake_at IS NULL AND enqueued_at IS NULL
                ORDER BY lease, wake_at, enqueued_at, id LIMIT 1
            ) withheld
        ), lineage AS ({track("jobs", "track")} UNION {track("lineage", "parent")})
        SELECT *, CAST(NULL AS BIGINT) AS parent FROM jobs UNION ALL SELECT {as_waiter}, parent FROM lineage
    """


_LOAD = {each: typed(_sql(postgresql=each), [*waiters.c, column("parent", BigInteger)]) for each in (True, False)}


def load(tree: StoredTree, job: int, sibling_type: str | None = None) -> Waiter | None:
    """Load a job and the tracks around it. Likewise the oldest withheld job of a type, which is returned."""
    wanted = 0 if sibling_type is None else name_hash(Kind.JOB, sibling_type)
    found = tree.tx.all(_LOAD[tree.tx.postgresql], tree=tree.id, job=job, name_hash=wanted)
    jobs = [row for row in found if row.kind is not None]
    tree.tracks.adopt(row for row in found if row.kind is None)
    tree.waiters.adopt(jobs)
    return next((tree.waiter(row.id) for row in jobs if row.id != job and is_withheld(row)), None)
