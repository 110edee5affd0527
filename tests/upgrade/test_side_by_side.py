"""What this release does with the schema, the data and the tasks of a later one."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import MISSING, fields
from pathlib import Path

import pytest
from sqlalchemy import func, select, text, update

from orchestrator import Client, Unavailable
from orchestrator.models import schema, store, tables
from orchestrator.models.store import Store
from orchestrator.publishing import TASK_NAMES
from orchestrator.settings import Settings
from orchestrator.tasks.doctor import examine
from tests.support import drawing as d
from tests.support.manual_sandbox import ManualSandbox
from tests.support.waiting import eventually
from tests.upgrade.next_release import NEW_COLUMNS, NEXT, become, write_migration

ORDER = d.bpmn(d.process("order", d.row(d.receive("wait", "paid"), d.job("ship"))))


def upgrade(url):
    with closing(Store(Settings(database_url=url))) as upgrading:
        return upgrading.upgrade()


@pytest.fixture
def upgrade_by_next_release(tmp_path):
    def run(url, statements=(), oldest=schema.OLDEST):
        with pytest.MonkeyPatch.context() as patch:
            write_migration(tmp_path, NEXT, statements)
            become(patch.setattr, tmp_path, oldest=oldest)
            upgrade(url)

    return run


@pytest.fixture
def stack(database_url):
    with ManualSandbox(database_url) as opened:
        opened.deploy(ORDER)
        opened.handlers["ship"] = lambda: None
        yield opened


# The schema


def test_a_later_schema_that_only_expands_is_used_and_left_as_it_is(stack, database_url, upgrade_by_next_release):
    order = stack.started("order")
    upgrade_by_next_release(database_url, NEW_COLUMNS)
    stack._store.write(lambda tx: tx.change(text("DROP INDEX orchestrator_messages_kept")))  # As a later release may.
    stack.send("paid")
    stack.work()
    assert upgrade(database_url) == NEXT
    with Client(database_url) as restarted:
        assert restarted.instance(order).state == "completed"
        assert examine(restarted)[1].detail == f"It is {NEXT}, which still admits this release's {schema.HEAD}."
        assert restarted._store.peek(lambda tx: restarted._store.database.missing_indexes(tx.connection))


@pytest.mark.parametrize("call", ["send", "start", "join", "write", "upgrade"])
def test_a_running_client_writes_nothing_once_it_is_shut_out(database_url, upgrade_by_next_release, call):
    with Client(database_url) as client, client._store.engine.connect() as connection:
        connection.execution_options(isolation_level="SERIALIZABLE")
        client.deploy(ORDER)
        client.send("paid")
        upgrade_by_next_release(database_url, oldest=NEXT)
        calls = {
            "send": lambda: client.send("paid"),
            "start": lambda: client.start("order"),
            "join": lambda: client.send("paid", connection=connection),
            "write": lambda: client._store.write(lambda tx: tx.change(tables.messages.delete())),
            "upgrade": client._store.upgrade,
        }
        for _ in range(2):
            with pytest.raises(Unavailable, match=f"needs a release with schema {NEXT} or later"):
                calls[call]()
        counts = [
            connection.scalar(select(func.count()).select_from(each)) for each in (tables.messages, tables.instances)
        ]
        assert counts == [1, 0]


def test_the_job_of_a_worker_that_is_shut_out_uses_no_attempt(
    stack, database_url, upgrade_by_next_release, monkeypatch
):
    order = stack.started("order")
    stack.handlers["ship"] = lambda: upgrade_by_next_release(database_url, oldest=NEXT)
    stack.send("paid")
    with pytest.raises(schema.ReleaseTooOld):
        stack.work()
    monkeypatch.setattr(schema, "HEAD", NEXT)
    stack.handlers["ship"] = lambda: None
    stack.pass_time(120, step=20)
    assert stack.state(order) == "completed"
    assert [each.event for each in stack.history(order) if "attempt" in each.event] == ["attempt_interrupted"]


@contextmanager
def long_transaction(client, sql):
    with client._store.engine.connect() as connection:
        connection.exec_driver_sql(f"BEGIN; {sql}")
        yield
        connection.exec_driver_sql("ROLLBACK")


def waits_for_a_lock(client):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    return client._store.peek(lambda tx: tx.scalar(text(waiting)))


def test_a_migration_that_meets_a_long_transaction_lets_traffic_pass(postgres_url, upgrade_by_next_release):
    with Client(postgres_url) as client, ThreadPoolExecutor(1) as pool:
        client.deploy(ORDER)
        with long_transaction(client, "SELECT FROM orchestrator_messages"):
            upgrading = pool.submit(upgrade_by_next_release, postgres_url, NEW_COLUMNS)
            eventually(lambda: waits_for_a_lock(client), "the migration")
            assert client.message(client.send("paid")).state == "pending"
            assert not upgrading.done()
        upgrading.result()
    assert upgrade(postgres_url) == NEXT


def test_a_migration_that_never_gets_its_locks_changes_nothing(postgres_url, upgrade_by_next_release, monkeypatch):
    monkeypatch.setattr(store, "UPGRADE_TIMEOUT", 0)
    with (
        Client(postgres_url) as client,
        long_transaction(client, "SELECT FROM orchestrator_messages"),
        pytest.raises(Unavailable, match=r"gave up.*pg_stat_activity"),
    ):
        upgrade_by_next_release(postgres_url, NEW_COLUMNS)
    assert upgrade(postgres_url) == schema.HEAD


def test_an_index_is_built_beside_the_traffic_and_again_after_an_interruption(postgres_url):
    builder = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with Client(postgres_url) as client, ThreadPoolExecutor(2) as pool:
        client._store.peek(lambda tx: tx.change(text("DROP INDEX orchestrator_messages_kept")))
        with long_transaction(client, "DELETE FROM orchestrator_messages"):
            interrupted = pool.submit(upgrade, postgres_url)
            eventually(lambda: waits_for_a_lock(client), "the index")
            assert client.message(client.send("paid")).state == "pending"
            client._store.peek(lambda tx: tx.all(text(f"SELECT pg_cancel_backend(pid) {builder}")))
            assert isinstance(interrupted.exception(), Unavailable)
        assert "orchestrator_messages_kept is not built" in examine(client)[1].detail
        assert list(pool.map(upgrade, [postgres_url] * 2)) == [schema.HEAD] * 2
        assert examine(client)[1].ok


def test_no_query_reads_a_table_with_a_star():
    star = re.compile(r"\b\w+\)?\.\*[ ,\n\"]|(?:SELECT|RETURNING) \*(?: FROM (?:\{\w+\.name\}|orchestrator_)|\")")
    sources = Path(tables.__file__).parent.rglob("*.py")
    assert [(path.name, found) for path in sources for found in star.findall(path.read_text())] == []


# Stored JSON


def replace_in(stack, column, old, new):
    changed = update(column.table).where(column.contains(old, autoescape=True))
    assert stack._store.write(lambda tx: tx.change(changed.values({column: func.replace(column, old, new)})))


def test_an_unknown_key_survives_a_step(stack):
    order = stack.started("order")
    stack.send("paid")
    stack.handlers["ship"] = lambda: 1 / 0
    stack.work()
    replace_in(stack, tables.waiters.c.state, '"notes":{', '"notes":{"trace":[7],')
    stack.pass_time(5)
    assert next(stack.waiters(order)).attempt == 2
    assert '"trace":[7]' in stack._store.read(lambda tx: tx.scalar(select(tables.waiters.c.state)))


@pytest.mark.parametrize(
    ("waiting", "column", "old", "new"),
    [
        (False, tables.instances.c.step, '"enter"', '"teleport"'),
        (False, tables.tracks.c.state, '"role":', '"colour":1,"role":'),
        (True, tables.tracks.c.state, '"role":"', '"role":"new_'),
        (True, tables.tracks.c.state, '"element":"wait"', '"element":"wait","notes":{"!frozen":true}'),
    ],
    ids=["verb", "key", "role", "essential key"],
)
def test_work_that_only_a_later_release_can_read_waits_for_one(stack, caplog, waiting, column, old, new):
    order = stack.started("order") if waiting else stack.start("order")
    stack.send("paid", instance_id=order)
    replace_in(stack, column, old, new)
    stack.pass_time(300, step=30)
    with pytest.raises(Unavailable, match=r"A later release has stored .* Upgrade"):
        stack.cancel(order)
    assert [each.state for each in stack.messages()] in (["pending"], ["held"])

    replace_in(stack, column, new, old)
    stack.pass_time(30)
    assert stack.state(order) == "completed"


def test_a_model_that_only_a_later_release_can_read_holds_up_no_other(stack, database_url):
    stack.deploy(d.bpmn(d.process("novel", d.row(d.job("ship")))))
    novel, order = stack.start("novel"), stack.start("order")
    replace_in(stack, tables.resources.c.compiled, '"id":"novel"', '"id":"novel","magic":true')
    stack._store.close()
    stack.send("paid")
    stack.pass_time(300, step=30)
    assert stack.state(order) == "completed"

    replace_in(stack, tables.resources.c.compiled, ',"magic":true', "")
    stack.pass_time(30)
    assert stack.state(novel) == "completed"


# Tasks

REQUIRED_FIELDS = {
    "orchestrator.advance": ["tree"],
    "orchestrator.route_message": ["message"],
    "orchestrator.route_messages": ["first", "last"],
    "orchestrator.recheck_held": ["messages"],
    "orchestrator.fan_out_signal": ["signal"],
    "orchestrator.notify_tree": ["signal", "tree"],
    "orchestrator.fire_timers": ["tree"],
    "orchestrator.start_by_timer": ["start_event"],
    "orchestrator.run_job": ["tree", "waiter", "type"],
    "orchestrator.sweep": ["before"],
    "orchestrator.prune_batch": ["before"],
    "orchestrator.run_hook": ["call", "task"],
}


def test_a_new_field_of_a_task_has_a_default_and_no_required_one_goes():
    required = {
        name: [each.name for each in fields(kind) if each.default is MISSING] for kind, name in TASK_NAMES.items()
    }
    assert {name: required.get(name) for name in REQUIRED_FIELDS} == REQUIRED_FIELDS
