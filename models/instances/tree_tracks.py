"""One tree's tracks, in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, select

from orchestrator.engine.state.entities import Frame, Track
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import Write, inserting
from orchestrator.models.instances import rows
from orchestrator.models.tables import tracks
from orchestrator.models.transaction import Transaction

FEW_CHILDREN = 8

_PARENT = f"{tracks.name} t WHERE t.tree = lineage.tree AND t.id = lineage.parent"
_SELECT = f"SELECT {lookups.columns_of(tracks)} FROM"
_LINEAGE = f"WITH RECURSIVE lineage AS ({_SELECT} {{}} UNION {_SELECT} {{}}) SELECT * FROM lineage"
LINEAGES = lookups.Lookup(
    tracks,
    on_postgresql=_LINEAGE.format(
        lookups.probes(tracks, ("tree", "id"), postgresql=True),
        f"lineage, LATERAL ({_SELECT} {_PARENT} OFFSET 0) t",
    ),
    on_sqlite=_LINEAGE.format(
        lookups.probes(tracks, ("tree", "id"), postgresql=False), f"lineage CROSS JOIN {_PARENT}"
    ),
)
_CHILDREN = (
    select(tracks)
    .where(tracks.c.parent_tree == bindparam("tree"), tracks.c.parent == bindparam("parent"))
    .where(tracks.c.id > bindparam("after"))
    .order_by(tracks.c.id)
    .limit(bindparam("limit"))
)
_FAMILIES = lookups.by(tracks, "parent_tree", "parent")
_CHILD_IDS = lookups.by(tracks, "parent_tree", "parent", returning=("id",))
_INSERT = inserting(tracks)
_UPDATE = Write("update", tracks, ("tree", "id"), ("parent", "state"))
_DELETE = Write("delete", tracks, ("tree", "id"))


class TreeTracks:
    def __init__(self, tx: Transaction, tree: int, unpack: rows.Unpack) -> None:
        self._tx = tx
        self._tree = tree
        self._unpack = unpack
        self.loaded: dict[int, Track] = {}
        self.gone: set[int] = set()
        self._stored: dict[int, tuple[str, int | None]] = {}
        self.stored_variables: dict[int, Frame] = {}  # Of each process track, as it was loaded.
        self._children: dict[int | None, dict[int, Track]] = defaultdict(dict)
        self._paged_to: dict[int, int] = {}

    def load_lineages(self, track_ids: Iterable[int]) -> None:
        """Load these tracks and all those around them."""
        if missing := {each for each in track_ids if each not in self.loaded and each not in self.gone}:
            self.adopt(LINEAGES(self._tx.connection, [(self._tree, each) for each in missing]))
            self.gone |= missing - self.loaded.keys()

    def children(self, track: Track, limit: int) -> list[Track]:
        wanted = min(limit, track.children)
        if len(self._known_children(track)) < wanted and track.children <= FEW_CHILDREN:
            # Its siblings are likely to be asked about next, so their small families come along.
            parents = [(self._tree, each.id) for each in self.loaded.values() if self._is_small_and_incomplete(each)]
            self.adopt(_FAMILIES(self._tx.connection, parents))
        while len(known := self._known_children(track)) < wanted:
            after = self._paged_to.get(track.id, 0)
            page = self._tx.all(_CHILDREN, tree=self._tree, parent=track.id, after=after, limit=limit)
            self.adopt(page)
            self._paged_to[track.id] = page[-1].id
        return sorted(known, key=lambda each: each.id)[:limit]

    def child_ids(self, parents: Sequence[Track]) -> list[int]:
        """The stored ones. It asks the database only about parents whose children are not all loaded."""
        known = {each.id: [child.id for child in self._known_children(each)] for each in parents}
        unknown = [(self._tree, each.id) for each in parents if len(known[each.id]) < each.children]
        found = {row.id for row in _CHILD_IDS(self._tx.connection, unknown)} if unknown else set()
        return sorted(found.union(*known.values()))

    def add(self, track: Track) -> None:
        self.loaded[track.id] = self._children[track.parent][track.id] = track

    def remove(self, track: Track) -> None:
        del self.loaded[track.id], self._children[track.parent][track.id]
        self.gone.add(track.id)

    def adopt(self, found: Iterable[Row[Any]]) -> None:
        for row in found:
            if row.id not in self._stored:
                self._stored[row.id] = row.state, row.parent
                self.add(track := rows.track_from(row, self._unpack))
                if track.id == track.instance:
                    self.stored_variables[track.id] = dict(track.local)

    def flush(self, pack: rows.Pack) -> None:
        for track in self.loaded.values():
            state = rows.track_state(track, pack)
            if (state, track.parent) != self._stored.get(track.id):
                row = {
                    "tree": self._tree,
                    "id": track.id,
                    "parent_tree": self._tree,
                    "parent": track.parent,
                    "state": state,
                }
                self._tx.changes.add(_UPDATE if track.id in self._stored else _INSERT, row)
        for track_id in self._stored.keys() - self.loaded.keys():
            self._tx.changes.add(_DELETE, {"tree": self._tree, "id": track_id})

    def _known_children(self, track: Track) -> list[Track]:
        return [each for each in self._children[track.id].values() if each.parent == track.id]

    def _is_small_and_incomplete(self, track: Track) -> bool:
        return 0 < track.children <= FEW_CHILDREN and len(self._known_children(track)) < track.children
