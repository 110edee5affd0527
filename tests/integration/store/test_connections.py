"""Calls inside the user's own transaction, and databases that cannot be used."""

import asyncio
import subprocess
import sys
from datetime import timedelta

import pytest
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from orchestrator import Client, InvalidInput, Unavailable
from orchestrator.models.db import liveness, postgres
from orchestrator.models.db.urls import parse_url
from orchestrator.models.hooks import Before
from tests.conftest import available
from tests.support.drawing import bpmn, catch, correlation_key, learns, message, on, process, receive, row
from tests.support.manual_sandbox import ManualSandbox
from tests.support.servers import Postgres, free_port

pytestmark = pytest.mark.long

MODEL = bpmn(
    message("paid", "=id"),
    process("payment", row(receive("wait", "paid"))),
    process("runner", row(catch("ready", on("signal", "go")))),
)


@pytest.fixture
def stack(database_url):
    with ManualSandbox(database_url) as made:
        made.deploy(MODEL)
        yield made


@pytest.fixture(params=["connection", "session"])
def theirs(request, database_url):
    engine = create_engine(parse_url(database_url))
    with Session(engine) if request.param == "session" else engine.connect() as opened:
        yield opened
    engine.dispose()


def test_calls_commit_with_the_users_work(stack, theirs):
    instance = stack.start("payment", {"id": 1}, connection=theirs)
    stack.send("paid", {"amount": 5}, key=1, connection=theirs)
    assert (list(stack.instances()), list(stack.messages()), stack.queue) == ([], [], [])
    theirs.commit()
    stack.beat()
    stack.work()
    assert (stack.state(instance), stack.instance(instance).variables["amount"]) == ("completed", 5)


def test_calls_roll_back_with_the_users_work(stack, theirs):
    runner = stack.started("runner")
    stack.start("payment", {"id": 1}, connection=theirs)
    stack.send_many([{"name": "paid", "key": 1}], connection=theirs)
    stack.signal("go", connection=theirs)
    theirs.rollback()
    theirs.commit()
    stack.pass_time(10)
    assert ([(each.id, each.state) for each in stack.instances()], list(stack.messages())) == ([(runner, "active")], [])


def test_acceptance_is_the_users_commit(stack, theirs):
    sent = stack.send("paid", key=1, ttl=60, connection=theirs)
    stack.advance(90)
    theirs.commit()
    accepted = stack.message(sent)
    assert (accepted.accepted_at, accepted.expires_at) == (stack.now, stack.now + timedelta(seconds=60))


def test_a_signal_reaches_those_who_began_to_wait_before_the_users_commit(postgres_url):
    engine = create_engine(parse_url(postgres_url))
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        with engine.begin() as connection:
            stack.signal("go", connection=connection)
            runner = stack.started("runner")
        stack.pass_time(5)
        assert stack.state(runner) == "completed"
    engine.dispose()


def test_a_connection_to_another_database_is_refused(stack, tmp_path):
    with Client(f"sqlite:///{tmp_path}/other.db") as other:
        other.send("unrelated")
    for url in ("sqlite://", f"sqlite:///{tmp_path}/other.db"):
        with create_engine(url).connect() as connection, pytest.raises(InvalidInput, match="not to the orchestrator"):
            stack.send("paid", connection=connection)
    with pytest.raises(InvalidInput, match="Connection or Session, not Engine"):
        stack.send("paid", connection=create_engine("sqlite://"))


def test_a_sender_sees_a_deployment_that_another_client_has_made(postgres_url):
    keys = correlation_key("order", {"paid": "order"})
    with Client(postgres_url) as sender, Client(postgres_url) as deployer:
        deployer.deploy(MODEL)
        before = [sender.message(sender.send("paid", {"order": 1})) for _ in range(2)]
        deployer.deploy(bpmn(keys, process("order", row(receive("wait", "paid")), learns("order", "id"))))
        after = sender.message(sender.send("paid", {"order": 1}))
        assert len(list(sender.messages())) == 3
    lifetimes = [each.expires_at - each.accepted_at for each in (*before, after)]
    assert lifetimes == [timedelta(minutes=1), timedelta(minutes=1), timedelta(hours=24)]


def test_the_same_client_works_again_after_an_outage():
    with available(Postgres) as server, Client(server.new_database()) as client:
        client.send("paid", message_id="before")
        server.stop()
        with pytest.raises(Unavailable, match=f"127.0.0.1:{server.port}"):
            client.send("paid", message_id="during")
        server.start()
        client.send("paid", message_id="after")
        server.stop()
        server.start()
        assert [each.id for each in client.messages()] == ["before", "after"]


def test_statements_can_go_unprepared_for_a_pooler(postgres_url):
    with Client(f"{postgres_url}?prepare_threshold=none") as client:
        for _ in range(10):
            client.send("paid")
        with client._store.engine.connect() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar() == 0


@pytest.mark.parametrize(
    ("url", "error", "cause"),
    [
        ("postgresql://user:hunter2@127.0.0.1:{port}/shop", Unavailable, "refused"),
        ("postgres://user@127.0.0.1:{port}/shop?password=hunter2", Unavailable, "refused"),
        ("mysql://user:hunter2@127.0.0.1/shop", InvalidInput, "PostgreSQL or SQLite, not mysql"),
        ("postgresql://user:a@hunter2@127.0.0.1:{port}/shop", InvalidInput, "%40"),
        ("postgresql://127.0.0.1:{port}/shop?password=a@hunter2", InvalidInput, "%40"),
        ("postgresql://127.0.0.1:{port}/shop&password=hunter2", InvalidInput, "ambiguous"),
        ("postgresql://127.0.0.1:{port}/shop?sslmode=require?password=hunter2", InvalidInput, "ambiguous"),
        ("postgresql://127.0.0.1:{port}/shop?password=a&hunter2=b", Unavailable, "an option"),
        ("postgresql://user:hunter2@127.0.0.1:{port}/shop?port=x", InvalidInput, "an option"),
        ("sqlite://user:hunter2@127.0.0.1/shop", InvalidInput, "a host"),
        ("user:hunter2 at home", InvalidInput, "cannot be read"),
        ("sqlite:///{folder}/text.txt", Unavailable, "not a database"),
        ("sqlite:///{folder}/text.txt/store.db", Unavailable, "cannot be opened"),
    ],
)
def test_a_database_that_cannot_be_used_gets_one_line_without_its_password(tmp_path, url, error, cause):
    (tmp_path / "text.txt").write_text("This is not a database. " * 20)
    with pytest.raises(error, match=cause) as raised:
        Client(url.format(port=free_port(), folder=tmp_path)).send("paid")
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)
    assert raised.value.__cause__ is None


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
def test_async_code_can_lend_its_transaction(postgres_url, driver):
    async def pay(client):
        engine = create_async_engine(parse_url(postgres_url).set(drivername=f"postgresql+{driver}"))
        async with AsyncSession(engine) as session, session.begin():
            await session.run_sync(lambda sync: client.start("payment", {"id": 1}, connection=sync))
            await session.run_sync(lambda sync: client.send("paid", key=1, connection=sync))
        await engine.dispose()

    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        asyncio.run(pay(stack))
        stack.pass_time(5)
        assert [each.state for each in stack.instances()] == ["completed"]


def test_a_refused_batch_leaves_nothing_in_the_users_transaction(stack, theirs):
    stack.send("paid", message_id="taken")
    with pytest.raises(InvalidInput, match="belongs to"):
        stack.send_many([{"name": "paid"}, {"name": "other", "message_id": "taken"}], connection=theirs)
    theirs.commit()
    assert [each.id for each in stack.messages()] == ["taken"]


def test_a_connection_in_autocommit_mode_is_refused_unless_it_has_begun_by_hand(stack, database_url):
    engine = create_engine(parse_url(database_url), poolclass=NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        with pytest.raises(InvalidInput, match="autocommit"):
            stack.start("runner", connection=connection)
        connection.exec_driver_sql("BEGIN")
        instance = stack.start("runner", connection=connection)
        connection.exec_driver_sql("COMMIT")
    assert [each.id for each in stack.instances()] == [instance]


FORKING = """
import os, sys
from orchestrator import Client

client = Client(sys.argv[1])
client.send("paid", message_id="parent")
(has_sent, sent), (has_closed, closed) = os.pipe(), os.pipe()
if (child := os.fork()) == 0:
    client.send("paid", message_id="before")
    os.write(sent, b".")
    os.read(has_closed, 1)
    client.send("paid", message_id="after")
    os._exit(0)
os.read(has_sent, 1)
client.close()
os.write(closed, b".")
os.waitpid(child, 0)
"""


def test_what_a_forked_child_sends_outlives_its_parents_client(database_url):
    subprocess.run([sys.executable, "-c", FORKING, database_url], check=True, timeout=60)
    with Client(database_url) as client:
        assert [each.id for each in client.messages()] == ["parent", "before", "after"]


def test_a_closed_connection_is_refused(stack, database_url):
    connection = create_engine(parse_url(database_url), poolclass=NullPool).connect()
    connection.close()
    with pytest.raises(InvalidInput, match="closed"):
        stack.send("paid", connection=connection)


def test_a_frozen_server_is_told_from_a_slow_statement(monkeypatch):
    monkeypatch.setattr(liveness, "SILENCE", 0.1)
    with available(Postgres) as server, Client(server.new_database()) as client:
        assert client._store.peek(lambda tx: tx.scalar(text("SELECT 1 FROM pg_sleep(0.5)"))) == 1
        server.freeze()
        with pytest.raises(Unavailable, match="does not answer"):
            client.send("paid")
        server.thaw()
        assert client.message(client.send("paid")).state == "pending"


def test_a_transaction_that_freezes_loses_its_tree_and_changes_nothing(postgres_url, monkeypatch):
    with ManualSandbox(postgres_url) as frozen, Client(postgres_url) as other:
        frozen.deploy(MODEL)
        instance_id = frozen.started("runner")

        def another_needs_the_tree():
            monkeypatch.undo()
            other.set_variables(instance_id, {"other": 1})

        monkeypatch.setattr(postgres, "_BEGIN_WRITE", postgres._BEGIN_WRITE.replace("'60s'", "'2s'"))
        with frozen.before(Before.COMMIT, another_needs_the_tree), pytest.raises(Unavailable):
            frozen.set_variables(instance_id, {"frozen": 1})
        assert other.instance(instance_id).variables == {"other": 1}
