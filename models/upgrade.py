"""Bringing a database up to date while it is in use.

All migrations run in one transaction, which holds up writers and so must be short. Indexes of existing tables take as
long as the tables are large, so they are built afterwards, beside the traffic.
"""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, bindparam, select, update

from orchestrator.models import backfills, schema
from orchestrator.models.db.database import Database
from orchestrator.models.deployments import backfill
from orchestrator.models.tables import catalog, waiters
from orchestrator.values import decode, encode


def migrate(database: Database, connection: Connection) -> str | None:
    """Migrate inside the connection's transaction, and return the revision that the database had."""
    found = schema.revision(connection)
    if found is not None and found > schema.HEAD:  # As when a program of the previous release restarts.
        schema.require_not_too_old(connection, database.place)
        return found
    if found != schema.HEAD:
        if found is not None:
            database.hold_writers(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(schema.MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
        _shut_out_old_releases(connection)
        backfills.note(connection, found)
    backfill.compile_files(connection, database.place)
    if found == "0001":
        backfill.add_links(connection)
    if found is not None and found < "0012":
        backfill.index_user_tasks(connection)
    return found


def _shut_out_old_releases(connection: Connection) -> None:
    before = connection.scalar(select(catalog.c.oldest_schema))
    connection.execute(update(catalog).values(oldest_schema=schema.OLDEST))
    if before not in (None, schema.OLDEST):
        connection.execute(update(catalog).values(version=catalog.c.version + 1))  # Every process then checks again.
        _excuse_running_attempts(connection)


def _excuse_running_attempts(connection: Connection) -> None:
    """A worker that is shut out cannot store an outcome, so its job must run again without using up an attempt."""
    running = select(waiters.c.seq, waiters.c.lease, waiters.c.state).where(
        waiters.c.kind == "job", waiters.c.lease.is_not(None)
    )
    excused = []
    for row in connection.execute(running):
        state = decode(row.state)
        state["notes"]["excused"] = row.lease
        excused.append({"job": row.seq, "state": encode(state)})
    if excused:
        connection.execute(update(waiters).where(waiters.c.seq == bindparam("job")), excused)
