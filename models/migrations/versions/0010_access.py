"""Named tokens, console sessions, the audit trail, and who has started a batch."""

import sqlalchemy as sa
from alembic import op

from orchestrator.models.columns import Serial

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.add_column("orchestrator_batches", sa.Column("actor", sa.Text()))
    op.add_column("orchestrator_batches", sa.Column("actors_reason", sa.Text()))
    op.create_table(
        "orchestrator_tokens",
        sa.Column("seq", Serial, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("name_slot", sa.LargeBinary()),
        sa.Column("secret_hash", sa.LargeBinary(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("groups", sa.Text(), nullable=False),
        sa.Column("created_at", time, nullable=False),
        sa.Column("revoked_at", time),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("orchestrator_tokens_by_name", "orchestrator_tokens", ["name_slot"], unique=True)
    op.create_index("orchestrator_tokens_by_secret", "orchestrator_tokens", ["secret_hash"], unique=True)
    op.create_table(
        "orchestrator_sessions",
        sa.Column("cookie_hash", sa.LargeBinary(), autoincrement=False, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "roles", "groups")),
        sa.Column("token", sa.BigInteger()),
        sa.Column("proof", sa.Text()),
        sa.Column("expires_at", time, nullable=False),
        sa.PrimaryKeyConstraint("cookie_hash"),
        sqlite_autoincrement=False,
    )
    op.create_index("orchestrator_sessions_by_expiry", "orchestrator_sessions", ["expires_at"])
    op.create_table(
        "orchestrator_audit",
        sa.Column("seq", Serial, nullable=False),
        sa.Column("at", time, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("actor", "action")),
        *(sa.Column(name, sa.Text()) for name in ("instance_id", "target", "element_id", "batch_id", "reason")),
        sa.Column("actor_hash", sa.BigInteger(), nullable=False),
        sa.Column("instance_hash", sa.BigInteger()),
        sa.Column("target_hash", sa.BigInteger()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("orchestrator_audit_by_actor", "orchestrator_audit", ["actor_hash", "seq"])
    for name in ("instance", "target"):
        indexed = f"orchestrator_audit ({name}_hash, seq) WHERE {name}_hash IS NOT NULL"
        op.execute(f"CREATE INDEX orchestrator_audit_by_{name} ON {indexed}")
