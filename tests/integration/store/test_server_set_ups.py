"""PostgreSQL as it is run in production: with failover, behind PgBouncer, and with settings of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from sqlalchemy import NullPool, create_engine, text

from orchestrator import Client, InvalidInput, Unavailable
from orchestrator.models import schema
from orchestrator.models.db import liveness
from orchestrator.models.db.urls import parse_url
from tests.conftest import available
from tests.support.drawing import bpmn, catch, job, message, on, process, receive, row, timer
from tests.support.manual_sandbox import ManualSandbox
from tests.support.servers import PgBouncer, Postgres, Standby
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

TEXT = "Zoë's \\ 5 € 🎁"
STEPS = receive("wait", "paid"), catch("pause", timer("PT5S")), catch("ready", on("signal", "go")), job("ship")
MODEL = bpmn(message("paid", "=id"), process("order", row(*STEPS)))


def orders_complete(url, count=1):
    with ManualSandbox(url) as stack:
        stack.handlers["ship"] = lambda: {"shipped": TEXT}
        stack.deploy(MODEL)
        orders = [stack.started("order", {"id": f"{TEXT}{n}"}, business_key=TEXT) for n in range(count)]
        stack.send_many({"name": "paid", "key": f"{TEXT}{n}", "payload": {"note": TEXT}} for n in range(count))
        stack.work()
        stack.pass_time(5)
        stack.signal("go")
        stack.work()
        found = [(each.state, each.business_key, each.variables) for each in map(stack.instance, orders)]
    assert found == [("completed", TEXT, {"id": f"{TEXT}{n}", "note": TEXT, "shipped": TEXT}) for n in range(count)]


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchone()[0]


def configure(url, setting):
    execute(url.rpartition("/")[0] + "/postgres", f"ALTER DATABASE {parse_url(url).database} SET {setting}")


def upgrade(url):
    with Client(url) as client:
        client._store.upgrade()


def connect(url):
    return create_engine(parse_url(url), poolclass=NullPool).connect()


# Failover


def test_connections_that_have_become_read_only_leave_the_pool(postgres_url):
    configure(postgres_url, "default_transaction_read_only = on")
    with Client(postgres_url) as client:
        with pytest.raises(Unavailable, match="read-only"):
            client.send("paid", message_id="refused")
        with ExitStack() as several:
            for _ in range(3):
                several.enter_context(client._store.engine.connect())
        configure(postgres_url, "default_transaction_read_only = off")
        for number in range(4):
            client.send("paid", message_id=number)
        assert [each.id for each in client.messages()] == ["0", "1", "2", "3"]


def test_a_client_with_several_hosts_follows_the_primary():
    with available(Postgres) as primary:
        name = parse_url(primary.new_database()).database
        with Standby(primary) as standby:
            hosts = f"host=127.0.0.1:{standby.port}&host=127.0.0.1:{primary.port}"
            with Client(f"postgresql://test@/{name}?{hosts}") as client:
                client.send("paid", message_id="before")
                eventually(lambda: execute(standby.url(name), "SELECT count(*) FROM orchestrator_messages"), "the copy")
                primary.stop()
                with pytest.raises(Unavailable, match=f"at 127.0.0.1:{standby.port},127.0.0.1:{primary.port}/"):
                    client.send("paid", message_id="during")
                standby.promote()
                client.send("paid", message_id="after")
                assert [each.id for each in client.messages()] == ["before", "after"]


# PgBouncer


@pytest.fixture(scope="module")
def pooler(postgres):
    with available(PgBouncer, postgres) as server:
        yield server


def test_everything_works_through_transaction_pooling(postgres, pooler):
    url = pooler.url_for(postgres.new_database(migrated=False))
    upgrade(url)
    orders_complete(url, count=8)

    def send(name):
        with Client(url) as client:
            return [client.message(client.send(name)).name for _ in range(12)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(send, "abc")) == [[name] * 12 for name in "abc"]


def test_statements_are_prepared_without_a_pooler_or_when_the_url_asks(postgres_url, pooler):
    def prepares(url):
        with Client(url) as client, client._store.engine.connect() as connection:
            return connection.connection.driver_connection.prepare_threshold

    pooled = pooler.url_for(postgres_url)
    assert [prepares(url) for url in (postgres_url, pooled, f"{pooled}?prepare_threshold=2")] == [5, None, 2]


def test_a_prepared_statement_that_is_lost_names_the_setting(postgres_url, pooler):
    url = pooler.url_for(postgres_url)
    with Client(f"{url}?prepare_threshold=2") as client:
        for _ in range(5):
            client.send("paid")
        execute(url, "DEALLOCATE ALL")  # The pool has one server connection so far.
        with pytest.raises(Unavailable, match="prepare_threshold=none"):
            client.send("paid")


def test_a_frozen_server_behind_a_pooler_is_told_from_a_slow_statement(monkeypatch):
    monkeypatch.setattr(liveness, "SILENCE", 0.1)
    with available(Postgres) as server, available(PgBouncer, server) as pooler:
        client = Client(pooler.url_for(server.new_database()))
        assert client._store.peek(lambda tx: tx.scalar(text("SELECT 1 FROM pg_sleep(0.5)"))) == 1
        server.freeze()
        with pytest.raises(Unavailable, match="does not answer"):
            client.send("paid")
        server.thaw()
        assert client.message(client.send("paid")).state == "pending"
        client.close()


# Settings


def test_the_settings_of_a_database_do_not_matter(postgres_url):
    for setting in (
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Pacific/Kiritimati'",
        "client_encoding = LATIN1",
        "bytea_output = escape",
        "standard_conforming_strings = off",
        "default_transaction_isolation = serializable",
    ):
        configure(postgres_url, setting)
    orders_complete(f"{postgres_url}?client_encoding=latin1")


def test_a_repeated_id_counts_once_where_transactions_are_serialisable_by_default(postgres_url):
    configure(postgres_url, "default_transaction_isolation = serializable")
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with Client(postgres_url) as client, ThreadPoolExecutor(1) as thread, connect(postgres_url) as first:
        client.deploy(MODEL)
        client.send("paid", message_id="same", connection=first)
        second = thread.submit(client.send, "paid", message_id="same")
        eventually(lambda: execute(postgres_url, waiting), "the second sender to wait for the first")
        first.commit()
        assert [second.result()] == [each.id for each in client.messages()]


def database_in(postgres, encoding, name):
    postgres.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    return postgres.url(name)


def test_a_database_without_an_encoding_works(postgres):
    url = database_in(postgres, "SQL_ASCII", "plain_bytes")
    upgrade(url)
    orders_complete(url)


def test_an_encoding_that_lacks_characters_is_named(postgres):
    url = database_in(postgres, "LATIN1", "western")
    with pytest.raises(Unavailable, match=r"server_encoding LATIN1.*UTF8"):
        upgrade(url)
    with connect(url) as connection:
        assert schema.revision(connection) is None
        schema.create(connection)
        connection.commit()
    upgrade(url)  # A store that is there already stays usable.
    with Client(url) as client:
        with pytest.raises(InvalidInput, match=r"server_encoding.*UTF8"):
            client.send("paid", {"note": TEXT})
        client.send("paid", {"note": "Zoë"})
        assert [each.payload for each in client.messages()] == [{"note": "Zoë"}]


def test_a_store_can_have_a_schema_of_its_own(postgres):
    plain = postgres.new_database(migrated=False)
    url = f"{plain}?options=-csearch_path%3Dflows"
    with pytest.raises(Unavailable, match=r"search_path \(flows\)"):
        upgrade(url)
    execute(plain, "CREATE SCHEMA flows")
    upgrade(url)
    orders_complete(url)
    with Client(plain) as client, pytest.raises(Unavailable, match=r"in schema flows.*search_path"):
        client.send("paid")


@pytest.mark.parametrize("setting", ["search_path = shop", "client_encoding = LATIN1"])
def test_a_setting_of_the_callers_connection_is_named_and_its_transaction_goes_on(postgres_url, setting):
    with Client(postgres_url) as client, connect(postgres_url) as theirs:
        theirs.exec_driver_sql(f"SET {setting}")
        with pytest.raises(InvalidInput, match=setting.split()[0]):
            client.send("paid", {"note": TEXT}, connection=theirs)
        theirs.exec_driver_sql("RESET ALL")
        client.send("paid", {"note": TEXT}, connection=theirs)
        theirs.commit()
        assert [each.payload for each in client.messages()] == [{"note": TEXT}]
