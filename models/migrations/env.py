"""Alembic's entry point. `upgrade.migrate` passes in a connection whose transaction it commits itself."""

from alembic import context

from orchestrator.models.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
