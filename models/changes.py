"""The writes that a transaction has collected, grouped so that each kind is one statement however many rows it has."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam, delete, insert, update

Values = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Write:
    """One kind of write. Its rows have `keys` and `columns`. An "add" adds to the columns instead of setting them."""

    action: Literal["insert", "update", "add", "delete"]
    table: Table
    keys: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @cached_property
    def statement(self) -> Executable:
        table = self.table
        given = {name: bindparam(f"_{name}", type_=table.c[name].type) for name in self.keys + self.columns}
        values: dict[str, ColumnElement[Any]] = {
            name: table.c[name] + given[name] if self.action == "add" else given[name] for name in self.columns
        }
        if self.action == "insert":
            return insert(table).inline().values(values)
        matches = [table.c[name] == given[name] for name in self.keys]
        return (
            delete(table).where(*matches) if self.action == "delete" else update(table).where(*matches).values(values)
        )


def inserting(table: Table) -> Write:
    return Write("insert", table, columns=tuple(column.name for column in table.c if column.name != "seq"))


class Changes:
    """No two writes of a transaction touch the same row, so their order does not matter."""

    def __init__(self) -> None:
        self._rows: dict[Write, list[Values]] = defaultdict(list)

    def add(self, write: Write, row: Values) -> None:
        self._rows[write].append(row)

    def apply(self, connection: Connection) -> None:
        for write, rows in self._rows.items():
            names = write.keys + write.columns
            connection.execute(write.statement, [{f"_{name}": row.get(name) for name in names} for row in rows])
        self._rows.clear()
