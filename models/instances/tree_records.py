"""One tree's records, in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import merge, nlargest
from itertools import islice
from operator import attrgetter
from typing import Any

from sqlalchemy import Row, bindparam, select

from orchestrator.engine.state.entities import Record, Shelf
from orchestrator.models.db.changes import Changes, Values, Write, inserting
from orchestrator.models.instances import rows
from orchestrator.models.tables import records
from orchestrator.models.transaction import Transaction

_r = records.c
_SHELF = select(records).where(
    _r.tree == bindparam("tree"), _r.owner == bindparam("owner"), _r.shelf == bindparam("shelf")
)
_ONE = _SHELF.where(_r.position == bindparam("position"))
_DOWNWARD = _SHELF.where(_r.position < bindparam("before")).order_by(_r.position.desc()).limit(bindparam("limit"))
_UPWARD = _SHELF.where(_r.position > bindparam("after")).order_by(_r.position).limit(bindparam("limit"))
_INSERT = inserting(records)
_REPLACE = Write("update", records, ("tree", "owner", "shelf", "position"), ("state",))
_DELETE = Write("delete", records, ("tree", "owner", "shelf", "position"))
_DELETE_RANGE = records.delete().where(
    _r.tree == bindparam("in_tree"),
    _r.owner == bindparam("of_owner"),
    _r.shelf == bindparam("on_shelf"),
    _r.position.between(bindparam("first"), bindparam("last")),
)
_STREAMED = 2000
_WRITTEN_AT_ONCE = 100
_position = attrgetter("position")

Place = tuple[int, Shelf]


class TreeRecords:
    """A record never changes: it is added, read and removed."""

    def __init__(self, tx: Transaction, tree: int, unpack: rows.Unpack, first_new: int) -> None:
        self._tx = tx
        self._tree = tree
        self._unpack = unpack
        self._first_new = first_new
        self._added: dict[Place, dict[int, Record]] = defaultdict(dict)
        self._stored: dict[Place, dict[int, Record | None]] = defaultdict(dict)  # None once it is removed.
        self._written: set[int] = set()  # The owners of records that were written before the flush.

    def get(self, owner: int, shelf: Shelf, position: int) -> Record | None:
        if position in self._added[owner, shelf]:
            return self._added[owner, shelf][position]
        if position not in self._stored[owner, shelf]:
            row = self._tx.first(_ONE, tree=self._tree, owner=owner, shelf=shelf.value, position=position)
            return self._adopt(row) if row else None
        return self._stored[owner, shelf][position]

    def newest(self, owner: int, shelf: Shelf, limit: int, before: int) -> list[Record]:
        added = nlargest(
            limit, (each for each in self._added[owner, shelf].values() if each.position < before), _position
        )
        stored = self._downward(owner, shelf, limit, before) if self._has_stored(owner) else ()
        return list(islice(merge(added, stored, key=_position, reverse=True), limit))

    def take(self, owner: int, shelf: Shelf) -> Iterator[Record]:
        added = sorted(self._added.pop((owner, shelf), {}).values(), key=_position)
        return merge(added, self._take_stored(owner, shelf) if self._has_stored(owner) else (), key=_position)

    def add(self, record: Record) -> None:
        self._added[record.owner, record.shelf][record.position] = record

    def add_many(self, records: Iterable[Record], pack: rows.Pack) -> None:
        """Each full batch is written at once and forgotten, so that the memory needed does not grow."""
        remaining = iter(records)
        while batch := list(islice(remaining, _WRITTEN_AT_ONCE)):
            changes = Changes()
            for record in batch:
                if len(batch) < _WRITTEN_AT_ONCE or record.position in self._stored[record.owner, record.shelf]:
                    self.add(record)
                else:
                    self._written.add(record.owner)
                    changes.add(_INSERT, self._row(record, pack))
            changes.apply(self._tx.connection)

    def remove(self, record: Record) -> None:
        if not self._added[record.owner, record.shelf].pop(record.position, None):
            self._stored[record.owner, record.shelf][record.position] = None

    def flush(self, pack: rows.Pack) -> None:
        for (owner, shelf), stored in self._stored.items():
            for position, record in stored.items():
                if record:
                    pack(record.frame)  # It still uses its blobs.
                elif position not in self._added[owner, shelf]:
                    row = {"tree": self._tree, "owner": owner, "shelf": shelf.value, "position": position}
                    self._tx.changes.add(_DELETE, row)
        for (owner, shelf), added in self._added.items():
            for position, record in added.items():
                write = _REPLACE if position in self._stored[owner, shelf] else _INSERT
                self._tx.changes.add(write, self._row(record, pack))

    def _row(self, record: Record, pack: rows.Pack) -> Values:
        place = {"tree": self._tree, "owner": record.owner, "shelf": record.shelf.value, "position": record.position}
        return place | {"state": rows.record_state(record, pack)}

    def _has_stored(self, owner: int) -> bool:
        return owner < self._first_new or owner in self._written

    def _adopt(self, row: Row[Any]) -> Record | None:
        stored = self._stored[row.owner, Shelf(row.shelf)]
        if row.position not in stored:
            stored[row.position] = rows.record_from(row, self._unpack)
        return stored[row.position]

    def _downward(self, owner: int, shelf: Shelf, limit: int, before: int) -> Iterator[Record]:
        while True:
            page = self._tx.all(_DOWNWARD, tree=self._tree, owner=owner, shelf=shelf.value, before=before, limit=limit)
            yield from filter(None, [self._adopt(row) for row in page])
            if len(page) < limit:
                return
            before = page[-1].position

    def _take_stored(self, owner: int, shelf: Shelf) -> Iterator[Record]:
        # Deleted page by page and not remembered, since a shelf can have a million.
        known, after = self._stored.pop((owner, shelf), {}), -1
        while page := self._tx.all(
            _UPWARD, tree=self._tree, owner=owner, shelf=shelf.value, after=after, limit=_STREAMED
        ):
            span = {"first": after + 1, "last": page[-1].position}
            self._tx.change(_DELETE_RANGE, in_tree=self._tree, of_owner=owner, on_shelf=shelf.value, **span)
            for row in page:
                if record := known[row.position] if row.position in known else rows.record_from(row, self._unpack):
                    yield record
            if len(page) < _STREAMED:
                return
            after = page[-1].position
