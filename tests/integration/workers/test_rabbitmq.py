import json
import re
from pathlib import Path

import pytest
from kombu import Connection, Queue

from orchestrator import Client
from orchestrator.tasks import doctor
from tests.conftest import available
from tests.integration.workers.apps import load_app, run_job, write_app
from tests.integration.workers.conftest import QUICK
from tests.integration.workers.orders import NAP, run_the_trace
from tests.integration.workers.rabbitmq import RabbitMQ
from tests.support import drawing as d
from tests.support.servers import free_port
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def server(certificates):
    tls_port = free_port()
    settings = [
        f"listeners.ssl.1 = 127.0.0.1:{tls_port}",
        f"ssl_options.certfile = {certificates.certificate}",
        f"ssl_options.keyfile = {certificates.key}",
        "ssl_options.verify = verify_none",
    ]
    with available(RabbitMQ, settings) as server:
        server.tls_port = tls_port
        yield server


@pytest.fixture
def rabbitmq(server):
    yield server
    with Connection(server.url) as connection:
        for name in ("celery", "orchestrator", "orchestrator.jobs", "feeds"):
            connection.default_channel.queue_delete(name)
            connection.default_channel.exchange_delete(name)


@pytest.fixture
def stack(postgres_url, rabbitmq, tmp_path):
    with Stack(postgres_url, rabbitmq.url, tmp_path, **QUICK) as stack:
        yield stack


def test_rabbitmq_carries_the_trace_and_the_job_of_a_killed_worker(postgres_url, rabbitmq, tmp_path):
    with Stack(postgres_url, rabbitmq.url, tmp_path, app="tests.integration.workers.faulty", **QUICK) as stack:
        client = stack.client
        client.deploy(d.bpmn(d.process("slow", d.row(d.catch("first", d.timer("PT0.1S")), d.job("gated")))))
        # No worker has declared the queues yet, so RabbitMQ drops this start's task.
        slow = client.start("slow")
        worker, _ = stack.start(stack.worker(pool="prefork", concurrency=2), stack.beat())
        eventually((tmp_path / "began.1").exists, stack.logs)
        (tmp_path / "go.2").touch()

        run_the_trace(stack, worker)
        assert client.wait(slow, 60).variables == {"attempt": 2}


def send_as_the_manual_does(broker_url, **producers_settings):
    manual = (Path(__file__).parents[3] / "docs" / "celery.md").read_text()
    [program] = [each for each in re.findall(r"```python\n(.*?)```", manual, re.S) if "send_task" in each]
    program = program.replace('"redis://localhost:6379/0"', f"{broker_url!r}, set_as_current=False, **settings")
    exec(program, {"settings": producers_settings})


PRIORITIES = """
app.conf.update(
    task_queue_max_priority=10,
    task_create_missing_queues=False,
    task_default_exchange_type="topic",
    task_queues=[Queue("celery", routing_key="celery"), Queue("feeds", routing_key="feed.#")],
    task_routes={"work": {"routing_key": "feed.import", "priority": 7}},
)
"""
QUORUM = 'app.conf.update(task_default_queue_type="quorum", task_create_missing_queue_type="quorum")'


@pytest.mark.parametrize(
    ("settings", "arrival"),
    [(PRIORITIES, ["feeds", 7]), (QUORUM, ["orchestrator.jobs", 0])],
    ids=["priority", "quorum"],
)
def test_producers_clients_and_jobs_work_with_the_apps_kind_of_queue(stack, settings, arrival):
    app = load_app(write_app(stack, settings))
    stack.start(stack.worker())
    assert run_job(stack, Client(app=app)) == arrival

    send_as_the_manual_does(stack.broker_url)
    send_as_the_manual_does(stack.broker_url, task_create_missing_queues=False, task_queue_max_priority=3)
    plain_producers = [app] if settings == QUORUM else [app, stack.producer]
    for producer in plain_producers:
        producer.send_task("orchestrator.deliver_message", ["confirm"], queue="orchestrator")
    eventually(lambda: len(list(stack.client.messages("confirm", "held"))) == 2 + len(plain_producers), stack.logs)


def test_a_worker_uses_a_queue_that_was_declared_with_other_arguments(stack):
    with Connection(stack.broker_url) as connection:
        for name in ("celery", "orchestrator", "orchestrator.jobs"):
            arguments = {"x-queue-type": "quorum"}
            connection.default_channel.queue_declare(name, durable=True, auto_delete=False, arguments=arguments)
            connection.default_channel.exchange_declare(name, "topic", durable=True, auto_delete=False)
    send_as_the_manual_does(stack.broker_url)
    stack.start(stack.worker())
    eventually(lambda: list(stack.client.messages("confirm", "held")), stack.logs)


def test_the_manuals_producer_is_told_when_no_queue_has_taken_its_task(rabbitmq):
    with pytest.raises(Exception, match="NO_ROUTE"):
        send_as_the_manual_does(rabbitmq.url)


def test_a_request_outlasts_the_delivery_limit_of_a_quorum_queue_in_a_database_outage(stack, postgres):
    write_app(
        stack,
        """
        from orchestrator.tasks import public
        public.OUTAGE_TIMEOUT = 0
        limited = {"x-queue-type": "quorum", "x-delivery-limit": 2}
        app.conf.task_queues = [Queue("orchestrator", routing_key="orchestrator", queue_arguments=limited)]
        """,
    )
    database = stack.database_url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
    [worker] = stack.start(stack.worker(pool="prefork"))
    stack.producer.send_task(
        "orchestrator.deliver_message",
        ["paid", {"by": "Zoë"}],
        task_id="kept",
        queue=Queue("orchestrator", no_declare=True),
        compression="gzip",
    )
    eventually(lambda: worker.logs().count("[kept] received") > 20, stack.logs)
    postgres.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
    [message] = eventually(lambda: list(stack.client.messages(state="held")), stack.logs)
    assert (message.id, message.payload) == ("kept", {"by": "Zoë"})


def test_the_standalone_worker_leaves_another_apps_tasks_on_rabbitmq(stack):
    sent = [stack.producer.send_task("billing.invoice").id for _ in range(10)]
    [worker] = stack.start(stack.worker(pool="prefork"))
    eventually(lambda: "Another app uses the queue celery" in worker.logs(), stack.logs)
    with Connection(stack.broker_url) as connection, connection.SimpleQueue("celery") as queue:
        assert sorted(queue.get(timeout=30).headers["id"] for _ in sent) == sorted(sent)


def test_amqps_verifies_the_certificate_and_its_host_name(postgres_url, rabbitmq, certificates, tmp_path, monkeypatch):
    def broker_check(host):
        with Client(postgres_url, f"amqps://guest:guest@{host}:{rabbitmq.tls_port}//") as client:
            return next(each.detail for each in doctor.examine(client) if each.check == "broker")

    assert "certificate is refused: unable to get local issuer" in broker_check("localhost")
    trust = json.dumps({"ca_certs": certificates.authority})
    monkeypatch.setenv("ORCHESTRATOR_BROKER_USE_SSL", trust)
    assert "certificate is refused: IP address mismatch" in broker_check("127.0.0.1")

    # The first host is down, so both the worker and its publisher go on to one with another name.
    hosts = f"amqps://guest:guest@127.0.0.1:{free_port()}//;amqps://guest:guest@localhost:{rabbitmq.tls_port}//"
    with Stack(postgres_url, hosts, tmp_path, broker_use_ssl=trust, **QUICK) as stack:
        stack.start(stack.worker(), stack.beat())
        stack.client.deploy(NAP)
        assert stack.client.wait(stack.client.start("nap", {"length": "PT0.1S"}), 60).state == "completed"
