"""A tree can be suspended, with its timers set aside and its messages kept."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.add_column("orchestrator_instances", sa.Column("suspended_at", time))
    op.add_column("orchestrator_instances", sa.Column("resumed_at", time))
    op.add_column("orchestrator_instances", sa.Column("has_deferred", sa.Integer()))
    op.add_column("orchestrator_waiters", sa.Column("suspended_due_at", time))
    op.add_column("orchestrator_messages", sa.Column("suspended_for", sa.BigInteger()))
    op.add_column("orchestrator_messages", sa.Column("suspended_line", sa.BigInteger()))
