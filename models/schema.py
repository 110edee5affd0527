"""Which schema a database has, and bringing it up to date."""

from pathlib import Path
from uuid import uuid4

from sqlalchemy import Column, Connection, MetaData, String, Table, insert, inspect, select

from orchestrator.errors import Unavailable
from orchestrator.models import groups
from orchestrator.models.catalog import Catalog, CatalogCache
from orchestrator.models.tables import catalog, definitions, metadata

# Named here so that checking a database does not have to load Alembic. A test holds it equal to Alembic's head.
HEAD = "0002"
VERSION_TABLE = "orchestrator_schema"
MIGRATIONS = Path(__file__).parent / "migrations"

_UPGRADE_LOCK = 0x6F7263685F6462
_versions = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def revision(connection: Connection) -> str | None:
    return connection.scalar(select(_versions)) if inspect(connection).has_table(VERSION_TABLE) else None


def require_not_newer(found: str | None, place: str) -> None:
    if found is not None and found > HEAD:
        raise Unavailable(
            f"The database at {place} has schema {found}, which is newer than this release's {HEAD}. "
            "Upgrade bpmn-orchestrator."
        )


def require_current(found: str | None, place: str) -> None:
    require_not_newer(found, place)
    if found != HEAD:
        has = f"has schema {found}, and this release needs {HEAD}" if found else "has no orchestrator tables"
        raise Unavailable(f"The database at {place} {has}. Run `orchestrator db upgrade`.")


def upgrade(connection: Connection, place: str) -> str | None:
    """Migrate inside the connection's transaction, and return the revision that it had. Upgraders take turns."""
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_UPGRADE_LOCK})")
    found = revision(connection)
    require_not_newer(found, place)
    if found != HEAD:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
    if found == "0001":
        _add_links(connection)
    return found


def _add_links(connection: Connection) -> None:
    """It takes today's reader to find them, and so no migration can."""
    reader = Catalog(connection, CatalogCache(), lambda: 0)
    for key in connection.scalars(select(definitions.c.seq).where(definitions.c.kind == "process")).all():
        groups.add(connection, key, reader.process(key).process)


def create(connection: Connection) -> None:
    """Give an empty database the current schema directly, which is much quicker than migrating it."""
    metadata.create_all(connection, checkfirst=False)
    _versions.create(connection)
    connection.execute(insert(_versions).values(version_num=HEAD))
    connection.execute(insert(catalog).values(id=1, store_id=uuid4().hex, version=0))
