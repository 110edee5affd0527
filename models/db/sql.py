"""Pieces of SQL that PostgreSQL and SQLite write differently."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Dialect, Insert, Select, Table, Text, TypeDecorator, bindparam
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class BinaryTime(FunctionElement[datetime]):
    """Selects a time in its binary form on PostgreSQL, and unchanged on SQLite. `columns.Instant` says why."""

    inherit_cache = True


@compiles(BinaryTime)
def _time_as_it_is(element: BinaryTime, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(BinaryTime, "postgresql")
def _time_as_microseconds(element: BinaryTime, compiler: SQLCompiler, **options: Any) -> str:
    return f"timestamptz_send({compiler.process(element.clauses, **options)})"


class _Numbers(TypeDecorator[Iterable[int]]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Iterable[int] | None, dialect: Dialect) -> str:
        numbers = ",".join(map(str, value or ()))
        return f"[{numbers}]" if dialect.name == "sqlite" else f"{{{numbers}}}"


class _Among(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


@compiles(_Among)
def _among_array(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, numbers = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY(CAST({numbers} AS BIGINT[]))"


@compiles(_Among, "sqlite")
def _among_json(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, numbers = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({numbers}))"


def among(column: ColumnElement[Any], parameter: str, numbers: Iterable[int] | None = None) -> ColumnElement[bool]:
    """`column IN (…)` with one parameter for any number of integers, so that the statement is prepared once.

    Use it only for the first column of an index. For a composite key, use `lookups`.
    """
    given = bindparam(parameter, numbers, type_=_Numbers(), required=numbers is None, unique=numbers is not None)
    return _Among(column, given).as_comparison(1, 2)


class _AmongSelected(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


@compiles(_AmongSelected)
def _among_selected(element: _AmongSelected, compiler: SQLCompiler, **options: Any) -> str:
    column, query = (compiler.process(clause, **options) for clause in element.clauses)
    return among_rows(column, query[1:-1], postgresql=compiler.dialect.name == "postgresql")


def among_selected(column: ColumnElement[Any], query: Select[Any]) -> ColumnElement[bool]:
    """`column IN (query)`, where the query always runs first."""
    return _AmongSelected(column, query.scalar_subquery()).as_comparison(1, 2)


def among_rows(column: str, query: str, *, postgresql: bool) -> str:
    """`column IN (query)` as plain SQL. On PostgreSQL, an array keeps the planner from making it a join."""
    return f"{column} = ANY(ARRAY({query}))" if postgresql else f"{column} IN ({query})"


def insert_into(table: Table, *, on_postgresql: bool) -> postgresql.Insert | sqlite.Insert:
    """An insert that can be given an ON CONFLICT clause."""
    return postgresql.insert(table) if on_postgresql else sqlite.insert(table)


@cache
def insert_if_new(table: Table, *returning: str, on_postgresql: bool) -> Insert:
    """Skips each row that would violate a unique index, and returns the named columns of the inserted rows."""
    statement = insert_into(table, on_postgresql=on_postgresql).on_conflict_do_nothing()
    return statement.returning(*(table.c[name] for name in returning)) if returning else statement
