"""Servers that go away, workers that die or freeze, and what the sweep does about it."""

import json
import re
from base64 import b64decode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.conftest import available
from tests.integration.workers.conftest import QUICK
from tests.integration.workers.orders import NAP, ORDER, PAYMENT, waiting_keys
from tests.support import drawing as d
from tests.support.servers import Postgres
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long

FAULTY = "tests.integration.workers.faulty"
SLOW = d.bpmn(d.process("slow", d.row(d.job("gated"), d.receive("after", "done"))))
PASSWORD, SECRET = "hunter2-password", "4111-secret-1111"


def test_workers_beat_and_bare_requests_outlive_a_database_outage(redis, tmp_path):
    with available(Postgres) as postgres:
        url = postgres.new_database().replace("test@", f"test:{PASSWORD}@")
        with Stack(url, redis.url, tmp_path, app=FAULTY, sweep_interval=0.5) as stack:
            client = stack.client
            for model in (NAP, PAYMENT, SLOW):
                client.deploy(model)
            worker, beat = stack.start(stack.worker(pool="prefork", concurrency=4), stack.beat())
            slow = client.start("slow")
            eventually((tmp_path / "began.1").exists, stack.logs)
            nap = client.start("nap", {"length": "PT1S"})

            postgres.kill()
            (tmp_path / "go.1").touch()
            payment = stack.producer.send_task("orchestrator.start_process", ["payment", {"id": 1}]).id
            stack.producer.send_task("orchestrator.deliver_message", ["paid", {"card": SECRET}], {"key": 1})
            stack.producer.send_task("orchestrator.broadcast_signal", ["open", {"card": SECRET}], task_id="signal")
            [latecomer] = stack.start(stack.worker())
            eventually(lambda: len(set(re.findall(r"\[(\S+)\] reject requeue=True", stack.logs()))) == 3, stack.logs)
            eventually(lambda: "Timers are waiting" in beat.logs(), stack.logs)
            postgres.start()

            eventually(lambda: list(client.instances("payment", "completed")), stack.logs)
            assert client.instance(payment).variables == {"id": 1, "card": SECRET}
            assert client.wait(nap, 30).state == "completed"
            eventually(lambda: "[signal] succeeded" in stack.logs(), stack.logs)
            eventually(lambda: client.instance(slow).variables == {"attempt": 1}, stack.logs)
            assert [each.status for each in (worker, latecomer, beat)] == ["running"] * 3
            assert [word for word in (PASSWORD, SECRET) if word in stack.logs()] == []


def test_work_goes_on_after_redis_freezes_and_after_it_dies(stack, redis):
    client = stack.client
    client.deploy(PAYMENT)
    stack.start(stack.worker(), stack.beat())
    frozen, dead = (client.start("payment", {"id": key}) for key in ("frozen", "dead"))
    eventually(lambda: waiting_keys(client, frozen) and waiting_keys(client, dead), stack.logs)

    with ThreadPoolExecutor(1) as thread:
        redis.freeze()
        try:
            message_id = thread.submit(client.send, "paid", key="frozen").result(timeout=20)
            assert client.message(message_id).state == "pending"
        finally:
            redis.thaw()
    assert client.wait(frozen, 30).state == "completed"

    redis.kill()
    client.send("paid", key="dead")
    redis.start()
    assert client.wait(dead, 60).state == "completed"


def test_a_message_that_always_breaks_its_delivery_fails_and_blocks_nothing(stack):
    client = stack.client
    client.deploy(PAYMENT)
    stack.start(stack.worker(pool="prefork", concurrency=5, app=FAULTY), stack.beat())
    payments = {fault: client.start("payment", {"id": fault}) for fault in ("kill", "raise")}
    eventually(lambda: all(waiting_keys(client, each) for each in payments.values()), stack.logs)

    deliver = "orchestrator.deliver_message"
    for fault in payments:
        stack.producer.send_task(deliver, ["paid", {"fault": fault, "card": SECRET}], {"key": fault}, task_id=fault)
    eventually(lambda: len(list(client.messages())) == 2, stack.logs)
    for fault, payment in payments.items():
        client.send("paid", {"sound": True}, key=fault)
        assert client.wait(payment, 90).variables == {"id": fault, "sound": True}

    assert [client.message(fault).state for fault in payments] == ["failed", "failed"]
    assert "worker died" in client.message("kill").reason
    assert "ZeroDivisionError" in client.message("raise").reason
    assert SECRET not in stack.logs()


def test_a_start_that_always_breaks_its_step_is_halted_and_no_crash_shows_its_text(stack):
    client = stack.client
    client.deploy(d.bpmn(d.process("empty", d.row()), d.process("gated", d.row(d.job("gated", retries=1)))))
    (stack.folder / "go.1").touch()
    stack.start(stack.worker(pool="prefork", concurrency=3, app=FAULTY), stack.beat())
    client.start("empty", business_key="kill", instance_id="killing")
    client.start("empty", business_key=f"raise {SECRET}", instance_id="raising")
    client.start("gated", business_key=f"raise {SECRET}", instance_id="reporting")
    eventually(lambda: len(list(client.incidents())) == 3, stack.logs, timeout=90)

    codes = {each.instance_id: each.code for each in client.incidents()}
    assert codes == {"killing": "step_crashed", "raising": "step_crashed", "reporting": "step_crashed"}
    assert client.wait(client.start("empty"), 30).state == "completed"
    assert SECRET not in stack.logs()


def test_a_bare_request_that_cannot_even_be_rejected_stays_with_the_broker(stack):
    stack.start(stack.worker())
    with psycopg.connect(stack.database_url, autocommit=True) as database:
        database.execute("ALTER TABLE orchestrator_messages ADD CONSTRAINT closed CHECK (false)")
        stack.producer.send_task("orchestrator.deliver_message", ["paid", {"card": SECRET}], task_id="kept")
        eventually(lambda: "Storing a request crashed" in stack.logs(), stack.logs)
        database.execute("ALTER TABLE orchestrator_messages DROP CONSTRAINT closed")
    eventually(lambda: [each.id for each in stack.client.messages()] == ["kept"], stack.logs)
    assert SECRET not in stack.logs()


def queued(redis, queue):
    """The tasks in a queue, as name and arguments."""
    with redis.client() as connection:
        found = map(json.loads, connection.lrange(queue, 0, -1))
    return [(each["headers"]["task"], json.loads(b64decode(each["body"]))[1]) for each in found]


def test_sweeps_over_a_long_backlog_make_no_copies_and_bring_back_what_was_lost(stack, redis):
    client = stack.client
    # They expire at once, because beat would route a held message again after a few seconds.
    client.send_many([{"name": "lost", "key": number, "ttl": 0} for number in range(3)])
    redis.wipe()
    client.send_many([{"name": "waiting", "key": number, "ttl": 0} for number in range(300)])
    stack.start(stack.beat())
    eventually(lambda: Counter(name for name, _ in queued(redis, "orchestrator"))["orchestrator.sweep"] >= 3, "sweeps")

    [worker] = stack.start(stack.worker())
    eventually(lambda: not next(client.messages(state="pending"), None), stack.logs, timeout=60)
    eventually(lambda: not queued(redis, "orchestrator"), "an empty queue")
    assert worker.stop() == 0
    assert len(list(client.messages(state="expired"))) == 303
    assert len(set(re.findall(r"route_message\[(.+?)\] received", worker.logs()))) <= 303


def test_a_lease_is_renewed_while_its_job_runs_and_a_frozen_workers_result_is_fenced(postgres_url, redis, tmp_path):
    with Stack(postgres_url, redis.url, tmp_path, app=FAULTY, **QUICK) as stack:
        client = stack.client
        client.deploy(SLOW)
        first, _ = stack.start(stack.worker(), stack.beat())
        instance_id = client.start("slow")
        eventually((tmp_path / "began.1").exists, stack.logs)
        [job] = client.waiters(instance_id)

        stack.start(stack.worker())
        # The engine's own clock shows that more than a lease has passed.
        client.deploy(NAP)
        client.wait(client.start("nap", {"length": f"PT{QUICK['job_lease'] * 1.25}S"}), 60)
        assert [(each.id, each.attempt, each.running) for each in client.waiters(instance_id)] == [(job.id, 1, True)]

        first.freeze()
        eventually((tmp_path / "began.2").exists, stack.logs, timeout=90)
        (tmp_path / "go.1").touch()
        first.thaw()
        eventually(lambda: re.search(r"gated\[.+\] succeeded", first.logs()), stack.logs)
        assert first.stop() == 0  # So it has tried to store its result.
        assert [(each.id, each.attempt) for each in client.waiters(instance_id)] == [(job.id, 2)]

        (tmp_path / "go.2").touch()
        eventually(lambda: client.instance(instance_id).variables == {"attempt": 2}, stack.logs)
        assert (tmp_path / "began.1").read_text() == (tmp_path / "began.2").read_text()


def test_a_bare_request_that_a_killed_worker_had_not_stored_goes_to_another(stack, postgres, redis):
    working = stack.environment
    stack.environment = working | {"ORCHESTRATOR_DATABASE_URL": postgres.url("missing")}
    [doomed] = stack.start(stack.worker())
    stack.environment = working
    task_id = stack.producer.send_task("orchestrator.deliver_message", ["paid"], {"key": 1}).id
    eventually(lambda: f"[{task_id}] received" in doomed.logs(), stack.logs)
    doomed.kill()
    with redis.client() as broker:
        assert not broker.exists("unacked")  # That one belongs to other apps, whose tasks must not be repeated.

    stack.start(stack.worker())
    eventually(lambda: [each.id for each in stack.client.messages(state="held")] == [task_id], stack.logs, timeout=60)


def test_a_worker_with_unacknowledged_tasks_outlives_the_death_of_redis(stack, redis):
    client = stack.client
    client.deploy(PAYMENT)
    [worker] = stack.start(stack.worker(pool="prefork", app=FAULTY))
    payment = client.start("payment", {"id": 1})
    eventually(lambda: waiting_keys(client, payment), stack.logs)
    stack.producer.send_task("orchestrator.deliver_message", ["paid", {"fault": "wait"}], {"key": 1})
    eventually((stack.folder / "delivering").exists, stack.logs)

    redis.kill()
    eventually(lambda: "Cannot connect" in worker.logs() or worker.status != "running", stack.logs)
    redis.start()
    eventually(lambda: worker.logs().count("Connected to") == 2 or worker.status != "running", stack.logs)
    (stack.folder / "deliver").touch()  # Its acknowledgement now goes to the old connection.
    later = client.start("payment", {"id": 2})
    eventually(lambda: waiting_keys(client, later) or worker.status != "running", stack.logs, timeout=60)
    assert client.wait(payment, 30).state == "completed"
    assert worker.stop() == 0, worker.logs()


def test_a_tree_whose_lock_is_stuck_does_not_stop_the_others(stack):
    client = stack.client
    client.deploy(ORDER)
    client.deploy(PAYMENT)
    stack.start(stack.worker(), stack.beat())
    order = client.start("order", {"items": ["a"]})
    eventually(lambda: waiting_keys(client, order), stack.logs)
    with psycopg.connect(stack.database_url) as frozen_worker:
        frozen_worker.execute("SELECT FROM orchestrator_instances FOR NO KEY UPDATE")
        client.send("confirm", {"sku": "a"})
        client.send("paid", key=1)
        assert client.wait(client.start("payment", {"id": 1}), 30).state == "completed"
    assert client.wait(order, 30).state == "completed"
