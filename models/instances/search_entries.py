"""What an instance can be found by: its conversation keys, and the variables that its process declares searchable.

The entries are written with the step that changes them, and stay until the tree is deleted.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from orchestrator.engine.events.keys import key_text
from orchestrator.engine.state.entities import Frame, Instance
from orchestrator.models.columns import short_hash
from orchestrator.models.db.changes import Values, Write, inserting
from orchestrator.models.tables import search_entries
from orchestrator.models.transaction import Transaction

Pair = tuple[str, str]  # A name and a value.

_e = search_entries.c
_STORED = select(_e.name_hash, _e.value_hash).where(_e.tree == bindparam("tree"), _e.instance == bindparam("instance"))
_INSERT = inserting(search_entries)
_DELETE = Write("delete", search_entries, ("tree", "instance", "name_hash", "value_hash"))


def text_of(value: object) -> str | None:
    """Values compare as keys do, so 17 and "17" are the same. None for one that cannot be searched for."""
    return str(value).lower() if isinstance(value, bool) else key_text(value)


def variable_of(path: str) -> str:
    return path.partition(".")[0]


def pairs_of(instance: Instance, variables: Frame, longest: int) -> set[Pair]:
    pairs = set(instance.conversation.items())
    for path in instance.deployed.process.searchable:
        name, *fields = path.split(".")
        found = _values_at(variables[name].get(), fields) if name in variables else ()
        pairs |= {(path, text) for text in map(text_of, found) if text and len(text) <= longest}
    return pairs


def _values_at(value: Any, fields: Sequence[str]) -> Iterator[Any]:
    """A list stands for each of its items."""
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, fields)
    elif not fields:
        yield value
    elif isinstance(value, dict):
        yield from _values_at(value.get(fields[0]), fields[1:])


def rows_of(tree: int, instance: int, pairs: Iterable[Pair]) -> list[Values]:
    place = {"tree": tree, "instance": instance}
    return [
        place | {"name_hash": short_hash(name), "value_hash": short_hash(value), "value": value}
        for name, value in pairs
    ]


def add(tx: Transaction, tree: int, instance: int, pairs: Iterable[Pair]) -> None:
    for row in rows_of(tree, instance, pairs):
        tx.changes.add(_INSERT, row)


def replace(tx: Transaction, tree: int, instance: int, pairs: Iterable[Pair]) -> None:
    stored = {tuple(row) for row in tx.all(_STORED, tree=tree, instance=instance)}
    wanted = {(row["name_hash"], row["value_hash"]): row for row in rows_of(tree, instance, pairs)}
    for hashes in wanted.keys() - stored:
        tx.changes.add(_INSERT, wanted[hashes])
    for name_hash, value_hash in stored - wanted.keys():
        tx.changes.add(_DELETE, {"tree": tree, "instance": instance, "name_hash": name_hash, "value_hash": value_hash})
