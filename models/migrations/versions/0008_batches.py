"""Batches with their items, and the batch that a history row comes from."""

import sqlalchemy as sa
from alembic import op

from orchestrator.models.columns import Serial

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("orchestrator_history", sa.Column("batch_id", sa.Text()))
    op.create_table(
        "orchestrator_batches",
        sa.Column("seq", Serial, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("id_digest", sa.LargeBinary(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("operation", "filters", "arguments", "state")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("total", "succeeded", "failed")),
        sa.Column("causes", sa.Text()),
        sa.Column("changes", sa.Text()),
        sa.Column("turn", sa.BigInteger(), nullable=False),
        sa.Column("cursor", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.DateTime(timezone=True)) for name in ("ended_at", "wake_at", "enqueued_at")),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("orchestrator_batches_by_id", "orchestrator_batches", ["id_digest"], unique=True)
    for purpose, column in (("to_wake", "wake_at"), ("enqueued", "enqueued_at")):
        op.execute(
            f"CREATE INDEX orchestrator_batches_{purpose} ON orchestrator_batches ({column}) WHERE {column} IS NOT NULL"
        )
    op.create_table(
        "orchestrator_batch_items",
        sa.Column("batch", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("instance_id", sa.Text()),
        sa.Column("tree", sa.BigInteger()),
        sa.Column("number", sa.BigInteger()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("result_id", sa.Text()),
        sa.Column("attempts", sa.Integer()),
        sa.PrimaryKeyConstraint("batch", "position"),
        sqlite_autoincrement=False,
    )
