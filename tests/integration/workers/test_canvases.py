"""Canvases on real workers: beside Celery itself, and with the options that only a worker can show."""

import json
import os
from collections import Counter

import pytest
from celery import chord, group

from orchestrator import TaskFailed
from tests.conftest import available
from tests.integration.workers.canvas_app import make_app
from tests.integration.workers.generated_canvases import generated
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

SEEDS = range(int(os.environ.get("CANVAS_SEEDS", "25")))


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("canvases"), {"job_lease": 600, "sweep_interval": 0.5}
    app = "tests.integration.workers.canvas_app"
    with available(Redis) as redis, Stack(postgres.new_database(), redis.url, folder, app, **settings) as site:
        workers = [site.worker(), site.worker("-Q", "special", pool="prefork")]
        site.start(*workers, site.beat())
        with make_app(redis.url) as site.celery:
            site.tasks = site.celery.tasks
            yield site
            site.celery.backend.result_consumer.subscribed_to.clear()  # Or results unsubscribe when Redis has gone.


@pytest.fixture
def calls(site):
    (path := site.folder / "calls").write_text("")
    return lambda: [tuple(json.loads(line)) for line in path.read_text().split("\n")[:-1]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_canvas_gives_the_results_and_makes_the_calls_that_it_does_on_celery(site, calls, seed):
    canvas = generated(site.celery, seed)
    run = site.client.run(canvas)
    result = site.client.result(run, 30)
    site.client.wait(run, 30)
    ours = calls()

    theirs = generated(site.celery, seed).delay().get(timeout=30)
    assert ascii(result) == ascii(theirs), canvas
    eventually(lambda: len(calls()) >= 2 * len(ours), "Celery's callbacks", timeout=30)
    assert Counter(ours) == Counter(calls()[len(ours) :]), canvas


def test_errbacks_get_the_same_kind_of_error_as_on_celery(site, calls):
    fails, alert, a = (site.tasks[name] for name in ("fails", "alert", "a"))

    def canvases(tag):
        yield (fails.s() | a.s()).on_error(alert.s(f"{tag} chain"))
        yield chord([fails.s(), fails.s()], a.s().on_error(alert.s(f"{tag} chord")))

    for ours, theirs in zip(canvases("ours"), canvases("theirs"), strict=True):
        site.client.run(ours)
        theirs.delay()
    eventually(lambda: len(calls()) == 4, calls)
    errors = {tag: error for tag, _, error in calls()}
    assert [errors["ours chain"], errors["ours chord"]] == [errors["theirs chain"], errors["theirs chord"]]


def test_the_options_of_a_signature_choose_its_queue_priority_and_limits(site):
    where, routed = site.tasks["where"], site.tasks["routed"]
    members = group(where.si(), where.si().set(queue="special", priority=3), routed.si("special").set(time_limit=50))
    run = site.client.run(where.s().set(queue="special", soft_time_limit=40) | members)
    assert site.client.result(run, 30) == [
        ["worker0@test", "orchestrator.jobs", 0, [None, None]],
        ["worker1@test", "special", 3, [None, None]],
        ["worker1@test", "special", 0, [50, None]],
    ]
    assert site.client.instance(run).variables["where_result"] == ["worker1@test", "special", 0, [None, 40]]


def test_members_for_a_queue_that_nobody_serves_hold_up_no_others(site):
    where = site.tasks["where"]
    run = site.client.run(group([where.s().set(queue="nobody")] * 20 + [where.s().set(queue="special")]))
    eventually(lambda: [each for each in site.client.history(run) if each.event == "completed"][1:], "the last member")
    assert len(list(site.client.waiters(run))) == 20
    site.client.cancel(run)


def test_a_task_that_meets_its_time_limit_has_failed(site, calls):
    slow = site.tasks["slow"]
    soft = site.client.run(slow.s("soft").set(queue="special", soft_time_limit=1))
    hard = site.client.run(slow.s("hard").set(queue="special", time_limit=1).on_error(site.tasks["alert"].s("hard")))
    assert site.client.result(soft, 60) == "interrupted"
    with pytest.raises(TaskFailed, match="only attempt: TimeLimitExceeded"):
        site.client.result(hard, 30)
    eventually(lambda: ("hard", "alert", "TimeLimitExceeded") in calls(), calls)
    assert calls().count(("hard", "slow")) == 1
