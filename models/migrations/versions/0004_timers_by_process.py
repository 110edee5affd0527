"""Timers are indexed by their tree's process, and two indexes of messages serve only the queries that name them."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("orchestrator_waiters", sa.Column("process", sa.BigInteger()))
    op.execute("""
        UPDATE orchestrator_waiters SET process = (
            SELECT min(versions.seq) FROM orchestrator_instances root
            JOIN orchestrator_definitions own ON own.seq = root.definition
            JOIN orchestrator_definitions versions ON versions.id_digest = own.id_digest
            WHERE root.seq = orchestrator_waiters.tree
        ) WHERE kind = 'timer'
    """)
    _create_index("waiters", "process_timers", "process, due_at, seq", "process IS NOT NULL")
    _replace_index("messages", "lines", "line, accepted_at, tick, seq", "line IS NOT NULL AND tick <> -1")
    _replace_index("messages", "unsettled", "accepted_at", "line IS NOT NULL AND tick <> -2")


def _replace_index(table: str, purpose: str, columns: str, where: str) -> None:
    op.drop_index(f"orchestrator_{table}_{purpose}")
    _create_index(table, purpose, columns, where)


def _create_index(table: str, purpose: str, columns: str, where: str) -> None:
    op.execute(f"CREATE INDEX orchestrator_{table}_{purpose} ON orchestrator_{table} ({columns}) WHERE {where}")
