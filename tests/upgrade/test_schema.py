"""The migrations, and what happens on a database with the wrong schema."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from orchestrator import Client, Unavailable
from orchestrator.models import schema
from orchestrator.models.store import Store
from orchestrator.models.tables import metadata
from orchestrator.settings import Settings


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request, tmp_path):
    """Makes stores on databases that have no tables; with a URL, another store on that one."""
    made = []

    def make(url=None):
        if url is None and request.param == "postgresql":
            url = request.getfixturevalue("postgres").new_database(migrated=False)
        made.append(Store(Settings(database_url=url or f"sqlite:///{tmp_path}/{len(made)}.db")))
        return made[-1]

    yield make
    for store in made:
        store.close()


def layout(store):
    """What the database itself says about its tables, partial indexes and all."""
    with store.engine.connect() as connection:
        found = inspect(connection)
        tables = {
            table: (
                [
                    (each["name"], str(each["type"]), each["nullable"], each["default"])
                    for each in found.get_columns(table)
                ],
                found.get_pk_constraint(table)["constrained_columns"],
            )
            for table in found.get_table_names()
        }
        indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND indexname NOT LIKE '%%_schema_%%'"
        if store.sqlite:
            indexes = "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
            indexes += " UNION SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'"
        return tables, sorted(connection.exec_driver_sql(indexes).scalars())


def test_the_named_head_is_the_last_migration():
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_heads() == [schema.HEAD]


def test_the_migrations_give_exactly_the_declared_schema(new_store):
    migrated, declared = new_store(), new_store()
    migrated.upgrade()
    with declared.engine.connect() as connection:
        schema.create(connection)
    assert layout(migrated) == layout(declared)
    with migrated.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_users_own_tables_and_migrations_are_left_alone(new_store):
    store = new_store()
    with store.engine.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
        connection.exec_driver_sql("CREATE TABLE messages AS SELECT 1 AS id")
    store.upgrade()
    with store.engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM alembic_version").all() == [("theirs",)]
    assert {name for name in layout(store)[0] if not name.startswith("orchestrator_")} == {
        "alembic_version",
        "messages",
    }


def test_of_several_upgrades_at_once_one_does_the_work(new_store):
    first = new_store()
    stores, barrier = [first, *(new_store(first.settings.database_url) for _ in range(3))], Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda store: (barrier.wait(), store.upgrade())[1], stores))
    assert sorted(found, key=bool) == [None, schema.HEAD, schema.HEAD, schema.HEAD]


def test_a_later_schema_that_shuts_this_release_out_is_refused(new_store):
    store = new_store()
    store.upgrade()
    with store.engine.connect() as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
        connection.exec_driver_sql("UPDATE orchestrator_catalog SET oldest_schema = '9998'")
    with Client(store.settings.database_url) as client, pytest.raises(Unavailable, match="schema 9998 or later"):
        client.send("paid")
    with pytest.raises(Unavailable, match="Upgrade bpmn-orchestrator"):
        store.upgrade()


def test_postgresql_is_not_migrated_unasked_and_the_same_client_works_afterwards(postgres):
    url = postgres.new_database(migrated=False)
    with Client(url) as client:
        with pytest.raises(Unavailable, match="Run `orchestrator db upgrade`"):
            client.send("paid")
        client._store.upgrade()
        assert client.message(client.send("paid")).state == "pending"


def test_a_sqlite_file_that_is_named_creates_itself(tmp_path):
    with Client(f"sqlite:///{tmp_path}/new/shop.db") as client:
        assert client.message(client.send("paid")).state == "pending"
    assert (tmp_path / "new" / "shop.db").exists()
