"""The tables. Every name begins with `orchestrator_`, so they can share a database with the user's own.

The rows that have work waiting are the outbox. Each has `wake_at`, when beat should enqueue its Celery task, or else
`enqueued_at`, when that was done. If the work stays undone, the sweep enqueues it again. Only a job that
is withheld has neither, and what is kept for a suspended tree; see `instances/job_window.py` and `suspensions.py`.

A tree is known by the `seq` of its root instance, and all its rows are written under that row's lock and deleted
together. So there are no foreign keys, which would only slow each write. JSON is stored as text, because `jsonb`
refuses NUL. Names, ids and keys are indexed by hash, because long text overflows an index entry.
"""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text, text

from orchestrator.models.columns import AnyText, Instant, Serial

metadata = MetaData()


def _table(name: str, *columns: Column[Any]) -> Table:
    # Without AUTOINCREMENT, SQLite would give a deleted row's number to a new one.
    serial = any(column.name == "seq" for column in columns)
    return Table(f"orchestrator_{name}", metadata, *columns, sqlite_autoincrement=serial)


def _index(table: Table, purpose: str, *columns: str, unique: bool = False, where: str | None = None) -> None:
    only = text(where) if where else None
    indexed = [table.c[column] for column in columns]
    Index(f"{table.name}_{purpose}", *indexed, unique=unique, postgresql_where=only, sqlite_where=only)


def _required(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _seq() -> Column[int]:
    return Column("seq", Serial, primary_key=True)


def _outbox_columns() -> tuple[Column[Any], Column[Any]]:
    return Column("wake_at", Instant), Column("enqueued_at", Instant)


def by_id(table: Table) -> str:
    """The condition that a search by a table's keys has to repeat; see `waiters`."""
    return str(table.info.get("by_id", "TRUE"))


# What is deployed

# One row. Each deployment raises `version`, which orders deployments and tells processes to drop what they cache.
catalog = _table(
    "catalog",
    _key("id", Integer),
    _required("store_id", Text),
    _required("version"),
    Column("oldest_schema", Text),  # See `schema.py`. Raising it raises `version` too.
)

resources = _table(
    "resources",
    _seq(),
    _required("digest", Text),
    Column("file", AnyText),
    _required("content", LargeBinary),
    _required("deployed_at", Instant),
    Column("tick", BigInteger),
    Column("compiled", Text),  # What instances run on; see `definition_codec`. `content` is only drawn and handed out.
)

definitions = _table(
    "definitions",
    _seq(),
    _required("kind", Text),  # process, decision or form
    _required("id", AnyText),
    _required("id_digest", LargeBinary),  # Of kind and id.
    _required("version", Integer),
    Column("version_tag", AnyText),
    _required("resource"),
)
_index(definitions, "versions", "id_digest", "version", unique=True)

# The message names that each process version knows. Equal signatures derive equal keys from a payload.
catches = _table("catches", _key("name_hash"), _key("definition"), _required("name", AnyText), _required("signature"))

# What each process version awaits, starts on, throws and calls. A computed name has the hash 0.
links = _table("links", _key("definition"), _key("use", Text), _key("kind", Text), _key("name_hash"))

# The message and signal starts of each process version, and the timer starts that are the latest or still overdue.
start_events = _table(
    "start_events",
    _seq(),
    _required("process_digest", LargeBinary),
    _required("definition"),
    _required("element_id", AnyText),
    _required("event", Integer),
    _required("name_hash"),
    Column("name", AnyText),
    Column("cycle", AnyText),
    _required("armed_at", Instant),
    Column("due_at", Instant),
    *_outbox_columns(),
)
_index(start_events, "by_name", "name_hash")
_index(start_events, "timers", "due_at", "seq", where="due_at IS NOT NULL")

# Trees

instances = _table(
    "instances",
    _seq(),
    Column("tree", BigInteger),  # Null only inside the transaction that inserts a root.
    _required("number"),
    _required("id", AnyText),
    _required("id_digest", LargeBinary),
    _required("definition"),
    Column("business_key", AnyText),
    Column("business_hash", BigInteger),
    Column("start_key", AnyText),
    Column("start_slot", LargeBinary),  # Of process and start key, while it is active.
    Column("caller_id", AnyText),
    _required("call_depth", Integer),
    _required("state", Text),
    _required("conversation", Text),
    _required("started_at", Instant),
    Column("ended_at", Instant),
    # Of the whole tree, on its root:
    Column("last_id", BigInteger),
    Column("step", Text),
    Column("earliest_due", Instant),  # No timer is due before this. It may be too early, never too late.
    Column("attempts", Integer),  # At a step that crashes, or whose task was lost.
    Column("attempted_at", Instant),
    *_outbox_columns(),
    Column("step_at", Instant),  # With `step_tick`, the moment of its step, unless that is halted.
    Column("step_tick", BigInteger),
    Column("step_begun", Integer),
    Column("keeps_messages", Integer),  # 1 if some message's `kept_for` may be this tree.
    Column("suspended_at", Instant),  # While it is suspended.
    Column("resumed_at", Instant),
    Column("has_deferred", Integer),  # 1 if it may have operations that wait for it to be resumed.
    Column("trace_context", Text),  # Of each instance, and only with tracing on; see `service/runtime/spans.py`.
    Column("outcome", AnyText),  # While it is active, the one that it has so far.
)
_index(instances, "suspended", "definition", "has_deferred", "seq", where="suspended_at IS NOT NULL")
_index(instances, "steps", "step_at", "step_tick", "seq", where="step_at IS NOT NULL")
_index(instances, "by_id", "id_digest", unique=True)
_index(instances, "in_tree", "tree", "number", unique=True)
_index(instances, "by_business_key", "business_hash", "seq", where="business_hash IS NOT NULL")
_index(instances, "one_per_start_key", "start_slot", unique=True, where="start_slot IS NOT NULL")

# The conversation values that active instances know, by the hash of key and value.
conversations = _table("conversations", _key("value_hash"), _key("tree"), _key("instance"))

# See `instances/search_entries.py`. As for waiters, a search by value names its index by the condition.
search_entries = _table(
    "search_entries", _key("tree"), _key("instance"), _key("name_hash"), _key("value_hash"), _required("value", AnyText)
)
search_entries.info["by_value"] = "instance <> -1"
_index(search_entries, "by_value", "value_hash", "name_hash", "tree", "instance", where=search_entries.info["by_value"])

# `parent_tree` repeats `tree`, so that a search for children cannot be answered from the primary key.
tracks = _table(
    "tracks",
    _key("tree"),
    _key("id"),
    Column("parent_tree", BigInteger),
    Column("parent", BigInteger),
    _required("state", Text),
)
_index(tracks, "children", "parent_tree", "parent", "id", where="parent IS NOT NULL")

waiters = _table(
    "waiters",
    _seq(),
    _required("tree"),
    _required("id"),
    _required("instance"),
    _required("track"),
    _required("element_id", AnyText),
    _required("kind", Text),
    Column("name", AnyText),
    Column("key", AnyText),
    _required("name_hash"),  # Of kind and name.
    _required("key_hash"),  # 0 without a key.
    _required("pin"),
    _required("rank", Integer),
    _required("since", Instant),
    _required("tick"),
    Column("due_at", Instant),
    Column("lease", Integer),  # The attempt of a job that is running.
    _required("state", Text),
    *_outbox_columns(),
    Column("process", BigInteger),  # For a timer, the first definition of its root's process.
    Column("route", Text),  # Where a router function has sent a job. Its sweep goes the same way.
    Column("suspended_due_at", Instant),  # A timer's `due_at`, while its tree is suspended.
)
# Statistics cannot tell the planner that one tree, or one key, has 100,000 waiters where all others have one. So these
# three indexes each have a condition that is always true, and a query names the one it means by repeating it.
_CHOICES = {"by_id": "tick <> -1", "by_route": "tick <> -2", "in_tree": "tick <> -3"}
BY_ID, BY_ROUTE, IN_TREE = (text(f"{waiters.name}.{condition}") for condition in _CHOICES.values())
waiters.info |= _CHOICES
_index(waiters, "by_id", "tree", "id", unique=True, where=_CHOICES["by_id"])
_index(waiters, "by_route", "key_hash", "name_hash", "pin", "seq", where=_CHOICES["by_route"])
_index(waiters, "in_tree", "tree", "name_hash", "key_hash", "instance", "id", where=_CHOICES["in_tree"])
_index(waiters, "in_called_instance", "tree", "instance", "id", where="instance <> 1")
_index(waiters, "timers", "tree", "due_at", "id", where="kind = 'timer'")
_index(waiters, "all_timers", "due_at", "seq", where="kind = 'timer'")
_index(waiters, "process_timers", "process", "due_at", "seq", where="process IS NOT NULL")
_index(waiters, "jobs", "tree", "name_hash", "lease", "wake_at", "enqueued_at", "id", where="kind = 'job'")

# The open user tasks; see `instances/task_index.py`. As for waiters, a query names its index by the condition.
task_entries = _table(
    "task_entries",
    _key("tree"),
    _key("id"),
    _key("list"),
    _required("process_hash"),
    _required("due_at", Instant),
    _required("rank", Integer),  # 0 for the highest priority.
)
task_entries.info |= {"in_list": "rank <> -1", "in_process": "rank <> -2"}
for _purpose, _first in (("in_list", ["list"]), ("in_process", ["list", "process_hash"])):
    _index(task_entries, _purpose, *_first, "due_at", "rank", "tree", "id", where=task_entries.info[_purpose])

records = _table(
    "records", _key("tree"), _key("owner"), _key("shelf", Text), _key("position"), _required("state", Text)
)

# Large values, stored once however many frames and snapshots have them.
blobs = _table("blobs", _key("tree"), _key("id"), _required("uses"), _required("value", Text))

# Kept until the tree is pruned, so that a late message can be told what closed its waiter.
closed_subscriptions = _table(
    "closed_subscriptions",
    _key("tree"),
    _key("id"),
    _required("instance"),
    _required("element_id", AnyText),
    _required("event", Integer),
    Column("key", AnyText),
    _required("name_hash"),
    _required("key_hash"),
    _required("pin"),
    _required("since", Instant),
    _required("closed_at", Instant),
    _required("closed_by", AnyText),
)
_index(closed_subscriptions, "by_route", "key_hash", "name_hash", "pin", "closed_at")

# Open ones only; the history has the rest.
incidents = _table(
    "incidents",
    _seq(),
    _required("tree"),
    _required("id"),
    _required("instance"),
    _required("track"),
    _required("element_id", AnyText),
    _required("code", AnyText),
    _required("message", AnyText),
    _required("since", Instant),
    _required("operation", Text),
)
_index(incidents, "by_id", "tree", "id", unique=True)

# One row per instance and transaction, holding all its entries.
history = _table(
    "history",
    _key("tree"),
    _key("instance"),
    _key("id"),
    _required("at", Instant),
    _required("entries", Text),
    Column("batch_id", AnyText),
)

# Messages and signals

messages = _table(
    "messages",
    _seq(),
    _required("id", AnyText),
    _required("id_digest", LargeBinary),
    _required("kind", Text),  # message; a rejected request may also be a signal or a start.
    _required("name", AnyText),
    _required("name_hash"),
    Column("key", AnyText),
    Column("business_key", AnyText),
    Column("instance_id", AnyText),
    _required("on_many", Text),
    _required("payload", Text),
    _required("accepted_at", Instant),
    _required("tick"),  # Orders it among other triggers of the same time.
    _required("expires_at", Instant),
    _required("state", Text),
    Column("reason", AnyText),
    Column("receiver", AnyText),
    Column("receiver_tree", BigInteger),
    Column("replay_of", AnyText),
    Column("line", BigInteger),  # Of name and keys, while it is pending or held. A line is served in order.
    _required("catalog"),  # The catalog version that `line` and the routes were derived under.
    Column("held_at", Instant),
    Column("queued", Integer),  # In how many start queues it stands.
    Column("turn_at", Instant),  # When a start event became free for it.
    _required("losses", Integer),  # How often the sweep has found it undone; an attempt that is counted leaves 1.
    _required("attempts", Integer),
    *_outbox_columns(),
    Column("turn_tick", BigInteger),
    Column("default_ttl", Integer),  # 1 if the sender gave no ttl.
    Column("kept_for", BigInteger),  # The tree of the active instance for which it is held past `expires_at`.
    Column("suspended_for", BigInteger),  # The suspended tree until whose resumption it is held.
    Column("suspended_line", BigInteger),  # Its `line`, while it is reserved for that tree.
    Column("trace_context", Text),  # Of its sender's span.
)
_index(messages, "suspended", "suspended_for", "seq", where="suspended_for IS NOT NULL")
_index(messages, "reserved", "suspended_line", "suspended_for", where="suspended_line IS NOT NULL")
_index(messages, "by_id", "id_digest", unique=True)
_index(messages, "by_state", "state", "seq")
_index(messages, "received", "receiver_tree", where="receiver_tree IS NOT NULL")
# As for waiters. Otherwise old statistics can send a search for pending messages through all the held ones.
BY_LINE, BY_ACCEPTANCE = "line IS NOT NULL AND tick <> -1", "line IS NOT NULL AND tick <> -2"
_index(messages, "lines", "line", "accepted_at", "tick", "seq", where=BY_LINE)
_index(messages, "pending", "accepted_at", "tick", "seq", where="state = 'pending' AND line IS NOT NULL")
_index(messages, "turns", "turn_at", "turn_tick", "seq", where="turn_at IS NOT NULL AND line IS NOT NULL")
_index(messages, "kept", "kept_for", where="kept_for IS NOT NULL AND line IS NOT NULL")
_index(messages, "unsettled", "accepted_at", where=BY_ACCEPTANCE)

# See `messages/message_keys.py`.
message_keys = _table("message_keys", _key("message"), _key("key_hash"))
_index(message_keys, "by_key", "key_hash", "message")

# Where the subscriptions that may accept a pending or held message would stand.
routes = _table("routes", _key("name_hash"), _key("key_hash"), _key("pin"), _key("target"), _key("message"))
_index(routes, "of_message", "message")

# The trees that a message sent with on_many="each" is done with.
receipts = _table(
    "receipts",
    _key("message"),
    _key("tree"),
    _required("instance_id", AnyText),
    _required("outcome", Text),
    _required("shared_key", Integer),
    _required("tick"),
)
_index(receipts, "suspended", "tree", "message", where="outcome = 'suspended'")
_index(receipts, "of_tree", "tree", where="tick <> -1")
RECEIPTS_OF_TREE = text(f"{receipts.name}.tick <> -1")

signals = _table(
    "signals",
    _seq(),
    _required("id", AnyText),
    _required("id_digest", LargeBinary),
    _required("name", AnyText),
    _required("name_hash"),
    _required("payload", Text),
    _required("accepted_at", Instant),
    _required("tick"),
    _required("origin_tree"),  # With `origin_instance`, who threw it; 0 if it came from outside.
    _required("origin_instance"),
    _required("started", Integer),  # 1 once the signal start events have had it.
    _required("pending", Integer),  # 1 until a search finds no waiter that it is owed to.
    *_outbox_columns(),
    Column("trace_context", Text),  # Of its sender's span.
    Column("erased", Integer),  # 1 if it is to lose its payload once nobody can be owed it.
)
_index(signals, "by_id", "id_digest", unique=True)
_index(signals, "by_name", "name_hash", "tick")
_index(signals, "pending", "accepted_at", "tick", "seq", where="pending = 1")

# The waiters that have had a signal and stayed open.
signal_receipts = _table("signal_receipts", _key("signal"), _key("tree"), _key("waiter"))

# Batches

batches = _table(
    "batches",
    _seq(),
    _required("id", AnyText),
    _required("id_digest", LargeBinary),
    _required("operation", Text),
    _required("filters", Text),
    _required("arguments", Text),
    _required("state", Text),
    _required("total"),
    _required("succeeded"),
    _required("failed"),
    Column("causes", Text),  # This and `changes` are JSON; see `batches/findings.py`.
    Column("changes", Text),
    _required("turn"),  # The number that its next task must have.
    _required("cursor"),  # That task begins after the item at this position.
    _required("created_at", Instant),
    Column("ended_at", Instant),
    *_outbox_columns(),
    Column("actor", AnyText),  # With `actors_reason`, for the audit entries of its items.
    Column("actors_reason", AnyText),
    Column("erased", Integer),  # 1 if it is to lose its arguments when it ends.
)
_index(batches, "by_id", "id_digest", unique=True)

batch_items = _table(
    "batch_items",
    _key("batch"),
    _key("position"),
    _required("id", AnyText),
    Column("instance_id", AnyText),
    Column("tree", BigInteger),
    Column("number", BigInteger),
    _required("state", Text),
    Column("reason", AnyText),
    Column("result_id", AnyText),
    Column("attempts", Integer),
)
_index(batch_items, "of_tree", "tree", where="tree IS NOT NULL")

# Hooks; see `scheduling/hook_calls.py`. A change to them raises the catalog's version.

hooks = _table("hooks", _seq(), _required("event", Text), _required("task", AnyText), Column("process_id", AnyText))

hook_calls = _table(
    "hook_calls",
    _seq(),
    _required("hook"),
    _required("task", AnyText),
    Column("tree", BigInteger),
    Column("message", BigInteger),
    _required("at", Instant),
    _required("facts", Text),
    Column("data", Text),
    _required("attempts", Integer),
    Column("error", Text),
    *_outbox_columns(),
)
_index(hook_calls, "of_tree", "tree", where="tree IS NOT NULL")
_index(hook_calls, "of_message", "message", where="message IS NOT NULL")

# Access

tokens = _table(
    "tokens",
    _seq(),
    _required("name", AnyText),
    Column("name_slot", LargeBinary),  # Of the name, until it is revoked.
    _required("secret_hash", LargeBinary),
    _required("role", Text),
    _required("groups", Text),
    _required("created_at", Instant),
    Column("revoked_at", Instant),
)
_index(tokens, "by_name", "name_slot", unique=True)
_index(tokens, "by_secret", "secret_hash", unique=True)

sessions = _table(
    "sessions",
    _key("cookie_hash", LargeBinary),
    _required("name", AnyText),
    _required("roles", Text),
    _required("groups", Text),
    Column("token", BigInteger),  # The named token that has signed in.
    Column("proof", Text),  # Otherwise it ties the session to the server's own token, or to its OpenID provider.
    _required("expires_at", Instant),
)
_index(sessions, "by_expiry", "expires_at")

# Rows are only added, and outlive their instances. So they must never hold a variable, payload or key.
audit = _table(
    "audit",
    _seq(),
    _required("at", Instant),
    _required("actor", AnyText),
    _required("action", Text),
    Column("instance_id", AnyText),
    Column("target", AnyText),
    Column("element_id", AnyText),
    Column("batch_id", AnyText),
    Column("reason", AnyText),
    _required("actor_hash"),
    Column("instance_hash", BigInteger),
    Column("target_hash", BigInteger),
)
_index(audit, "by_actor", "actor_hash", "seq")
_index(audit, "by_instance", "instance_hash", "seq", where="instance_hash IS NOT NULL")
_index(audit, "by_target", "target_hash", "seq", where="target_hash IS NOT NULL")

# The rows that an upgrade has yet to fill in; see `backfills.py`.
backfills = _table("backfills", _key("name", Text), _required("after"), _required("until"))

# Workers and beat

# When beat last ticked ("beat"), and when pruning last began ("prune").
pulses = _table("pulses", _key("name", Text), _required("at", Instant))

# The workers that run, each with the names of its tasks as a JSON list.
workers = _table("workers", _key("id", Text), _required("job_types", Text), _required("seen_at", Instant))

OUTBOX_TABLES = (instances, messages, signals, waiters, start_events, batches, hook_calls)
for _outbox_table in OUTBOX_TABLES:
    _index(_outbox_table, "to_wake", "wake_at", where="wake_at IS NOT NULL")
    _index(_outbox_table, "enqueued", "enqueued_at", where="enqueued_at IS NOT NULL")
