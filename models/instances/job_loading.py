"""Loading jobs with all that their steps are sure to need, in one statement."""

from collections.abc import Sequence

from sqlalchemy import BigInteger, column

from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import as_json
from orchestrator.models.instances.job_window import is_withheld
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.tables import by_id, tracks, waiters
from orchestrator.models.transaction import Transaction


def _sql(*, postgresql: bool) -> str:
    def track(source: str, track_id: str) -> str:
        found = f"{tracks.name} t WHERE t.tree = {source}.tree AND t.id = {source}.{track_id}"
        lateral = f", LATERAL (SELECT {lookups.columns_of(tracks)} FROM {found} OFFSET 0) t"
        rows = lateral if postgresql else f" CROSS JOIN {found}"
        return f"SELECT t.tree, t.id, t.parent, t.state FROM {source}{rows}"

    # A track comes in the columns of a waiter, with no `kind`.
    as_waiter = ", ".join(each.name if each.name in ("tree", "id", "state") else "NULL" for each in waiters.c)
    names = lookups.columns_of(waiters)
    by_key = lookups.probes(waiters, ("tree", "id"), postgresql=postgresql, only=by_id(waiters))
    return f"""
        WITH RECURSIVE jobs AS (
            SELECT {names} FROM {by_key}
            UNION ALL
            SELECT * FROM (
                SELECT {names} FROM {waiters.name} t WHERE kind = 'job' AND tree = :tree AND name_hash = :name_hash
                    AND lease IS NULL AND wake_at IS NULL AND enqueued_at IS NULL
                ORDER BY lease, wake_at, enqueued_at, id LIMIT :withheld
            ) withheld
        ), lineage AS ({track("jobs", "track")} UNION {track("lineage", "parent")})
        SELECT *, CAST(NULL AS BIGINT) AS parent FROM jobs UNION ALL SELECT {as_waiter}, parent FROM lineage
    """


_LOAD = {
    each: lookups.typed(_sql(postgresql=each), [*waiters.c, column("parent", BigInteger)]) for each in (True, False)
}


def load(
    tx: Transaction, jobs: Sequence[tuple[StoredTree, int]], job_type: str = "", withheld: int = 0
) -> list[tuple[StoredTree, Waiter]]:
    """Load jobs and the tracks around them. Likewise the first tree's oldest withheld ones, which are returned."""
    if not jobs:
        return []
    trees, keys = {tree.id: tree for tree, _ in jobs}, [(tree.id, job) for tree, job in jobs]
    search = {"tree": jobs[0][0].id, "name_hash": name_hash(Kind.JOB, job_type), "withheld": withheld}
    found = []
    for row in tx.all(_LOAD[tx.postgresql], keys=as_json(keys), **search):
        tree = trees[row.tree]
        if row.kind is None:
            tree.tracks.adopt([row])
            continue
        tree.waiters.adopt([row])
        if is_withheld(row) and (row.tree, row.id) not in keys:
            found.append((tree, tree.waiters.loaded[row.id]))
    return found
