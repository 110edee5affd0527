"""The store says which releases may use it."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"
oldest_schema = "0007"  # Earlier releases accept no schema but their own.


def upgrade() -> None:
    op.add_column("orchestrator_catalog", sa.Column("oldest_schema", sa.Text()))
