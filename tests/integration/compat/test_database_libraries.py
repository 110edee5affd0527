import sqlite3

import psycopg
import pytest
from sqlalchemy import StaticPool, column, create_engine, event, select, text

from orchestrator.compat.psycopg import BriefCursor, MonitoredConnection, NoAnswer
from orchestrator.compat.sqlalchemy import before_commit, engine_like, is_autocommit
from orchestrator.models.db.urls import parse_url


class Impatient(MonitoredConnection):
    frozen, asked = False, 0

    def silence_limit(self):
        return 0.01

    def is_frozen(self):
        self.asked += 1
        return self.frozen


@pytest.fixture
def engine():
    engine = create_engine("sqlite://", poolclass=StaticPool)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE notes (note TEXT)"))
    yield engine
    engine.dispose()


def add_note(connection):
    connection.execute(text("INSERT INTO notes VALUES ('written')"))


def count_notes(connection):
    return connection.scalar(text("SELECT count(*) FROM notes"))


def fail(connection):
    raise RuntimeError


def test_psycopg_resumes_a_statement_while_its_server_is_silent(postgres):
    with Impatient.connect(postgres.url("postgres"), autocommit=True) as connection:
        assert connection.execute("SELECT 1 FROM pg_sleep(0.3)").fetchone() == (1,)
        assert connection.asked
        connection.frozen = True
        with pytest.raises(NoAnswer):
            connection.execute("SELECT pg_sleep(2)")
        assert connection.closed


def test_the_brief_description_has_the_names_and_types_of_psycopgs_own(postgres):
    query = "SELECT 1 AS number, 'a' AS größe"
    with psycopg.connect(postgres.url("postgres"), client_encoding="utf8") as connection:
        brief, full = BriefCursor(connection).execute(query), connection.execute(query)
        assert [each[:2] for each in brief.description] == [(each.name, each.type_code) for each in full.description]
        assert {len(each) for each in brief.description} == {len(each) for each in full.description}
        assert brief.execute("SET jit = off").description is None


def test_engines_like_one_template_share_compiled_statements_but_no_data(engine):
    compiled, statement = {}, select(column("user_version")).select_from(text("pragma_user_version"))
    engines = [engine_like(engine, lambda: sqlite3.connect(":memory:"), compiled) for _ in range(2)]
    with engines[0].connect() as first, engines[1].connect() as second:
        first.exec_driver_sql("PRAGMA user_version = 7")
        assert (first.scalar(statement), second.scalar(statement), len(compiled)) == (7, 0, 1)
    for each in engines:
        each.dispose()


def test_a_callback_runs_in_the_transaction_that_commits_and_in_no_later_one(engine):
    with engine.connect() as connection:
        for end in (connection.rollback, connection.commit):
            connection.begin()
            before_commit(connection, add_note)
            end()
        connection.begin().commit()
        connection.connection.rollback()  # This would undo a note that was written after the commit.
        assert count_notes(connection) == 1


def test_a_callback_that_raises_rolls_its_transaction_back(engine):
    with engine.connect() as connection:
        add_note(connection)
        before_commit(connection, fail)
        with pytest.raises(RuntimeError):
            connection.commit()
        connection.rollback()
        assert count_notes(connection) == 0


def test_sqlalchemy_itself_does_not_roll_back_a_commit_that_raised(engine):
    with engine.connect() as connection:
        add_note(connection)
        event.listen(connection, "commit", fail)
        with pytest.raises(RuntimeError):
            connection.commit()
        connection.rollback()
        assert count_notes(connection) == 1


def test_the_driver_tells_whether_each_statement_commits(database_url):
    engine = create_engine(parse_url(database_url))
    with engine.connect() as ordinary, engine.connect().execution_options(isolation_level="AUTOCOMMIT") as automatic:
        assert (is_autocommit(ordinary), is_autocommit(automatic)) == (False, True)
        automatic.exec_driver_sql("BEGIN")
        assert not is_autocommit(automatic)
        automatic.exec_driver_sql("ROLLBACK")
    engine.dispose()
