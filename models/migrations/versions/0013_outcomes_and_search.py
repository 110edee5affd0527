"""An instance has an outcome, and instances and messages can be found by their keys."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def _keys(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger(), primary_key=True, autoincrement=False) for name in names]


def upgrade() -> None:
    op.add_column("orchestrator_instances", sa.Column("outcome", sa.Text()))
    op.create_table(
        "orchestrator_search_entries",
        *_keys("tree", "instance", "name_hash", "value_hash"),
        sa.Column("value", sa.Text(), nullable=False),
    )
    op.execute(
        "CREATE INDEX orchestrator_search_entries_by_value ON orchestrator_search_entries "
        "(value_hash, name_hash, tree, instance) WHERE instance <> -1"
    )
    op.create_table("orchestrator_message_keys", *_keys("message", "key_hash"))
    op.create_index("orchestrator_message_keys_by_key", "orchestrator_message_keys", ["key_hash", "message"])
    op.create_table(
        "orchestrator_backfills",
        sa.Column("name", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("after", "until")),
    )
