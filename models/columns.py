"""Column types and SQL pieces that behave alike on PostgreSQL and SQLite."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import blake2b
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    DateTime,
    Dialect,
    Insert,
    Integer,
    Table,
    Text,
    TypeDecorator,
    bindparam,
    type_coerce,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Serial = BigInteger().with_variant(Integer(), "sqlite")

_POSTGRESQL_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_UNSTORABLE = re.compile("[\x00\x01\ud800-\udfff]")
_ESCAPED = re.compile("\x01([0-9a-f]{4})")


def escaped(text: str | None) -> str | None:
    return _UNSTORABLE.sub(lambda found: f"\x01{ord(found[0]):04x}", text) if text and not text.isprintable() else text


class AnyText(TypeDecorator[str]):
    """Text from users. PostgreSQL refuses NUL and UTF-8 half a surrogate pair, so those are escaped with U+0001."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return escaped(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value) if value and "\x01" in value else value


class _BinaryTime(FunctionElement[datetime]):
    inherit_cache = True


@compiles(_BinaryTime)
def _time_as_it_is(element: _BinaryTime, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(_BinaryTime, "postgresql")
def _time_as_microseconds(element: _BinaryTime, compiler: SQLCompiler, **options: Any) -> str:
    return f"timestamptz_send({compiler.process(element.clauses, **options)})"


class Instant(TypeDecorator[datetime]):
    """An aware time, always in UTC.

    PostgreSQL's text for a time depends on the session's TimeZone and DateStyle, and a driver cannot read all of it:
    9999-12-31T23:59:59Z is in the year 10000 in Berlin. So a time is selected in its binary form, the microseconds
    since 2000. That needs no setting, and therefore also holds on a caller's connection and behind a pooler.
    """

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def column_expression(self, column: ColumnElement[datetime]) -> ColumnElement[datetime]:
        return type_coerce(_BinaryTime(column), self)

    def process_result_value(self, value: datetime | bytes | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        microseconds = int.from_bytes(value, signed=True)
        try:
            return _POSTGRESQL_EPOCH + timedelta(0, 0, microseconds)
        except OverflowError:  # PostgreSQL's calendar is longer than Python's, and has infinity.
            return datetime.max.replace(tzinfo=UTC) if microseconds > 0 else datetime.min.replace(tzinfo=UTC)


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


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """`column IN (…)` with one parameter for any number of integers, so that the statement is prepared once.

    For the first column of an index. For a later one, see `lookups`.
    """
    return _Among(column, bindparam(parameter, type_=_Numbers())).as_comparison(1, 2)


@cache
def insert_if_new(table: Table, *returning: str, on_postgresql: bool) -> Insert:
    """Skips a row that a unique index refuses, and returns these columns of the others."""
    statement = (postgresql.insert(table) if on_postgresql else sqlite.insert(table)).on_conflict_do_nothing()
    return statement.returning(*(table.c[name] for name in returning)) if returning else statement


def digest(*parts: str | None) -> bytes:
    """An identity for text that is too long for an index entry. Stored, so the recipe can never change."""
    text = "".join("-" if part is None else f"{len(part)}:{part}" for part in parts)
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def short_hash(*parts: str | None) -> int:
    """A positive 63-bit hash that narrows a search. What it finds is always compared in full."""
    return int.from_bytes(digest(*parts)[:8]) >> 1 or 1
