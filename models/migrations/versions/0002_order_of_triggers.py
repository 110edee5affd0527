"""The order of triggers, messages that are kept for an active instance, and the outbox's column names."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.models.columns import Instant
from orchestrator.models.messages.addresses import conversation_hash

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)
PAGE = 1000

instances = sa.table(
    "orchestrator_instances",
    *map(sa.column, ("seq", "tree", "number", "state", "conversation", "step", "step_tick", "step_begun")),
    sa.column("started_at", Instant),
    sa.column("step_at", Instant),
)
messages = sa.table(
    "orchestrator_messages",
    *map(sa.column, ("seq", "state", "default_ttl")),
    sa.column("accepted_at", Instant),
    sa.column("expires_at", Instant),
)


def upgrade() -> None:
    _create("links", definition=sa.BigInteger(), use=sa.Text(), kind=sa.Text(), name_hash=sa.BigInteger())
    conversations = _create("conversations", value_hash=sa.BigInteger(), tree=sa.BigInteger(), instance=sa.BigInteger())
    _add("resources", tick=sa.BigInteger())
    _add("instances", step_at=TIME, step_tick=sa.BigInteger(), step_begun=sa.Integer(), keeps_messages=sa.Integer())
    _add("messages", turn_tick=sa.BigInteger(), default_ttl=sa.Integer(), kept_for=sa.BigInteger())

    op.drop_index("orchestrator_messages_lines")
    op.drop_index("orchestrator_signals_pending")
    _index("instances", "steps", "step_at, step_tick, seq", "step_at IS NOT NULL")
    _index("waiters", "all_timers", "due_at, seq", "kind = 'timer'")
    _index("start_events", "timers", "due_at, seq", "due_at IS NOT NULL")
    _index("messages", "lines", "line, accepted_at, tick, seq", "line IS NOT NULL")
    _index("messages", "pending", "accepted_at, tick, seq", "state = 'pending' AND line IS NOT NULL")
    _index("messages", "turns", "turn_at, turn_tick, seq", "turn_at IS NOT NULL AND line IS NOT NULL")
    _index("messages", "kept", "kept_for", "kept_for IS NOT NULL AND line IS NOT NULL")
    _index("signals", "pending", "accepted_at, tick, seq", "pending = 1")

    for table in ("instances", "messages", "signals", "waiters", "start_events"):
        op.drop_index(f"orchestrator_{table}_rung")
        op.execute(f"ALTER TABLE orchestrator_{table} RENAME COLUMN rung_at TO enqueued_at")
        _index(table, "enqueued", "enqueued_at", "enqueued_at IS NOT NULL")

    op.execute("UPDATE orchestrator_messages SET turn_tick = tick WHERE turn_at IS NOT NULL AND line IS NOT NULL")
    _date_steps()
    _index_conversations(conversations)
    _mark_default_lifetimes()


def _create(name: str, **keys: sa.types.TypeEngine[Any]) -> sa.Table:
    columns = [sa.Column(key, kind, primary_key=True, autoincrement=False) for key, kind in keys.items()]
    return op.create_table(f"orchestrator_{name}", *columns)


def _add(table: str, **columns: sa.types.TypeEngine[Any]) -> None:
    for name, kind in columns.items():
        op.add_column(f"orchestrator_{table}", sa.Column(name, kind))


def _index(table: str, purpose: str, columns: str, where: str) -> None:
    name, only = f"orchestrator_{table}", sa.text(where)
    op.create_index(f"{name}_{purpose}", name, columns.split(", "), postgresql_where=only, sqlite_where=only)


def _pages(table: sa.TableClause, condition: sa.ColumnElement[bool]) -> Iterator[Sequence[sa.Row[Any]]]:
    query, after = sa.select(table).where(condition).order_by(table.c.seq).limit(PAGE), 0
    while page := op.get_bind().execute(query.where(table.c.seq > after)).all():
        yield page
        after = page[-1].seq


def _date_steps() -> None:
    """A start that no worker has taken up happens at its acceptance."""
    for page in _pages(instances, instances.c.step.is_not(None)):
        for row in page:
            step = json.loads(row.step)
            if step.get("halted"):
                continue
            at = row.started_at
            tick = (at - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
            if began := step.get("began"):
                at, tick = datetime.fromisoformat(began[0]), began[1]
            dated = sa.update(instances).values(step_at=at, step_tick=tick, step_begun=int(bool(began)))
            op.execute(dated.where(instances.c.seq == row.seq))


def _index_conversations(conversations: sa.Table) -> None:
    for page in _pages(instances, (instances.c.state == "active") & (instances.c.conversation != "{}")):
        rows = [
            {"value_hash": conversation_hash(key, value), "tree": row.tree, "instance": row.number}
            for row in page
            for key, value in json.loads(row.conversation).items()
        ]
        op.bulk_insert(conversations, rows)


def _mark_default_lifetimes() -> None:
    """Whether the sender gave a ttl was not stored, so one that equals a default counts as none."""
    defaults = (timedelta(hours=24), timedelta(minutes=1))
    for page in _pages(messages, messages.c.state.not_in(["delivered", "replayed"])):
        seqs = [row.seq for row in page if row.expires_at - row.accepted_at in defaults]
        op.execute(sa.update(messages).values(default_ttl=1).where(messages.c.seq.in_(seqs)))
