"""User tasks that were open before there was an index of them."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.manual_sandbox import ManualSandbox
from tests.upgrade.test_stored_formats import copy_to_postgresql
from tests.upgrade.waiting_store import FIXTURES

PEOPLE = '{"notes":{"assignee":"ann","form_key":null,"candidate_users":["bob"],"candidate_groups":["sales"]}}'


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_each_filter_finds_a_task_of_schema_0001(request, tmp_path, database):
    with closing(sqlite3.connect(tmp_path / "store.db")) as store, store:
        store.executescript((FIXTURES / "0001.sql").read_text(encoding="utf-8"))
        change = "UPDATE orchestrator_waiters SET state = ?, due_at = '2001-01-01 00:00:00.000000' WHERE kind = ?"
        store.execute(change, (PEOPLE, "user_task"))
    url = f"sqlite:///{tmp_path}/store.db"
    if database == "postgresql":
        source, url = url, request.getfixturevalue("postgres").new_database(migrated=False)
        copy_to_postgresql(source, url, "0001")
    with ManualSandbox(url) as stack:
        filters = {"assignee": "ann", "candidate_user": "bob", "candidate_group": "sales", "overdue": True}
        for name, value in filters.items():
            [task] = stack.tasks(**{name: value})
        stack.assign(task.id, "cy")
        assert ([*stack.tasks(assignee="ann")], [each.id for each in stack.tasks(assignee="cy")]) == ([], [task.id])
