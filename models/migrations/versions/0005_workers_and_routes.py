"""Workers record their job types, and a job keeps the route that a router function gave it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("orchestrator_waiters", sa.Column("route", sa.Text()))
    op.create_table(
        "orchestrator_workers",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("job_types", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=False,
    )
