"""Hooks with the calls that are owed to them, and the marks of what erasure has yet to empty."""

import sqlalchemy as sa
from alembic import op

from orchestrator.models.columns import Serial

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    for table in ("signals", "batches"):
        op.add_column(f"orchestrator_{table}", sa.Column("erased", sa.Integer()))
    op.create_table(
        "orchestrator_hooks",
        sa.Column("seq", Serial, primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("event", "task")),
        sa.Column("process_id", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "orchestrator_hook_calls",
        sa.Column("seq", Serial, primary_key=True),
        sa.Column("hook", sa.BigInteger(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        *(sa.Column(name, sa.BigInteger()) for name in ("tree", "message")),
        sa.Column("at", time, nullable=False),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("data", sa.Text()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        *(sa.Column(name, time) for name in ("wake_at", "enqueued_at")),
        sqlite_autoincrement=True,
    )
    indexes = {"of_tree": "tree", "of_message": "message", "to_wake": "wake_at", "enqueued": "enqueued_at"}
    for purpose, column in indexes.items():
        op.execute(
            f"CREATE INDEX orchestrator_hook_calls_{purpose} ON orchestrator_hook_calls ({column}) "
            f"WHERE {column} IS NOT NULL"
        )
