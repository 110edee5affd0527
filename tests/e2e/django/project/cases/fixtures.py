"""A project's own tests that use pytest's fixtures."""

import pytest
from library.models import Loan
from site_config import early_client

with pytest.raises(RuntimeError, match="Database access not allowed"):
    early_client.send("sent while the tests are collected")


def lend(sandbox, client):
    client.get("/lend/Emma")
    assert (Loan.objects.get().state, len(list(sandbox.instances()))) == ("lent", 1)


def test_the_sandbox_asks_for_the_test_database(sandbox, client):
    lend(sandbox, client)


def test_the_sandbox_works_with_commits(sandbox, client, transactional_db):
    lend(sandbox, client)


@pytest.mark.sandbox(handlers={"mark": lambda: {"replaced": True}})
def test_a_handler_replaces_a_task(sandbox):
    assert sandbox.instance(sandbox.start("loan", {"title": "Emma"})).variables["replaced"]


def test_a_client_needs_the_database_like_the_orm():
    with pytest.raises(RuntimeError, match="Database access not allowed"):
        early_client.send("ping")
