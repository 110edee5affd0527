"""The index of open user tasks. `upgrade.py` enters those that are open already."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    name = "orchestrator_task_entries"
    op.create_table(
        name,
        sa.Column("tree", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("list", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("process_hash", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
    )
    for purpose, first, condition in (
        ("in_list", ["list"], sa.text("rank <> -1")),
        ("in_process", ["list", "process_hash"], sa.text("rank <> -2")),
    ):
        columns = [*first, "due_at", "rank", "tree", "id"]
        op.create_index(f"{name}_{purpose}", name, columns, postgresql_where=condition, sqlite_where=condition)
