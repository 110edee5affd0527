"""Instances, messages and signals keep the context of the span that they came from."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table in ("instances", "messages", "signals"):
        op.add_column(f"orchestrator_{table}", sa.Column("trace_context", sa.Text()))
