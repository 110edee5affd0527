"""The column types of the tables, and the hashes that are stored in them. Migrations import this module."""

import re
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

from sqlalchemy import BigInteger, ColumnElement, DateTime, Dialect, Integer, Text, TypeDecorator, type_coerce

from orchestrator.models.db.sql import BinaryTime

Serial = BigInteger().with_variant(Integer(), "sqlite")

_POSTGRESQL_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_UNSTORABLE = re.compile("[\x00\x01\ud800-\udfff]")
_ESCAPED = re.compile("\x01([0-9a-f]{4})")


def escaped(text: str | None) -> str | None:
    return _UNSTORABLE.sub(lambda found: f"\x01{ord(found[0]):04x}", text) if text and not text.isprintable() else text


class AnyText(TypeDecorator[str]):
    """Text from users. PostgreSQL cannot store NUL or a lone surrogate, so those are escaped with U+0001."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return escaped(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value) if value and "\x01" in value else value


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
        return type_coerce(BinaryTime(column), self)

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


def digest(*parts: str | None) -> bytes:
    """An identity for text that is too long for an index entry. Stored, so the recipe can never change."""
    text = "".join("-" if part is None else f"{len(part)}:{part}" for part in parts)
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def short_hash(*parts: str | None) -> int:
    """A positive 63-bit hash that narrows a search. What it finds is always compared in full."""
    return int.from_bytes(digest(*parts)[:8]) >> 1 or 1
