"""Turning a process into a made-up later release, with the migrations that a test has written."""

import shutil
from pathlib import Path

from orchestrator.models import schema, tables
from orchestrator.publishing import Publisher

NEXT, AFTER_NEXT = (f"{int(schema.HEAD) + step:04}" for step in (1, 2))
_MIGRATIONS, _PUBLISH = schema.MIGRATIONS, Publisher._publish

# A json value cannot be compared, and these names occur in queries. So no query gets by with a star or a bare name.
NEW_COLUMNS = [
    f"ALTER TABLE {table.name} ADD COLUMN {name} json"
    for table in tables.metadata.tables.values()
    for name in ("found", "candidate")
]


def write_migration(folder, revision, statements):
    migrations = Path(folder) / "migrations"
    if not migrations.exists():
        shutil.copytree(_MIGRATIONS, migrations)
    (migrations / "versions" / f"{revision}_later.py").write_text(
        f"from alembic import op\nrevision, down_revision = {revision!r}, '{int(revision) - 1:04}'\n"
        f"def upgrade():\n    for each in {statements!r}:\n        op.execute(each)\n"
    )


def become(set_attribute, folder, head=NEXT, oldest=schema.OLDEST):
    """Every task that it publishes has a further field."""

    def publish(self, wakeup, extra, producer):
        _PUBLISH(self, wakeup, extra | {"trace": {"span": 7}}, producer)

    set_attribute(schema, "MIGRATIONS", Path(folder) / "migrations")
    set_attribute(schema, "HEAD", head)
    set_attribute(schema, "OLDEST", oldest)
    set_attribute(Publisher, "_publish", publish)
