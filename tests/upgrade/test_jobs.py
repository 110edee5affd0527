"""The jobs that an earlier release left open, leased or backing off resume as Celery tasks.

That release wrote `fixtures/jobs/0001.sql`: three instances of a process with the one job "charge". The two that had an
attempt had their variable `total` set to 0 afterwards.
"""

import sqlite3
from contextlib import closing

import pytest
from celery import Celery

from orchestrator import current_job
from tests.support.manual_sandbox import ManualSandbox
from tests.upgrade.test_stored_formats import copy_to_postgresql
from tests.upgrade.waiting_store import FIXTURES

KEYS = {"backing off": "5ac7494f-9889-44ad-914b-bbfef0f947fd", "leased": "d0f288c7-e7e7-477b-9d5c-321fe019c620"}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_they_keep_their_attempts_variables_and_keys_and_follow_their_tasks_options(request, tmp_path, database):
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        store.executescript((FIXTURES / "jobs" / "0001.sql").read_text(encoding="utf-8"))
    url = f"sqlite:///{tmp_path}/store.db"
    if database == "postgresql":
        source, url = url, request.getfixturevalue("postgres").new_database(migrated=False)
        copy_to_postgresql(source, url, "0001")
    attempts, keys = {"backing off": [], "leased": [], "open": []}, {}

    @Celery(set_as_current=False).task(bind=True, shared=False, max_retries=4, default_retry_delay=1)
    def charge(self, total):
        job = current_job()
        attempts[job.instance_id].append(job.attempt)
        keys[job.instance_id] = job.idempotency_key
        return self.retry() if job.attempt < 5 else {"charged": total}

    with ManualSandbox(url) as stack:
        stack.handlers["charge"] = charge
        stack.pass_time(70)
        assert [stack.instance(each).variables["charged"] for each in attempts] == [1, 2, 3]
    assert attempts == {"backing off": [2, 3, 4, 5], "leased": [2, 3, 4, 5], "open": [1, 2, 3, 4, 5]}
    assert keys.items() >= KEYS.items()
