"""What running a job relies on in Celery's tracer, strategy and requests. Real pools are in ../workers."""

import asyncio
import logging
from queue import Queue
from types import SimpleNamespace

import pytest
from celery import Task, signals
from celery.exceptions import Reject, Retry
from kombu.utils.limits import TokenBucket

from orchestrator.compat import celery_requests, celery_tracing
from orchestrator.compat.celery_tracing import Call, Tracer
from orchestrator.tasks.rate_limits import LONGEST_PUT_OFF, Turns
from tests.integration.compat.conftest import TIMEOUT, worker

SECRET = "4111-secret"


class Expected(Exception):
    pass


def traced(task, max_retries=None, **kwargs):
    call = Call(
        request={"id": "key", "retries": 2},
        max_retries=max_retries,
        judge=lambda call, error: error,
        wait_for=lambda awaitable, _: asyncio.run(awaitable),
        on_hook_error=pytest.fail,
    )
    Tracer(task, Expected).run(call, (), kwargs)
    return call


def test_a_traced_task_sees_its_request_and_its_retry_is_not_published(app):
    @app.task(bind=True, shared=False, lazy=False)
    def charge(self):
        self.retry(countdown=5, kwargs={"seen": [self.request.id, self.request.is_eager, self.request.called_directly]})

    call = traced(charge)
    assert (type(call.raised), call.asked.retry.when, call.asked.kwargs) == (Retry, 5, {"seen": ["key", False, False]})
    assert (traced(charge, max_retries=2).refused, hasattr(charge, "override_max_retries")) == (True, False)
    with app.connection() as connection, connection.SimpleQueue(app.conf.task_default_queue) as queue:
        assert queue.qsize() == 0


def test_autoretry_wraps_an_inner_function_in_which_a_coroutine_can_be_awaited(app):
    @app.task(shared=False, lazy=False, autoretry_for=(Exception,))
    async def charge(error):
        raise error

    assert [type(traced(charge, error=each).raised) for each in (KeyError, Expected)] == [Retry, Expected]


def test_the_options_of_a_task_are_told_from_the_defaults(app):
    def function():
        pass

    options = [{}, {"max_retries": 3}, {"default_retry_delay": 1}, {"autoretry_for": (OSError,)}, {"pydantic": True}]
    tasks = [app.task(function, name=str(each), shared=False, lazy=False, **each) for each in options]
    assert list(map(celery_tracing.has_retry_options, tasks)) == [False, True, True, True, False]
    assert list(map(celery_tracing.validates_models, tasks)) == [False, False, False, False, True]


@pytest.mark.parametrize("ending", ["returns", "raises", "retries", "rejects"])
def test_the_tracer_logs_no_data_and_stores_no_result(app, caplog, ending):
    caplog.set_level(logging.DEBUG, "celery")
    app.conf.update(result_backend="cache+memory://", task_track_started=True, task_store_errors_even_if_ignored=True)

    @app.task(bind=True, shared=False, lazy=False)
    def charge(self, card):
        if ending == "retries":
            self.retry(exc=KeyError(card))
        if ending != "returns":
            raise KeyError(card) if ending == "raises" else Reject(card)
        return card

    traced(charge, card=SECRET)
    assert ("[key]" in caplog.text) == (ending in ("returns", "retries"))
    assert SECRET not in caplog.text + str([vars(each) for each in caplog.records])
    assert app.AsyncResult("key").state == "PENDING"


def with_bucket(task, app, consumer, **options):
    default = celery_requests.Strategy(task, app, consumer, **options)
    return lambda message, *rest: default.handle(message, {"extra": with_bucket}, task.bucket, *rest)


class Shown(celery_requests.WatchedRequest):
    def shown(self):
        return {"name": "other"}


def test_a_message_gets_further_headers_takes_a_token_of_another_bucket_and_runs_without_signals(app):
    calls, bucket, signalled = Queue(), TokenBucket(1 / 600), []
    options = {"Strategy": f"{__name__}:with_bucket", "Request": f"{__name__}:Shown", "bucket": bucket}

    @app.task(base=celery_requests.UntracedTask, bind=True, shared=False, lazy=False, **options)
    def outer(self):
        [active] = consumer.controller.state.active_requests
        calls.put((self.request.extra, active.info()["name"], celery_requests.wait_in(bucket) > 0))

    def on_prerun(**_):
        signalled.append(True)

    signals.task_prerun.connect(on_prerun, sender=outer)
    with worker(app) as consumer:
        outer.delay()
        assert calls.get(timeout=TIMEOUT) == (with_bucket, "other", True)
    assert signalled == []


def test_a_consumer_tells_its_rate_limits_its_pool_and_whether_it_sends_events(app):
    @app.task(shared=False, lazy=False, rate_limit="1/m", time_limit=5)
    def limited():
        pass

    with worker(app, without_heartbeat=False, task_events=False) as consumer:
        bucket = celery_requests.bucket_of(consumer, limited.name)
        assert (celery_requests.wait_in(bucket), bucket.can_consume()) == (0, True)
        assert 30 < celery_requests.wait_in(bucket) <= 60
        assert celery_requests.bucket_of(consumer, "celery.chord") is None
        assert (celery_requests.runs_in_process(consumer), celery_requests.sends_task_events(consumer)) == (True, False)
        consumer.event_dispatcher.groups.add("task")
        assert celery_requests.sends_task_events(consumer)
        assert celery_requests.limited_by_pool(consumer, [limited]) == set()
        timing = SimpleNamespace(pool=object(), controller=consumer.controller)
        assert celery_requests.limited_by_pool(timing, [limited, Task()]) == {limited.name}


def test_jobs_get_turns_one_interval_apart_and_new_ones_when_they_are_called_back():
    turns = Turns(TokenBucket(1 / 200))
    assert (turns.put_off_for("first"), turns.bucket.can_consume()) == (0, True)
    assert [turns.put_off_for(job) for job in "abcd"] == pytest.approx([200, 400, 600, LONGEST_PUT_OFF], abs=60)
    assert [turns.put_off_for(job) for job in "ba"] == pytest.approx([200, 400], abs=60)
