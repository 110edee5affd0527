"""Run by pytest without its Django plugin, so that the project does not know that it is being tested."""

import os
from contextlib import contextmanager
from datetime import UTC, datetime
from uuid import uuid4

import django
import pytest
from django.core.management import call_command
from django.db import OperationalError, connection, connections, transaction
from site_config import early_client

from orchestrator import Client, InvalidInput, NotFound
from orchestrator.builder import Process
from orchestrator.canvas import sleep
from orchestrator.django import client
from orchestrator.testing import Sandbox

django.setup()
call_command("migrate", "--run-syncdb")
call_command("orchestrator", "deploy")

outside = Client(os.environ["REAL_URL"])
on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer")


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def sent(name):
    return [each.id for each in outside.messages(name)]


@pytest.fixture
def review():
    """An instance that waits for a user, and that task."""
    instance = outside.start("review")
    outside.set_variables(instance, {})  # It takes the first step, as a worker would.
    return instance, next(outside.waiters(instance)).id


def test_a_request_commits_with_the_block_and_rolls_back_with_a_savepoint():
    with transaction.atomic():
        kept = client.send("nested")
        with rolled_back():
            client.send("nested")
        assert (sent("nested"), [each.id for each in client.messages("nested")]) == ([], [kept])
    with rolled_back():
        client.send_many([{"name": "nested"}] * 2)
        client.signal("nested")
        lost = client.start("review")
    assert sent("nested") == [kept]
    with pytest.raises(NotFound):
        client.instance(lost)


def test_a_request_is_accepted_at_the_commit():
    with transaction.atomic():
        message = client.send("late", ttl=60)
        before_commit = datetime.now(UTC)
    assert outside.message(message).accepted_at >= before_commit


def test_a_transaction_that_is_managed_by_hand_is_joined():
    transaction.set_autocommit(False)
    client.send("by hand")
    transaction.rollback()
    kept = client.send("by hand")
    transaction.commit()
    transaction.set_autocommit(True)
    assert sent("by hand") == [kept]


def test_only_our_alias_and_our_client_join_by_themselves():
    with transaction.atomic("other"):
        first = client.send("alone")
        transaction.set_rollback(True, "other")
    with rolled_back():
        second = early_client.send("alone")
        early_client.send("alone", connection=connection)
    assert sent("alone") == [first, second]


def test_a_connection_without_a_transaction_or_to_another_database_is_refused():
    with pytest.raises(InvalidInput, match="autocommit"):
        client.send("refused", connection=connection)
    with transaction.atomic("other"), pytest.raises(InvalidInput, match="not to the orchestrator's database"):
        client.cancel(outside.start("review"), connection=connections["other"])


CHANGES = {
    "complete": lambda instance, task: client.complete(task, {"at": "100%"}),
    "throw": lambda instance, task: client.throw(task, "lost"),
    "cancel": lambda instance, task: client.cancel(instance),
    "given": lambda instance, task: outside.cancel(instance, connection=connection),
    "repair": lambda instance, task: client.set_variables(instance, {"fine": 2}),
    "suspend": lambda instance, task: client.suspend(instance),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_commits_or_rolls_back_with_the_block(review, change):
    before = list(outside.history(review[0]))
    with rolled_back():
        change(*review)
    with transaction.atomic():
        change(*review)
        seen = list(client.history(review[0]))
        assert list(outside.history(review[0])) == before
    assert list(outside.history(review[0])) == seen != before


def test_a_refusal_leaves_the_transaction_usable(review):
    with transaction.atomic():
        client.complete(review[1])
        with pytest.raises(NotFound):
            client.complete(review[1])
    assert outside.instance(review[0]).state == "completed"


def test_a_batch_and_a_start_can_be_made_and_undone_in_one_block():
    key = str(uuid4())
    with transaction.atomic():
        instance = client.start("review", business_key=key)
        batch = client.suspend_all("review", business_key=key)
        client.cancel(instance)
    assert (outside.instance(instance).state, outside.batch(batch).total) == ("cancelled", 1)


def test_a_canvas_of_a_new_shape_joins_a_block_that_has_a_snapshot():
    with transaction.atomic():
        if connection.vendor == "postgresql":
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        started = [client.run(sleep(1)), client.run(sleep(1)), client.run(sleep(1) | sleep(2))]
    assert [outside.instance(each).state for each in started] == ["active"] * 3


def test_a_block_can_deploy_and_then_start_and_run():
    process = Process("fresh")
    process.user_task("read")
    with transaction.atomic():
        client.deploy(process.to_bpmn())
        started = [client.start("fresh"), client.run(sleep(1), name="fresh_canvas")]
    assert [outside.instance(each).process_id for each in started] == ["fresh", "fresh_canvas"]


@on_postgresql
def test_a_serialisation_failure_is_djangos_own_error(review):
    with rolled_back():
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        outside.set_variables(review[0], {"changed": True})
        with pytest.raises(OperationalError, match="could not serialize"):
            client.complete(review[1])


@on_postgresql
def test_our_own_connections_have_djangos_options():
    with client._store.engine.connect() as own:
        session = own.exec_driver_sql("SELECT current_user, current_schema()").one()
    assert tuple(session) == ("pg_database_owner", "shelf")


def test_a_sandbox_is_private():
    with Sandbox() as sandbox:
        assert list(sandbox.processes()) == []


def test_flush_leaves_our_tables_alone():
    message = client.send("kept")
    call_command("flush", "--no-input")
    assert sent("kept") == [message]
