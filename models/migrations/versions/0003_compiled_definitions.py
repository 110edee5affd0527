"""Each deployed file keeps its compiled definitions. `backfill.compile_files` fills the column for older files."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("orchestrator_resources", sa.Column("compiled", sa.Text()))
