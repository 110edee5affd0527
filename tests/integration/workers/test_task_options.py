"""On real workers of each pool, a job behaves as its Celery task was written, and monitors see that task."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest

from orchestrator import Client
from tests.conftest import available
from tests.support import drawing as d
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

APP = "tests.integration.workers.options_app"
POOLS = ["prefork", "threads", "gevent"]
SECRET = "4111-secret-1111"


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    """Each pool has a queue of its name. The leases are long, so no test passes because one has run out."""
    folder, settings = tmp_path_factory.mktemp("options"), {"sweep_interval": 0.5, "job_lease": 600}
    with available(Redis) as redis, Stack(postgres.new_database(), redis.url, folder, APP, **settings) as site:
        queues = {"prefork": "prefork,orchestrator,orchestrator.jobs"}
        workers = [site.worker("-Q", queues.get(pool, pool), pool=pool, concurrency=2, level="DEBUG") for pool in POOLS]
        site.start(*workers, site.beat())
        site.redis = redis
        yield site


def begin(site, job_type, retries=None, **variables):
    process_id = f"p{uuid4().hex}"
    site.client.deploy(d.bpmn(d.process(process_id, d.row(d.job("work", type=job_type, retries=retries)))))
    return site.client.start(process_id, variables)


def seen(site, tag):
    path = site.folder / "seen"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [rest for first, *rest in map(json.loads, lines) if first == tag]


def incident_of(site, instance_id):
    [incident] = eventually(lambda: list(site.client.incidents(instance_id)), "the incident", timeout=60)
    return incident.message


def events_of(site, instance_id):
    return [each.event for each in site.client.history(instance_id) if each.event.startswith("attempt")]


@pytest.mark.parametrize("pool", POOLS)
def test_a_router_gets_the_arguments_and_hooks_and_signals_follow_the_retries(site, pool):
    before = len(seen(site, "signal"))
    good = begin(site, "routed.flaky", tag=f"good {pool}", pool=pool, card=SECRET, failures=1)
    assert site.client.wait(good, 60).variables["queue"] == pool
    bad = begin(site, "routed.flaky", tag=f"bad {pool}", pool=pool, card=SECRET, failures=2)
    assert f"failed all 2 attempts: ConnectionError: {SECRET}" in incident_of(site, bad)

    retried = [["before_start"], ["on_retry", "ConnectionError"], ["before_start"]]
    assert seen(site, f"good {pool}") == [*retried, ["on_success"], ["after_return", "SUCCESS"]]
    assert seen(site, f"bad {pool}") == [*retried, ["on_failure", "ConnectionError"], ["after_return", "FAILURE"]]
    signals = seen(site, "signal")[before:]
    assert [name for name, task in signals if task == "routed.flaky"] == [
        f"task_{name}" for end in ("retry", "success", "retry", "failure") for name in ("prerun", end, "postrun")
    ]
    assert "orchestrator.run_job" not in {task for _, task in signals}
    log = site.processes[POOLS.index(pool)].logs()
    [failure] = [each for each in log.split("\n[") if ": ERROR/" in each and "(routed.flaky)" in each]
    assert "raise ConnectionError(card)" in failure
    assert SECRET not in site.logs()


@pytest.mark.parametrize("pool", POOLS)
def test_async_tasks_run_side_by_side_with_models_and_exact_numbers(site, pool):
    total = Decimal("0.1111111111111111111111")
    both = [begin(site, "routed.meeting", pool=pool, bill={"total": total}) for _ in range(2)]
    with Client(site.database_url, "", decimals=True) as exact:
        assert [exact.wait(each, 60).variables["total"] for each in both] == [total * 3] * 2


@pytest.mark.parametrize("pool", POOLS)
def test_a_running_job_is_active_under_its_tasks_name_and_learns_of_its_cancellation(site, pool):
    instance_id = begin(site, "routed.gated", pool=pool)
    [[_, key]] = eventually(lambda: seen(site, instance_id), site.logs)
    name = f"{site.processes[POOLS.index(pool)].name}@test"
    active = site.producer.control.inspect([name], timeout=30).active()[name]
    assert [(each["name"], each["type"]) for each in active if each["id"] == key] == [("routed.gated",) * 2]
    site.client.cancel(instance_id)
    eventually(lambda: ["cancelled"] in seen(site, instance_id), "the job to notice")


def test_events_that_a_monitor_turns_on_show_the_task_and_no_variable(site):
    app, events = site.producer, []
    with app.connection() as connection:
        receiver = app.events.Receiver(connection, handlers={"*": events.append})
        with receiver.consumer_context(wakeup=False) as (listening, _, _):

            def drained():
                with suppress(TimeoutError):
                    listening.drain_events(timeout=0.1)
                return events

            eventually(lambda: (app.control.heartbeat(), drained())[1], "the monitor to hear a worker")
            app.control.broadcast("enable_events", reply=True, limit=len(POOLS), timeout=30)
            for failures in (1, 2):
                begin(site, "routed.flaky", tag="watched", pool="prefork", card=SECRET, failures=failures)

            def both_ended():
                state = app.events.State()
                for event in drained():
                    state.event(event)
                tasks = [each for each in state.tasks.values() if each.name == "routed.flaky" and each.ready]
                return len(tasks) == 2 and sorted(tasks, key=lambda each: each.state)

            failed, succeeded = eventually(both_ended, lambda: str(events))
            app.control.disable_events()
    assert (failed.state, failed.exception, failed.retries) == ("FAILURE", "ConnectionError(...)", 1)
    assert "in flaky" in failed.traceback
    kinds = [each["type"].removeprefix("task-") for each in events if each.get("uuid") == succeeded.uuid]
    assert kinds == ["received", "started", "retried", "received", "started", "succeeded"]
    assert SECRET not in str(events)
    assert "orchestrator.run_job" not in str(events)


@pytest.mark.parametrize("how", ["countdown", "eta"])
def test_the_pause_of_a_retry_is_in_the_database_and_not_on_the_broker(site, how):
    instance_id = begin(site, "later", how=how)
    [job] = eventually(lambda: [each for each in site.client.waiters(instance_id) if each.due_at], site.logs)
    assert timedelta(hours=23) < job.due_at - datetime.now(UTC) <= timedelta(days=1)
    assert not any(site.producer.control.inspect(timeout=30, limit=len(POOLS)).scheduled().values())
    with site.redis.client() as broker:
        assert not broker.exists("celery")


def test_reject_gives_the_attempt_back_or_fails_the_job_for_good(site):
    assert "failed its only attempt: The task rejected the job: not mine" in incident_of(site, begin(site, "reject"))
    assert (site.folder / "rejected").exists()


def test_time_limits_apply_and_a_killed_process_fails_its_attempt_without_waiting_for_the_lease(site):
    killed = {
        ("die", "prefork"): "WorkerLostError",
        ("routed.hang", "prefork"): "TimeLimitExceeded",
        ("routed.hang", "gevent"): "TimeLimitExceeded",
    }
    instances = {case: begin(site, case[0], 1, tag=str(case), pool=case[1]) for case in killed}
    assert site.client.wait(begin(site, "dawdle"), 60).variables == {"interrupted": True}
    for case, error in killed.items():
        assert error in incident_of(site, instances[case])
        assert seen(site, str(case))[-2:] == [["on_failure", error], ["after_return", "FAILURE"]]


def test_jobs_wait_for_their_rate_limit_without_an_attempt_and_hold_up_nothing_else(site):
    client, count = site.client, 12  # More than the worker prefetches.
    client.deploy(d.bpmn(d.process("limited", d.row(d.job("limited", retries=1)))))
    for _ in range(count):
        client.start("limited")
    assert client.wait(begin(site, "unrouted.quick"), 60).variables == {"quick": True}
    eventually(lambda: seen(site, "limited"), site.logs)
    eventually(lambda: [each.attempt for each in client.waiters(name="limited")] == [0] * (count - 1), site.logs)
    assert len(seen(site, "limited")) == 1
    for waiting in list(client.waiters(name="limited")):
        client.cancel(waiting.instance_id)

    site.producer.control.rate_limit("limited", "10/s", reply=True, limit=len(POOLS), timeout=30)
    for each in [client.start("limited") for _ in range(count)]:
        client.wait(each, 60)
    assert seen(site, "limited") == [[1]] * (count + 1)


def test_jobs_that_a_router_has_sent_to_an_idle_queue_are_not_copied_and_are_found_when_they_are_lost(site):
    def queued():
        with site.redis.client() as broker:
            return [b"orchestrator.sweep" in each for each in broker.lrange("idle", 0, -1)]

    instance_id = begin(site, "routed.flaky", tag="idle", pool="idle", card="", failures=0)
    eventually(lambda: queued().count(True) >= 2, site.logs)
    assert queued().count(False) == 1
    with site.redis.client() as broker:
        broker.delete("idle")
    site.producer.control.add_consumer("idle", destination=[f"{site.processes[1].name}@test"])
    assert site.client.wait(instance_id, 60).variables["queue"] == "idle"


def test_a_restart_uses_no_attempt(postgres_url, redis, tmp_path):
    """Workers are killed after SIGTERM, as when their grace period ends, or shut down cold."""
    stops = {"prefork": "SIGQUIT", "gevent": "SIGQUIT", "threads": "SIGTERM"}
    with Stack(postgres_url, redis.url, tmp_path, APP, sweep_interval=0.5, job_lease=3) as site:
        stopped = {pool: site.worker("-Q", pool, pool=pool) for pool in stops}
        staying = site.worker("-Q", "orchestrator,orchestrator.jobs", pool="threads", concurrency=8)
        site.start(staying, site.beat(), *stopped.values())
        instances = {pool: begin(site, "routed.gated", 1, pool=pool) for pool in stops}
        eventually(lambda: all(seen(site, each) for each in instances.values()), site.logs)

        for pool, worker in stopped.items():
            worker.kill(stops[pool])
        for pool, worker in stopped.items():
            if stops[pool] == "SIGTERM":
                eventually(lambda: "is stopping" in worker.logs(), worker.logs)  # noqa: B023
                worker.kill()
            else:
                worker.process.wait(60)
        for pool, instance_id in instances.items():
            (tmp_path / f"go.{instance_id}").touch()
            site.producer.control.add_consumer(pool, destination=[f"{staying.name}@test"])
        for instance_id in instances.values():
            assert site.client.wait(instance_id, 60).state == "completed"
            first, second, _ = seen(site, instance_id)
            assert (first[0], second, events_of(site, instance_id)) == (1, first, ["attempt_interrupted"])
