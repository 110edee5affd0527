"""An error that ends the caller's transaction reaches the caller as its own, so that its retry loop works."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from orchestrator import Client, Unavailable
from orchestrator.models.db.urls import parse_url
from tests.support.servers import free_port


@pytest.fixture
def client(postgres_url):
    with Client(postgres_url) as opened:
        yield opened


@pytest.fixture
def engine(postgres_url):
    made = create_engine(parse_url(postgres_url), isolation_level="SERIALIZABLE")
    yield made
    made.dispose()


@pytest.fixture(params=["connection", "session"])
def theirs(request, engine):
    with Session(engine) if request.param == "session" else engine.connect() as opened:
        yield opened


def test_a_serialisation_failure_can_be_retried(client, theirs):
    theirs.execute(text("SELECT 1"))
    client.send("paid", message_id="same")
    with pytest.raises(OperationalError) as raised:
        client.send("paid", {"card": "private"}, message_id="same", connection=theirs)
    assert (raised.value.orig.sqlstate, "[parameters" in str(raised.value)) == ("40001", False)
    theirs.rollback()
    client.send_many([{"name": "paid", "message_id": each} for each in ("same", "next")], connection=theirs)
    theirs.commit()
    assert [each.id for each in client.messages()] == ["same", "next"]


def test_a_serialisation_failure_at_the_commit_can_be_retried(client, engine, theirs):
    with engine.begin() as other:
        other.execute(text("CREATE TABLE seats (number int)"))
    take_seat = text("INSERT INTO seats SELECT count(*) FROM seats")
    with engine.begin() as other:
        other.execute(take_seat)
        theirs.execute(take_seat)
        client.send("booked", message_id="first try", connection=theirs)
    with pytest.raises(OperationalError) as raised:
        theirs.commit()
    assert raised.value.orig.sqlstate == "40001"
    theirs.rollback()
    theirs.execute(take_seat)
    client.send("booked", message_id="second try", connection=theirs)
    theirs.commit()
    assert [each.id for each in client.messages()] == ["second try"]
    assert theirs.scalars(text("SELECT number FROM seats ORDER BY 1")).all() == [0, 1]


def test_a_deadlock_is_the_callers_own(client, engine):
    def finish(connection, message_id):
        try:
            client.send("paid", message_id=message_id, connection=connection)
        except OperationalError as error:
            return error.orig.sqlstate
        finally:
            connection.rollback()
        return "sent"

    with engine.connect() as one, engine.connect() as two, ThreadPoolExecutor(2) as threads:
        client.send("paid", message_id="a", connection=one)
        client.send("paid", message_id="b", connection=two)
        assert sorted(threads.map(finish, (one, two), "ba")) == ["40P01", "sent"]


def test_a_lock_timeout_is_the_callers_own(client, engine, theirs):
    with engine.connect() as other:
        client.send("paid", message_id="same", connection=other)
        theirs.execute(text("SET LOCAL lock_timeout = 10"))
        with pytest.raises(OperationalError) as raised:
            client.send("paid", message_id="same", connection=theirs)
    assert raised.value.orig.sqlstate == "55P03"


def test_an_outdated_snapshot_on_sqlite_is_the_callers_own(tmp_path):
    engine = create_engine(url := f"sqlite:///{tmp_path}/store.db")
    with Client(url) as client, engine.connect() as theirs:
        client.send("paid")
        theirs.exec_driver_sql("BEGIN")
        theirs.exec_driver_sql("SELECT * FROM orchestrator_catalog").all()
        client.send("paid")
        with pytest.raises(OperationalError, match="locked"):
            client.send("paid", connection=theirs)
    engine.dispose()


def test_a_database_out_of_reach_is_still_unavailable(client, engine, postgres):
    with engine.connect() as theirs:
        postgres.execute(f"SELECT pg_terminate_backend({theirs.scalar(text('SELECT pg_backend_pid()'))}, 10000)")
        with pytest.raises(Unavailable):
            client.send("paid", connection=theirs)
    with Session(create_engine(engine.url.set(port=free_port()))) as theirs, pytest.raises(Unavailable):
        client.send("paid", connection=theirs)
