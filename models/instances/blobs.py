"""Frames as they are stored: a small value stands in its row as `[value]`, and a large one as the id of a blob.

A blob is loaded when somebody reads it, and counts its uses: every loaded row gives its blobs back, and every row that
is still there at the flush takes them again.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import bindparam, select

from orchestrator.engine.state.entities import Frame, InlineValue, Value
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import Write, inserting
from orchestrator.models.tables import blobs
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode, encode

LARGEST_INLINE = 512

_VALUE = select(blobs.c.value).where(blobs.c.tree == bindparam("tree"), blobs.c.id == bindparam("id"))
_USES = lookups.by(blobs, "tree", "id", returning=("id", "uses"))
_VALUES = lookups.by(blobs, "tree", "id", returning=("tree", "id", "value"))
_INSERT = inserting(blobs)
_COUNT = Write("update", blobs, ("tree", "id"), ("uses",))
_DELETE = Write("delete", blobs, ("tree", "id"))
_UNLOADED = object()


class _Blob(Value):
    __slots__ = ("_load", "id")

    def __init__(self, blob_id: int, load: Callable[[int], Any]) -> None:
        super().__init__(_UNLOADED)
        self.id = blob_id
        self._load = load

    def get(self) -> Any:
        if self._data is _UNLOADED:
            self._data = self._load(self.id)
        return self._data


class Blobs:
    """One tree's large values, in one transaction."""

    def __init__(self, tx: Transaction, tree: int) -> None:
        self._tx = tx
        self._tree = tree
        self._known: dict[int, _Blob] = {}
        self._placed: dict[Value, int] = {}  # The ids of new values that are large.
        self._fetched: dict[int, str] = {}
        self._new: dict[int, str] = {}
        self._uses: Counter[int] = Counter()

    def unpack(self, stored: dict[str, Any]) -> Frame:
        frame: Frame = {}
        for name, entry in stored.items():
            if isinstance(entry, list):
                frame[name] = InlineValue(entry[0])
                continue
            if entry not in self._known:
                self._known[entry] = _Blob(entry, self._load)
            frame[name] = self._known[entry]
            self._uses[entry] -= 1
        return frame

    def pack(self, frame: Frame, next_id: Callable[[], int]) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        for name, value in frame.items():
            if isinstance(value, InlineValue):
                stored[name] = [value.get()]
                continue
            stored[name] = entry = value.id if isinstance(value, _Blob) else self._place(value, next_id)
            if isinstance(entry, int):
                self._uses[entry] += 1
        return stored

    def flush(self) -> None:
        changes, tree = self._tx.changes, self._tree
        changed = [(tree, blob_id) for blob_id, change in self._uses.items() if change and blob_id not in self._new]
        for row in _USES(self._tx.connection, changed):
            uses = row.uses + self._uses[row.id]
            changes.add(_COUNT if uses else _DELETE, {"tree": tree, "id": row.id, "uses": uses})
        for blob_id, text in self._new.items():
            if self._uses[blob_id]:
                changes.add(_INSERT, {"tree": tree, "id": blob_id, "uses": self._uses[blob_id], "value": text})

    def _place(self, value: Value, next_id: Callable[[], int]) -> Any:
        if value not in self._placed:
            data = value.get()
            if len(text := encode(data)) <= LARGEST_INLINE:
                return [data]
            self._placed[value] = blob_id = next_id()
            self._new[blob_id] = text
        return self._placed[value]

    def _load(self, blob_id: int) -> Any:
        text = self._new.get(blob_id) or self._fetched.pop(blob_id, None)
        return decode(text or self._tx.scalar(_VALUE, tree=self._tree, id=blob_id))

    @staticmethod
    def fetch(tx: Transaction, of_trees: Iterable["Blobs"]) -> None:
        """Read in one statement all that their frames have named so far, for a list that will show them."""
        by_tree = {each._tree: each for each in of_trees}
        for row in _VALUES(
            tx.connection, [(tree, blob_id) for tree, each in by_tree.items() for blob_id in each._known]
        ):
            by_tree[row.tree]._fetched[row.id] = row.value
