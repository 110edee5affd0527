import socket

import httpx
import pytest
from celery import Celery

from orchestrator import Client
from orchestrator.service.runtime import sweep
from orchestrator.tasks import doctor
from tests.conftest import available
from tests.support.drawing import bpmn, job, node, process, row, undone_by
from tests.support.servers import Redis, free_port
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long

CHECKS = ["database", "schema", "broker", "workers", "beat", "backlog", "jobs"]
PRINTING = bpmn(process("p", row(job("print_label"))))


def faults(client, app=None):
    findings = doctor.examine(client, app)
    assert [each.check for each in findings] == CHECKS
    return {each.check: each.detail for each in findings if not each.ok}


def tick(box):
    with box._dispatcher() as dispatcher:
        dispatcher.transact(sweep.housekeeping)


def test_without_a_broker_the_work_that_is_done_shows_what_runs(box):
    assert "orchestrator dev" in faults(box)["beat"]
    tick(box)
    assert faults(box) == {}

    with box.outage():
        box.send("paid")
        box.advance("PT10M")
        found = faults(box)
    assert list(found) == ["workers", "beat", "backlog"]
    assert ("10 min ago" in found["beat"], "1 engine task, the oldest for 10 min" in found["backlog"]) == (True, True)


def test_the_embedded_mode_is_healthy_until_a_deployed_job_lacks_its_task(dev):
    client, url = dev
    eventually(lambda: faults(client) == {}, lambda: str(faults(client)))
    client.deploy(PRINTING)
    assert '"print_label" (in process "p")' in eventually(lambda: faults(client).get("jobs"), "the worker's tasks")
    eventually(lambda: "No worker has a task named" in httpx.get(url, trust_env=False).text, "the overview to say so")
    client.start("p")
    eventually(lambda: '"print_label" (1 open job)' in faults(client)["jobs"], "the job to open")


def test_an_older_version_needs_its_tasks_for_as_long_as_it_has_active_instances(box):
    app = Celery(set_as_current=False)
    box.deploy(bpmn(process("p", row(node("userTask", "approve"), job("book")), undone_by("book", job("undo")))))
    app.task(tick, name="book", shared=False)
    waiting = box.start("p")
    box.deploy(bpmn(process("p", row())))
    assert faults(box, app)["jobs"] == 'No worker has a task named "undo" (in process "p").'
    box.cancel(waiting)
    assert "jobs" not in faults(box, app)


def test_an_apps_tasks_show_which_job_types_nobody_serves(shop):
    shop.deploy(PRINTING)
    shop.start("p")
    app = Celery(set_as_current=False)
    assert '"print_label" (1 open job)' in faults(shop, app)["jobs"]

    @app.task(name="print_label", shared=False)
    def print_label():
        pass

    assert "print_label" not in faults(shop, app)["jobs"]


def test_a_job_type_that_a_client_does_needs_no_task(box):
    app = Celery(set_as_current=False)
    box.deploy(PRINTING)
    assert "jobs" in faults(box, app)
    box.complete(next(box.waiters(box.start("p"))).id)
    assert "jobs" not in faults(box, app)
    box.advance("P31D")
    assert "jobs" in faults(box, app)


def test_a_database_without_tables_is_told_from_one_that_is_down(postgres):
    with Client(postgres.new_database(migrated=False)) as client:
        found = faults(client)
    assert ("database" in found, "db upgrade" in found["schema"]) == (False, True)


def test_servers_that_are_down_are_named_without_their_passwords():
    port = free_port()
    with Client(f"postgresql://u:private@127.0.0.1:{port}/d", f"redis://:private@127.0.0.1:{port}/0") as client:
        found = faults(client)
    assert list(found) == CHECKS
    assert all(f"127.0.0.1:{port}" in found[each] for each in ("database", "broker"))
    assert "private" not in str(found)


@pytest.mark.parametrize("url", ["redis+socket://:private@{}", "redis+socket://{}?password=private"])
def test_a_broker_on_a_socket_is_named_without_its_password(tmp_path, url):
    path = tmp_path / "redis.sock"
    with Client("sqlite://", url.format(path)) as client:
        found = faults(client)
    assert (str(path) in found["broker"], "private" in str(found)) == (True, False)


def test_servers_that_never_answer_do_not_hold_the_doctor_up(monkeypatch):
    monkeypatch.setattr(doctor, "TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        found = faults(Client(f"postgresql://u@{address}/d", f"redis://{address}/0"))
    assert all("did not answer" in found[each] for each in ("database", "broker"))


@pytest.fixture
def stack(postgres_url, tmp_path):
    with available(Redis) as redis, Stack(postgres_url, redis.url, tmp_path, sweep_interval=0.5) as stack:
        yield stack


def test_real_workers_are_counted_by_queue_and_asked_for_their_tasks(stack):
    stack.start(stack.worker("-Q", "orchestrator"), stack.beat())
    stack.client.deploy(PRINTING)
    stack.client.start("p")
    eventually(lambda: list(stack.client.waiters(kind="job")), "the job")
    found = {}

    def settled():
        found.clear()
        found.update(faults(stack.client))
        return list(found) == ["workers", "jobs"] and "1 worker on" in found["workers"]

    eventually(settled, lambda: str(found))
    assert found["workers"].startswith("1 worker on orchestrator, 0 workers on orchestrator.jobs.")
    assert '"print_label"' in found["jobs"]
