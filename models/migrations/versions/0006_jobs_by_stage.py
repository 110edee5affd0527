"""A tree's jobs are indexed by their type, and by whether they are running, enqueued or withheld."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    columns = "tree, name_hash, lease, wake_at, enqueued_at, id"
    op.execute(f"CREATE INDEX orchestrator_waiters_jobs ON orchestrator_waiters ({columns}) WHERE kind = 'job'")
