"""The writes that a transaction has collected.

On SQLite, each kind of write is one statement, however many rows it has. On PostgreSQL, all writes are combined into
one statement, because a round trip costs more than the rows do.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    LargeBinary,
    Table,
    bindparam,
    delete,
    insert,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import psycopg

from orchestrator.models.columns import AnyText, Instant, escaped
from orchestrator.models.tables import by_id

Values = dict[str, Any]

_POSTGRESQL = psycopg.dialect()  # type: ignore[no-untyped-call]
_encode = msgspec.json.Encoder(enc_hook=str.__str__).encode  # The hook is for subclasses.


def _in_utc(value: datetime) -> datetime:
    return value.astimezone(UTC)  # JSON's form of a time has no room for the seconds that some offsets have.


_FOR_JSON: dict[type, Callable[[Any], Any]] = {
    AnyText: escaped,
    Instant: _in_utc,
    LargeBinary: lambda value: f"\\x{value.hex()}",
}


def as_json(value: object) -> str:
    return _encode(value).decode()


@dataclass(frozen=True, eq=False)
class Write:
    """One kind of write. Its rows have `keys` and `columns`; a column that a row lacks is null."""

    action: Literal["insert", "update", "delete"]
    table: Table
    keys: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @cached_property
    def statement(self) -> Executable:
        table = self.table
        given = {name: bindparam(f"_{name}", type_=table.c[name].type) for name in self.keys + self.columns}
        values: dict[str, ColumnElement[Any]] = {name: given[name] for name in self.columns}
        if self.action == "insert":
            return insert(table).inline().values(values)
        matches = [table.c[name] == given[name] for name in self.keys] + [text(by_id(self.table))]
        return (
            delete(table).where(*matches) if self.action == "delete" else update(table).where(*matches).values(values)
        )

    def as_postgresql(self, rows: str) -> str:
        """The write as one PostgreSQL statement. `rows` is a SQL expression that gives its rows as JSON.

        It has no join, so the planner cannot turn it into a scan, whatever it estimates.
        """
        name, columns = self.table.name, ", ".join(f'"{column}"' for column in self.columns)
        if self.action == "insert":
            listed = f"jsonb_to_recordset({rows}) AS r({self.typed(self.columns)})"
            return f"INSERT INTO {name} ({columns}) SELECT * FROM {listed}"
        listed = f"jsonb_to_recordset({rows} -> 'keys') AS r({self.typed(self.keys)})"
        if len(self.keys) == 1:
            chosen = f"{self.keys[0]} = ANY(ARRAY(SELECT * FROM {listed}))"
        else:
            # Rows of a table without `seq` change only under their tree's lock, so their ctid is stable.
            place = "seq" if "seq" in self.table.c else "ctid"
            same = " AND ".join(f't."{key}" = r."{key}"' for key in self.keys) + f" AND {by_id(self.table)}"
            chosen = f"{place} = ANY(ARRAY(SELECT (SELECT t.{place} FROM {name} t WHERE {same}) FROM {listed}))"
        if self.action == "delete":
            return f"DELETE FROM {name} WHERE {chosen}"
        identity = ", ".join(f'{name}."{key}"' for key in self.keys)
        values = f"jsonb_to_record({rows} -> 'values' -> concat_ws('-', {identity})) AS r({self.typed(self.columns)})"
        return f"UPDATE {name} SET ({columns}) = (SELECT * FROM {values}) WHERE {chosen}"

    def typed(self, names: Iterable[str]) -> str:
        return ", ".join(f'"{name}" {self.table.c[name].type.compile(_POSTGRESQL)}' for name in names)

    def document(self, rows: list[Values]) -> Any:
        """The JSON that `as_postgresql` reads."""
        for name, convert in self._conversions:
            for row in rows:
                if (value := row.get(name)) is not None:
                    row[name] = convert(value)
        if self.action == "insert":
            return rows
        keys = [{key: row[key] for key in self.keys} for row in rows]
        if self.action == "delete":
            return {"keys": keys}
        values = [{name: row.get(name) for name in self.columns} for row in rows]
        return {"keys": keys, "values": {"-".join(map(str, key.values())): values[i] for i, key in enumerate(keys)}}

    @cached_property
    def _conversions(self) -> list[tuple[str, Callable[[Any], Any]]]:
        types = {name: type(self.table.c[name].type) for name in self.keys + self.columns}
        return [(name, _FOR_JSON[kind]) for name, kind in types.items() if kind in _FOR_JSON]


def inserting(table: Table) -> Write:
    return Write("insert", table, columns=tuple(column.name for column in table.c if column.name != "seq"))


@lru_cache(maxsize=500)
def _all_in_one(writes: tuple[Write, ...]) -> Executable:
    parts = [f"w{index} AS ({write.as_postgresql(f'CAST(:w{index} AS jsonb)')})" for index, write in enumerate(writes)]
    return text(f"WITH {', '.join(parts)} SELECT")


class Changes:
    """No two writes of a transaction may touch the same row, since they have no order."""

    def __init__(self) -> None:
        self._rows: dict[Write, list[Values]] = defaultdict(list)

    def add(self, write: Write, row: Values) -> None:
        self._rows[write].append(row)

    def apply(self, connection: Connection) -> None:
        if self._rows and connection.dialect.name == "postgresql":
            writes = tuple(sorted(self._rows, key=id))
            documents = {f"w{index}": as_json(write.document(self._rows[write])) for index, write in enumerate(writes)}
            connection.execute(_all_in_one(writes), documents).close()
        else:
            for write, rows in self._rows.items():
                names = write.keys + write.columns
                connection.execute(write.statement, [{f"_{name}": row.get(name) for name in names} for row in rows])
        self._rows.clear()
