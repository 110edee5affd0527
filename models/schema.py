"""Which schema a database has, and whether this release may use it.

A release is known by its `HEAD`. It needs that schema or a later one. It cannot know what later migrations do, so the
store tells it: `catalog.oldest_schema` is the `HEAD` of the oldest release that may still use the store.
"""

from pathlib import Path
from uuid import uuid4

from sqlalchemy import Column, Connection, MetaData, String, Table, delete, insert, inspect, select, update

from orchestrator.errors import Unavailable
from orchestrator.models.tables import catalog, metadata

# Named here so that checking a database does not have to load Alembic. Tests hold both to the migrations.
HEAD = "0014"
OLDEST = "0007"  # The highest `oldest_schema` that a migration declares.
VERSION_TABLE = "orchestrator_schema"
MIGRATIONS = Path(__file__).parent / "migrations"

_versions = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_OLDEST = select(catalog.c.oldest_schema)


class ReleaseTooOld(Unavailable):
    """A migration has contracted the schema. Unlike an outage, this does not pass."""


def revision(connection: Connection) -> str | None:
    return connection.scalar(select(_versions)) if inspect(connection).has_table(VERSION_TABLE) else None


def store_id(connection: Connection) -> str:
    return str(connection.scalar(select(catalog.c.store_id)))


def require_not_too_old(connection: Connection, place: str) -> None:
    if (oldest := connection.scalar(_OLDEST)) > HEAD:
        raise ReleaseTooOld(
            f"The database at {place} needs a release with schema {oldest} or later, and this one has {HEAD}. "
            "Upgrade bpmn-orchestrator."
        )


def is_behind(found: str | None) -> bool:
    return found is None or found < HEAD


def require_not_behind(found: str | None, place: str) -> None:
    if is_behind(found):
        has = f"has schema {found}, and this release needs {HEAD}" if found else "has no orchestrator tables"
        raise Unavailable(f"The database at {place} {has}. Run `orchestrator db upgrade`.")


def empty(connection: Connection) -> None:
    """Delete all that a test has stored. The catalog's version goes up, so that nothing stays cached."""
    for table in metadata.tables.values():
        if table is not catalog:
            connection.execute(delete(table))
    connection.execute(update(catalog).values(version=catalog.c.version + 1))


def create(connection: Connection) -> None:
    """Give an empty database the current schema directly, which is much quicker than migrating it."""
    metadata.create_all(connection, checkfirst=False)
    _versions.create(connection)
    connection.execute(insert(_versions).values(version_num=HEAD))
    connection.execute(insert(catalog).values(id=1, store_id=uuid4().hex, version=0, oldest_schema=OLDEST))
