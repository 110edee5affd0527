"""Reading the rows of many composite keys in one statement.

`tree = ANY(…) AND id = ANY(…)` would let the planner use the first column alone whenever it believes trees to be
small, and so read all 100,000 rows of one that is not. These statements leave it no choice but one probe per key.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, text

from orchestrator.models.changes import as_json
from orchestrator.models.tables import by_id


def probes(
    table: Table, columns: Sequence[str], *, postgresql: bool, only: str = "TRUE", each: str = "OFFSET 0"
) -> str:
    """A FROM clause with the rows, as `t`, of the keys in `:keys`. On PostgreSQL, `each` ends the query of one key."""
    if postgresql:
        same = " AND ".join(f"t.{name} = CAST(k -> {index} AS BIGINT)" for index, name in enumerate(columns))
        rows = f"LATERAL (SELECT * FROM {table.name} t WHERE {same} AND {only} {each})"
        return f"jsonb_array_elements(CAST(:keys AS jsonb)) k, {rows} t"
    same = " AND ".join(f"t.{name} = json_extract(k.value, '$[{index}]')" for index, name in enumerate(columns))
    return f"json_each(:keys) k CROSS JOIN {table.name} t ON {same} AND {only}"


class Lookup:
    """A statement in both dialects that returns rows of one table."""

    def __init__(self, table: Table, *, on_postgresql: str, on_sqlite: str) -> None:
        types = {column.name: column.type for column in table.c}
        self._statements = {
            "postgresql": text(on_postgresql).columns(**types),
            "sqlite": text(on_sqlite).columns(**types),
        }

    def __call__(self, connection: Connection, keys: Iterable[tuple[int, ...]], **more: Any) -> Sequence[Row[Any]]:
        if not (listed := list(keys)):
            return ()
        return connection.execute(self._statements[connection.dialect.name], {"keys": as_json(listed), **more}).all()


def by(table: Table, *columns: str, returning: str = "t.*") -> Lookup:
    return Lookup(
        table,
        on_postgresql=f"SELECT {returning} FROM {probes(table, columns, postgresql=True, only=by_id(table))}",
        on_sqlite=f"SELECT {returning} FROM {probes(table, columns, postgresql=False, only=by_id(table))}",
    )
