"""Storing a start in one statement, which checks the catalog's version and reads the clock. PostgreSQL only."""

from typing import NoReturn

from sqlalchemy import text

from orchestrator.engine.state.entities import ROOT
from orchestrator.models.db.changes import Write, as_json
from orchestrator.models.instances import rows
from orchestrator.models.instances.blobs import Blobs
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.scheduling.wakeups import Advance
from orchestrator.models.tables import catalog, instances, tracks
from orchestrator.models.transaction import Conflict

_GIVEN = (
    "number",
    "id",
    "id_digest",
    "definition",
    "business_key",
    "business_hash",
    "call_depth",
    "state",
    "conversation",
    "last_id",
    "step",
    "step_begun",
    "trace_context",
)
_ROOT = Write("insert", instances, columns=_GIVEN)
_NAMES = ", ".join(f'"{name}"' for name in _GIVEN)
_STORE = text(f"""
    WITH fresh AS (
        SELECT nextval(pg_get_serial_sequence('{instances.name}', 'seq')) AS tree, clock_timestamp() AS now
        FROM {catalog.name} WHERE id = 1 AND version = CAST(:version AS bigint)
    ), root AS (
        INSERT INTO {instances.name} ({_NAMES}, seq, tree, started_at, step_at, step_tick, wake_at, enqueued_at)
        SELECT {_NAMES}, tree, tree, now, now, extract(epoch FROM now) * 1000000,
            CASE WHEN :silent THEN now END, CASE WHEN NOT :silent THEN now END
        FROM fresh, jsonb_to_recordset(CAST(:root AS jsonb)) AS r({_ROOT.typed(_GIVEN)})
        ON CONFLICT DO NOTHING RETURNING tree
    )
    INSERT INTO {tracks.name} (tree, id, parent_tree, state) SELECT tree, {ROOT}, tree, :track FROM root RETURNING tree
""")


def store(tree: StoredTree) -> None:
    """Store a tree that has its first step and no id yet.

    Raises `Conflict` if that takes a transaction: the id is taken, something was deployed, or a value needs a blob.
    """
    tx, blobs = tree.tx, Blobs(tree.tx, tree.id)
    assert tree.step is not None
    track = rows.track_state(tree.tracks.loaded[ROOT], lambda frame: blobs.pack(frame, _no_blob))
    root = rows.instance_row(None, tree.root) | {"last_id": ROOT, "step": rows.step_text(tree.step), "step_begun": 0}
    given = {"root": as_json(_ROOT.document([root])), "track": track}
    if (tree_id := tx.scalar(_STORE, version=tx.catalog.version, silent=tx.silent, **given)) is None:
        raise Conflict
    tx.enqueue(Advance(tree_id, first=True))


def _no_blob() -> NoReturn:
    raise Conflict
