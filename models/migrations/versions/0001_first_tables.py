"""The first tables."""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "orchestrator_blobs",
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("uses", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tree", "id"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_catalog",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("store_id", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_catches",
        sa.Column("name_hash", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("definition", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("signature", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name_hash", "definition"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_closed_subscriptions",
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("instance", sa.BigInteger(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("event", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("name_hash", sa.BigInteger(), nullable=False),
        sa.Column("key_hash", sa.BigInteger(), nullable=False),
        sa.Column("pin", sa.BigInteger(), nullable=False),
        sa.Column("since", TIME, nullable=False),
        sa.Column("closed_at", TIME, nullable=False),
        sa.Column("closed_by", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tree", "id"),
        sqlite_autoincrement=False,
    )
    op.create_index(
        "orchestrator_closed_subscriptions_by_route",
        "orchestrator_closed_subscriptions",
        ["key_hash", "name_hash", "pin", "closed_at"],
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_table(
        "orchestrator_definitions",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("id_digest", sa.LargeBinary(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("version_tag", sa.Text()),
        sa.Column("resource", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_definitions_versions",
        "orchestrator_definitions",
        ["id_digest", "version"],
        unique=True,
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_table(
        "orchestrator_history",
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("instance", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("entries", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tree", "instance", "id"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_incidents",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tree", sa.BigInteger(), nullable=False),
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("instance", sa.BigInteger(), nullable=False),
        sa.Column("track", sa.BigInteger(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("since", TIME, nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_incidents_by_id",
        "orchestrator_incidents",
        ["tree", "id"],
        unique=True,
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_table(
        "orchestrator_instances",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tree", sa.BigInteger()),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("id_digest", sa.LargeBinary(), nullable=False),
        sa.Column("definition", sa.BigInteger(), nullable=False),
        sa.Column("business_key", sa.Text()),
        sa.Column("business_hash", sa.BigInteger()),
        sa.Column("start_key", sa.Text()),
        sa.Column("start_slot", sa.LargeBinary()),
        sa.Column("caller_id", sa.Text()),
        sa.Column("call_depth", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("ended_at", TIME),
        sa.Column("last_id", sa.BigInteger()),
        sa.Column("step", sa.Text()),
        sa.Column("earliest_due", TIME),
        sa.Column("attempts", sa.Integer()),
        sa.Column("attempted_at", TIME),
        sa.Column("wake_at", TIME),
        sa.Column("rung_at", TIME),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_instances_by_business_key",
        "orchestrator_instances",
        ["business_hash", "seq"],
        postgresql_where=sa.text("business_hash IS NOT NULL"),
        sqlite_where=sa.text("business_hash IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_instances_by_id",
        "orchestrator_instances",
        ["id_digest"],
        unique=True,
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_instances_in_tree",
        "orchestrator_instances",
        ["tree", "number"],
        unique=True,
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_instances_one_per_start_key",
        "orchestrator_instances",
        ["start_slot"],
        unique=True,
        postgresql_where=sa.text("start_slot IS NOT NULL"),
        sqlite_where=sa.text("start_slot IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_instances_rung",
        "orchestrator_instances",
        ["rung_at"],
        postgresql_where=sa.text("rung_at IS NOT NULL"),
        sqlite_where=sa.text("rung_at IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_instances_to_wake",
        "orchestrator_instances",
        ["wake_at"],
        postgresql_where=sa.text("wake_at IS NOT NULL"),
        sqlite_where=sa.text("wake_at IS NOT NULL"),
    )
    op.create_table(
        "orchestrator_messages",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("id_digest", sa.LargeBinary(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("name_hash", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("business_key", sa.Text()),
        sa.Column("instance_id", sa.Text()),
        sa.Column("on_many", sa.Text(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("accepted_at", TIME, nullable=False),
        sa.Column("tick", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("receiver", sa.Text()),
        sa.Column("receiver_tree", sa.BigInteger()),
        sa.Column("replay_of", sa.Text()),
        sa.Column("line", sa.BigInteger()),
        sa.Column("catalog", sa.BigInteger(), nullable=False),
        sa.Column("held_at", TIME),
        sa.Column("queued", sa.Integer()),
        sa.Column("turn_at", TIME),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("wake_at", TIME),
        sa.Column("rung_at", TIME),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_messages_by_id",
        "orchestrator_messages",
        ["id_digest"],
        unique=True,
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_messages_by_state",
        "orchestrator_messages",
        ["state", "seq"],
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_messages_lines",
        "orchestrator_messages",
        ["line", "accepted_at", "seq"],
        postgresql_where=sa.text("line IS NOT NULL"),
        sqlite_where=sa.text("line IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_messages_rung",
        "orchestrator_messages",
        ["rung_at"],
        postgresql_where=sa.text("rung_at IS NOT NULL"),
        sqlite_where=sa.text("rung_at IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_messages_to_wake",
        "orchestrator_messages",
        ["wake_at"],
        postgresql_where=sa.text("wake_at IS NOT NULL"),
        sqlite_where=sa.text("wake_at IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_messages_unsettled",
        "orchestrator_messages",
        ["accepted_at"],
        postgresql_where=sa.text("line IS NOT NULL"),
        sqlite_where=sa.text("line IS NOT NULL"),
    )
    op.create_table(
        "orchestrator_pulses",
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_receipts",
        sa.Column("message", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("instance_id", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("shared_key", sa.Integer(), nullable=False),
        sa.Column("tick", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("message", "tree"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_records",
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("owner", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("shelf", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tree", "owner", "shelf", "position"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_resources",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("file", sa.Text()),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("deployed_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "orchestrator_routes",
        sa.Column("name_hash", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("key_hash", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("pin", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("target", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("message", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("name_hash", "key_hash", "pin", "target", "message"),
        sqlite_autoincrement=False,
    )
    op.create_index(
        "orchestrator_routes_of_message", "orchestrator_routes", ["message"], postgresql_where=None, sqlite_where=None
    )
    op.create_table(
        "orchestrator_signal_receipts",
        sa.Column("signal", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("waiter", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("signal", "tree", "waiter"),
        sqlite_autoincrement=False,
    )
    op.create_table(
        "orchestrator_signals",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("id_digest", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("name_hash", sa.BigInteger(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("accepted_at", TIME, nullable=False),
        sa.Column("tick", sa.BigInteger(), nullable=False),
        sa.Column("origin_tree", sa.BigInteger(), nullable=False),
        sa.Column("origin_instance", sa.BigInteger(), nullable=False),
        sa.Column("started", sa.Integer(), nullable=False),
        sa.Column("pending", sa.Integer(), nullable=False),
        sa.Column("wake_at", TIME),
        sa.Column("rung_at", TIME),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_signals_by_id",
        "orchestrator_signals",
        ["id_digest"],
        unique=True,
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_signals_by_name",
        "orchestrator_signals",
        ["name_hash", "tick"],
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_signals_pending",
        "orchestrator_signals",
        ["tick"],
        postgresql_where=sa.text("pending = 1"),
        sqlite_where=sa.text("pending = 1"),
    )
    op.create_index(
        "orchestrator_signals_rung",
        "orchestrator_signals",
        ["rung_at"],
        postgresql_where=sa.text("rung_at IS NOT NULL"),
        sqlite_where=sa.text("rung_at IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_signals_to_wake",
        "orchestrator_signals",
        ["wake_at"],
        postgresql_where=sa.text("wake_at IS NOT NULL"),
        sqlite_where=sa.text("wake_at IS NOT NULL"),
    )
    op.create_table(
        "orchestrator_start_events",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("process_digest", sa.LargeBinary(), nullable=False),
        sa.Column("definition", sa.BigInteger(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("event", sa.Integer(), nullable=False),
        sa.Column("name_hash", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("cycle", sa.Text()),
        sa.Column("armed_at", TIME, nullable=False),
        sa.Column("due_at", TIME),
        sa.Column("wake_at", TIME),
        sa.Column("rung_at", TIME),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_start_events_by_name",
        "orchestrator_start_events",
        ["name_hash"],
        postgresql_where=None,
        sqlite_where=None,
    )
    op.create_index(
        "orchestrator_start_events_rung",
        "orchestrator_start_events",
        ["rung_at"],
        postgresql_where=sa.text("rung_at IS NOT NULL"),
        sqlite_where=sa.text("rung_at IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_start_events_to_wake",
        "orchestrator_start_events",
        ["wake_at"],
        postgresql_where=sa.text("wake_at IS NOT NULL"),
        sqlite_where=sa.text("wake_at IS NOT NULL"),
    )
    op.create_table(
        "orchestrator_tracks",
        sa.Column("tree", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("parent_tree", sa.BigInteger()),
        sa.Column("parent", sa.BigInteger()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tree", "id"),
        sqlite_autoincrement=False,
    )
    op.create_index(
        "orchestrator_tracks_children",
        "orchestrator_tracks",
        ["parent_tree", "parent", "id"],
        postgresql_where=sa.text("parent IS NOT NULL"),
        sqlite_where=sa.text("parent IS NOT NULL"),
    )
    op.create_table(
        "orchestrator_waiters",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tree", sa.BigInteger(), nullable=False),
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("instance", sa.BigInteger(), nullable=False),
        sa.Column("track", sa.BigInteger(), nullable=False),
        sa.Column("element_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("key", sa.Text()),
        sa.Column("name_hash", sa.BigInteger(), nullable=False),
        sa.Column("key_hash", sa.BigInteger(), nullable=False),
        sa.Column("pin", sa.BigInteger(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("since", TIME, nullable=False),
        sa.Column("tick", sa.BigInteger(), nullable=False),
        sa.Column("due_at", TIME),
        sa.Column("lease", sa.Integer()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("wake_at", TIME),
        sa.Column("rung_at", TIME),
        sa.PrimaryKeyConstraint("seq"),
        info={"by_id": "tick <> -1", "by_route": "tick <> -2", "in_tree": "tick <> -3"},
        sqlite_autoincrement=True,
    )
    op.create_index(
        "orchestrator_waiters_by_id",
        "orchestrator_waiters",
        ["tree", "id"],
        unique=True,
        postgresql_where=sa.text("tick <> -1"),
        sqlite_where=sa.text("tick <> -1"),
    )
    op.create_index(
        "orchestrator_waiters_by_route",
        "orchestrator_waiters",
        ["key_hash", "name_hash", "pin", "seq"],
        postgresql_where=sa.text("tick <> -2"),
        sqlite_where=sa.text("tick <> -2"),
    )
    op.create_index(
        "orchestrator_waiters_in_called_instance",
        "orchestrator_waiters",
        ["tree", "instance", "id"],
        postgresql_where=sa.text("instance <> 1"),
        sqlite_where=sa.text("instance <> 1"),
    )
    op.create_index(
        "orchestrator_waiters_in_tree",
        "orchestrator_waiters",
        ["tree", "name_hash", "key_hash", "instance", "id"],
        postgresql_where=sa.text("tick <> -3"),
        sqlite_where=sa.text("tick <> -3"),
    )
    op.create_index(
        "orchestrator_waiters_rung",
        "orchestrator_waiters",
        ["rung_at"],
        postgresql_where=sa.text("rung_at IS NOT NULL"),
        sqlite_where=sa.text("rung_at IS NOT NULL"),
    )
    op.create_index(
        "orchestrator_waiters_timers",
        "orchestrator_waiters",
        ["tree", "due_at", "id"],
        postgresql_where=sa.text("kind = 'timer'"),
        sqlite_where=sa.text("kind = 'timer'"),
    )
    op.create_index(
        "orchestrator_waiters_to_wake",
        "orchestrator_waiters",
        ["wake_at"],
        postgresql_where=sa.text("wake_at IS NOT NULL"),
        sqlite_where=sa.text("wake_at IS NOT NULL"),
    )
    op.execute(f"INSERT INTO orchestrator_catalog (id, store_id, version) VALUES (1, '{uuid4().hex}', 0)")
