"""Reading the rows of many composite keys in one statement.

With `tree = ANY(…) AND id = ANY(…)`, a planner that expects small trees searches by `tree` alone, and then reads all
100,000 rows of a large tree. These statements force one index probe per key.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import BindParameter, ColumnClause, Connection, Executable, Row, Table, column, select, text

from orchestrator.models.db.changes import as_json
from orchestrator.models.tables import by_id


def columns_of(table: Table, alias: str = "t") -> str:
    """In place of a star, which would also bring the columns that a later release adds."""
    return ", ".join(f'{alias}."{each.name}"' for each in table.c)


def probes(
    table: Table, columns: Sequence[str], *, postgresql: bool, only: str = "TRUE", each: str = "OFFSET 0"
) -> str:
    """A FROM clause that gives the rows of the keys in `:keys`, under the alias `t`.

    `only` is a further condition. On PostgreSQL, `each` is appended to the subquery of each key, as a LIMIT may be.
    """
    if postgresql:
        same = " AND ".join(f"t.{name} = CAST(k -> {index} AS BIGINT)" for index, name in enumerate(columns))
        rows = f"LATERAL (SELECT {columns_of(table)} FROM {table.name} t WHERE {same} AND {only} {each})"
        return f"jsonb_array_elements(CAST(:keys AS jsonb)) k, {rows} t"
    same = " AND ".join(f"t.{name} = json_extract(k.value, '$[{index}]')" for index, name in enumerate(columns))
    return f"json_each(:keys) k CROSS JOIN {table.name} t ON {same} AND {only}"


def typed(sql: str, columns: Sequence[ColumnClause[Any]], parameters: Sequence[BindParameter[Any]] = ()) -> Executable:
    """Plain SQL whose result has the types of these columns. SQL that returns a time needs it; see `Instant`."""
    result = text(f"({sql}) AS result").bindparams(*parameters)
    return select(*(column(each.name, each.type) for each in columns)).select_from(result)


class Lookup:
    """A statement in both dialects that returns rows of one table."""

    def __init__(
        self,
        table: Table,
        *,
        on_postgresql: str,
        on_sqlite: str,
        returning: Sequence[str] = (),
        typed_parameters: Sequence[BindParameter[Any]] = (),
    ) -> None:
        columns = [table.c[name] for name in returning] or list(table.c)
        self._statements = {
            "postgresql": typed(on_postgresql, columns, typed_parameters),
            "sqlite": typed(on_sqlite, columns, typed_parameters),
        }

    def __call__(self, connection: Connection, keys: Iterable[tuple[int, ...]], **more: Any) -> Sequence[Row[Any]]:
        if not (listed := list(keys)):
            return ()
        return connection.execute(self._statements[connection.dialect.name], {"keys": as_json(listed), **more}).all()


def by(table: Table, *columns: str, returning: Sequence[str] = ()) -> Lookup:
    sources = [probes(table, columns, postgresql=each, only=by_id(table)) for each in (True, False)]
    sql = [f"SELECT {columns_of(table)} FROM {each}" for each in sources]
    return Lookup(table, on_postgresql=sql[0], on_sqlite=sql[1], returning=returning)
