"""Every store that a release has written opens in this one, and all that waits in it resumes."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine

from orchestrator.models import schema
from orchestrator.models.db.urls import parse_url
from orchestrator.models.store import Store
from orchestrator.settings import Settings
from tests.support.manual_sandbox import ManualSandbox
from tests.upgrade.waiting_store import FIXTURES

REVISIONS = sorted(path.stem for path in FIXTURES.glob("*.sql"))


def copy_to_postgresql(source_url, url, revision):
    """The same rows, in the tables that PostgreSQL had at that revision."""
    source, target, tables = create_engine(source_url), create_engine(parse_url(url)), MetaData()
    with source.connect() as reading, target.begin() as writing:
        config = Config(attributes={"connection": writing})
        config.set_main_option("script_location", str(schema.MIGRATIONS))
        command.upgrade(config, revision)
        tables.reflect(reading)
        for table in tables.tables.values():
            writing.execute(table.delete())
            for stored in reading.execute(table.select()).mappings():
                row = {
                    name: value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
                    for name, value in stored.items()
                }
                writing.execute(table.insert(), row)
            if "seq" in table.c:
                writing.exec_driver_sql(f"SELECT setval('{table.name}_seq_seq', 1000)")
    source.dispose()
    target.dispose()
    store = Store(Settings(database_url=url))
    store.upgrade()
    store.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def stack(request, tmp_path, revision):
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        store.executescript((FIXTURES / f"{revision}.sql").read_text(encoding="utf-8"))
    url = f"sqlite:///{tmp_path}/store.db"
    if request.param == "postgresql":
        source, url = url, request.getfixturevalue("postgres").new_database(migrated=False)
        copy_to_postgresql(source, url, revision)
    with ManualSandbox(url) as opened:
        opened.advance(timedelta(seconds=1))
        yield opened


def test_the_current_schema_has_its_fixture():
    assert schema.HEAD in REVISIONS


@pytest.mark.parametrize(
    "revision", [REVISIONS[0], *(pytest.param(each, marks=pytest.mark.long) for each in REVISIONS[1:-1]), REVISIONS[-1]]
)
def test_all_that_waits_resumes(stack, revision):
    kinds = {"message", "signal", "timer", "condition", "job", "user_task", "join", "cancelled_job"}
    assert {each.kind for each in stack.waiters()} == kinds
    assert [each.element_id for each in stack.tasks(process_id="everything", overdue=False)] == ["approve"]
    ran = []
    for name in ("charge", "remind", "unbook", "touch", "sort"):
        stack.handlers[name] = lambda name=name: ran.append(name)
    stack.handlers["release"] = lambda hold, large: ran.append((hold, len(large)))
    stack.pass_time(60)
    stack.pass_time(86_400, step=7200)

    stack.send("confirm", {"order": "Zoë 07", "sku": "a", "status": "again"}, message_id="delivered")
    stack.send("confirm", {"order": "Zoë 07", "sku": "b", "status": "second"})
    stack.send("round", {"word": "three"})
    stack.send("poke", instance_id="everything")
    stack.send("poke", business_key="b-1")
    stack.signal("go")
    stack.set_variables("everything", {"ready": True, "later": "now"})
    assert [each.code for each in stack.incidents()] == ["bad_key", "step_crashed"]
    for incident in list(stack.incidents()):
        stack.retry(incident.id)
    stack.send("poke", instance_id="halted")
    stack.send("fixed", key="now")
    stack.complete(next(stack.waiters(kind="user_task")).id)
    stack.pass_time(10)

    assert sorted((each.process_id, each.state) for each in stack.instances()) == [
        (name, "completed")
        for name in (*["child"] * 3, "everything", "interrupted", "listener", "nightly", "scanned", "scanned", "wide")
    ]
    variables = stack.instance("everything").variables
    assert (variables["statuses"], variables["said"]) == (["first", "second"], ["one", "two", "three"])
    assert variables["was_held"] is True
    assert {each.state for each in stack.messages()} == {"delivered"}
    assert [ran.count(each) for each in ("charge", "remind", "unbook", "touch", ("h-1", 600))] == [1, 2, 1, 12, 1]
    assert next(stack.history("everything")).event == "started"
    assert [each.id for each in stack.instances(where={"order": "Zoë 07"})] == ["everything"]
    assert "delivered" in [each.id for each in stack.messages(key="a")]
    assert all(each.outcome for each in stack.instances())
