"""A job goes to the queue to which Celery sends its task."""

import pytest
from celery import Celery
from kombu import Exchange, Queue, binding

from orchestrator import Client
from orchestrator.testing import Sandbox
from tests.conftest import available
from tests.support import drawing as d
from tests.support.servers import Redis

NEWS, DIRECT = Exchange("news", "topic"), Exchange("plain", "direct")


def work():
    pass


@pytest.fixture(scope="module")
def redis():
    with available(Redis) as server:
        yield server


@pytest.mark.parametrize(
    ("route", "options", "expected"),
    [
        ({"routing_key": "feed.import.daily"}, {}, "feeds"),
        ({}, {"routing_key": "mail.welcome"}, "mail"),
        ({"queue": "feeds", "routing_key": "feed.import"}, {}, "feeds"),
        ({"queue": "feeds", "routing_key": "mail.welcome"}, {}, "mail"),
        ({"queue": "cards", "routing_key": "mail.welcome"}, {}, "cards"),
        ({"exchange": "plain", "routing_key": "card"}, {}, "cards"),
        ({"routing_key": "feed.import"}, {"exchange": "news", "routing_key": "sms"}, "texts"),
        ({"routing_key": "audit.login"}, {}, "audit"),
    ],
)
def test_a_job_and_its_task_reach_the_same_queue(redis, tmp_path, route, options, expected):
    def filled():
        with redis.client() as broker:
            return {key.decode(): broker.llen(key) for key in broker.scan_iter(_type="list")}

    redis.wipe()
    queues = [
        Queue("celery", NEWS, "task.#"),
        Queue("feeds", NEWS, "feed.#"),
        Queue("mail", NEWS, "mail.*"),
        Queue("cards", DIRECT, "card"),
        Queue("texts", bindings=[binding(NEWS, "sms")]),
    ]
    with Celery(broker=redis.url, set_as_current=False) as app:
        app.conf.update(task_queues=queues, task_routes={"work": route}, task_create_missing_queues=False)
        with app.connection_for_write() as connection:
            for queue in (
                *app.amqp.queues.values(),
                Queue("audit", NEWS, "audit.#"),
            ):  # Only the broker knows that one.
                queue(connection).declare()
        app.task(name="work", shared=False, **options)(work).delay()
        assert filled() == {expected: 1}

        url = f"sqlite:///{tmp_path}/store.db"
        with Sandbox(database_url=url) as box:
            box.deploy(d.bpmn(d.process("job", d.row(d.node("userTask", "approve"), d.job("work")))))
            [approval] = box.waiters(box.start("job"))
        with Client(url, app=app) as client:
            client.complete(approval.id)
        assert filled() == {expected: 2}
