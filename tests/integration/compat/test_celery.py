from contextlib import contextmanager
from queue import Queue
from threading import Event, current_thread
from uuid import uuid4

import pytest
from celery import signals
from celery.app.amqp import AMQP
from celery.bootsteps import Step

from orchestrator.compat import celery_app, celery_beat, celery_worker
from orchestrator.compat.kombu import BrokerConnection
from tests.integration.compat.conftest import TIMEOUT, worker

OPAQUE = object()


@contextmanager
def on_beat_start(receiver):
    celery_beat.on_start_first(receiver)
    try:
        yield
    finally:
        signals.beat_init.disconnect(receiver)


def opaque_strategy(task, app, consumer, **options):
    handle = celery_worker.default_strategy(task, app, consumer, **options)

    def receive(message, body, ack, reject, callbacks):
        rewritten = celery_worker.RewrittenMessage(message, message.headers | {"argsrepr": "hidden"}, [OPAQUE], {})
        handle(rewritten, None, ack, reject, callbacks)

    return receive


def test_tasks_and_their_proxies_are_told_from_functions(app):
    def function():
        pass

    candidates = [app.task(function, shared=False, lazy=False), app.task(function, shared=False), function]
    assert [celery_app.is_task(each) for each in candidates] == [True, True, False]
    assert (
        celery_app.resolved_task(candidates[1])
        is celery_app.resolved_task(candidates[0])
        is app.tasks[candidates[0].name]
    )


def test_a_route_has_only_what_the_apps_routers_say(app):
    app.conf.task_routes = [{"mapped": {"queue": "one"}}, lambda name, *_, **__: "two" if name == "called" else None]
    routes = [celery_app.route_of(app, name, None, (), {}) for name in ("mapped", "called", "neither")]
    assert routes == [{"queue": "one"}, {"queue": "two"}, {}]
    assert [celery_app.reaches_router_function(app, name) for name in ("mapped", "called")] == [False, True]


@pytest.mark.parametrize("used", [lambda app: None, lambda app: app.amqp, lambda app: app.amqp.queues])
def test_queues_are_reported_once_however_far_the_app_has_been_used(app, used):
    seen = []
    used(app)
    celery_app.on_queues_created(app, seen.append)
    queues = app.amqp.queues
    assert [each is queues for each in seen] == [True]


def test_waiting_for_the_queues_does_not_read_the_settings(app):
    celery_app.on_queues_created(app, lambda queues: None)
    app.conf.task_default_queue = "configured later"
    assert list(app.amqp.queues) == ["configured later"]


def test_a_queue_is_consumed_by_default_until_queues_are_selected(app):
    queues = app.amqp.queues
    queues.add("extra")
    assert "extra" not in queues.consume_from
    celery_app.consume_by_default(app, "extra")
    assert ("extra" in queues.consume_from, celery_app.has_selected_queues(app)) == (True, False)
    queues.select(["other"])
    assert (list(queues.consume_from), celery_app.has_selected_queues(app)) == (["other"], True)


def test_a_worker_shows_us_each_message_and_passes_on_a_rewritten_one(app):
    names, calls = [], Queue()

    class Spy(Step):
        def __init__(self, parent, **options):
            celery_worker.wrap_message_handler(
                parent, lambda handle: lambda message: (names.append(message.headers["task"]), handle(message))
            )

    @app.task(name="known", bind=True, shared=False, Strategy=f"{__name__}:opaque_strategy")
    def known(self, argument):
        calls.put((argument, self.request.argsrepr))

    app.steps["consumer"].update([Spy, celery_worker.SurviveRedisFailure])
    with worker(app):
        app.send_task("unknown")
        app.send_task("known", ["secret"])
        assert calls.get(timeout=TIMEOUT) == (OPAQUE, "hidden")
    assert names == ["unknown", "known"]


def test_the_reserved_thread_runs_while_all_others_are_busy(app):
    released, threads = Event(), Queue()

    class Pool(celery_worker.PoolWithReservedThread):
        reserved_queue = uuid4().hex

    @app.task(shared=False)
    def run(reserved):
        if reserved:
            released.set()
        threads.put(released.wait(TIMEOUT) and current_thread())

    app.amqp.queues.select([app.conf.task_default_queue, Pool.reserved_queue])
    with worker(app, pool_cls=Pool, concurrency=1):
        run.delay(False)
        run.apply_async([True], queue=Pool.reserved_queue)
        first, second = threads.get(timeout=TIMEOUT), threads.get(timeout=TIMEOUT)
    assert len({first, second, False}) == 3


def test_celery_asks_the_connection_whether_to_limit_prefetching_per_consumer(app):
    asked = []

    class Asked(BrokerConnection):
        qos_semantics_matches_spec = property(lambda self: asked.append(True) or True)

    app.amqp_cls = type("Amqp", (AMQP,), {"Connection": Asked})
    with worker(app) as consumer:
        assert isinstance(consumer.connection, Asked)
    assert asked
    assert vars(BrokerConnection)["qos_semantics_matches_spec"] is True


def test_beat_starts_with_our_receiver_asks_us_before_sending_and_tells_us_when_it_ends(app):
    events, asked = [], Event()
    app.conf.update(beat_schedule={"often": {"task": "often", "schedule": 0.01}}, result_expires=None)

    def never_due(entry):
        asked.set()
        return False, 0.01

    def ours(sender, **_):
        events.append("ours")
        celery_beat.on_stop(sender, lambda: events.append("stopped"))
        celery_beat.wrap_is_due(sender, lambda is_due: never_due)

    def theirs(**_):
        events.append("theirs")

    with on_beat_start(theirs), on_beat_start(ours), celery_beat.beat_in_thread(app):
        assert asked.wait(TIMEOUT)
        assert events == ["ours", "theirs"]
    assert events == ["ours", "theirs", "stopped"]
    with app.connection() as connection, connection.SimpleQueue(app.conf.task_default_queue) as queue:
        assert queue.qsize() == 0
