"""Reaching Redis by the app's settings or the environment's: with a prefix, TLS or Sentinel."""

import json
from contextlib import contextmanager

import pytest
from celery import Celery

from orchestrator import Client, InvalidInput
from orchestrator.tasks import install
from tests.conftest import available
from tests.integration.workers.apps import load_app, run_job, write_app
from tests.integration.workers.orders import PAYMENT, waiting_keys
from tests.support.servers import Redis, free_port
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long


class Sentinel(Redis):
    def __init__(self, master):
        super().__init__()
        self.master = master

    def prepare(self):
        (self.folder / "sentinel.conf").write_text(f"sentinel monitor main 127.0.0.1 {self.master.port} 1\n")

    def command(self):
        return [self.program, "sentinel.conf", "--sentinel", "--bind", "127.0.0.1", "--port", str(self.port)]


@pytest.fixture
def secure_redis(certificates):
    port = free_port()
    files = ("--tls-cert-file", certificates.certificate, "--tls-key-file", certificates.key)
    with available(Redis, options=("--save", "", "--tls-port", str(port), "--tls-auth-clients", "no", *files)) as redis:
        redis.tls_port = port
        yield redis


@contextmanager
def behind_sentinel(redis):
    """The URL, whose first sentinel is down."""
    with Sentinel(redis) as sentinel:
        yield f"sentinel://127.0.0.1:{free_port()};sentinel://127.0.0.1:{sentinel.port}"


def queued(redis, queue="orchestrator"):
    with redis.client() as broker:
        return broker.llen(queue)


def published(redis, client):
    before = queued(redis)
    with client:
        client.send("paid")
    return queued(redis) > before


def start_a_payment(stack):
    """No beat runs, so only the client's task can start it."""
    stack.client.deploy(PAYMENT)
    payment = stack.client.start("payment", {"id": 1})
    eventually(lambda: waiting_keys(stack.client, payment), stack.logs)


def test_a_client_uses_the_prefix_sentinels_and_routes_of_its_app(postgres_url, redis, tmp_path):
    settings = """
        app.conf.broker_transport_options = dict(master_name="main", global_keyprefix="shop:")
        app.conf.task_queues = [Queue("feeds", Exchange("news", "topic"), "feed.*")]
        app.conf.task_routes = dict(work=dict(exchange="news", routing_key="feed.import"))
    """
    with behind_sentinel(redis) as url, Stack(postgres_url, url, tmp_path) as stack:
        app = load_app(write_app(stack, settings))
        stack.start(stack.worker())
        assert run_job(stack, Client(app=app)) == ["feeds", 0]
    with redis.client() as broker:
        assert {key.partition(b":")[0] for key in broker.scan_iter()} == {b"shop"}


def test_the_environment_gives_a_prefix_and_sentinels_to_clients_and_workers(
    postgres_url, redis, tmp_path, monkeypatch
):
    options = json.dumps({"master_name": "main", "global_keyprefix": "shop:"})
    monkeypatch.setenv("ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS", options)
    with behind_sentinel(redis) as url, Stack(postgres_url, url, tmp_path, broker_transport_options=options) as stack:
        stack.client.send("early")
        assert queued(redis, "shop:orchestrator") == 1
        stack.start(stack.worker())
        start_a_payment(stack)


def test_rediss_verifies_the_certificate_and_its_host_name(postgres_url, secure_redis, certificates, caplog):
    def through(host, query=""):
        return published(secure_redis, Client(postgres_url, f"rediss://{host}:{secure_redis.tls_port}/0{query}"))

    def through_app(**settings):
        app = Celery(broker=f"rediss://localhost:{secure_redis.tls_port}/0", set_as_current=False, **settings)
        return published(secure_redis, Client(postgres_url, app=app))

    assert (through("localhost"), through_app(), through_app(broker_use_ssl=True)) == (False, False, False)
    assert caplog.text.count("its certificate is refused: unable to get local issuer") == 3
    assert not through("127.0.0.1", f"?ssl_ca_certs={certificates.authority}")
    assert "its certificate is refused: IP address mismatch" in caplog.text

    assert through("localhost", f"?ssl_ca_certs={certificates.authority}")
    assert through_app(broker_use_ssl={"ssl_ca_certs": certificates.authority})
    assert through("127.0.0.1", "?ssl_cert_reqs=none")


def test_a_worker_connects_only_to_a_redis_that_it_trusts(
    postgres_url, secure_redis, certificates, tmp_path, monkeypatch
):
    trust = json.dumps({"ssl_ca_certs": certificates.authority})
    monkeypatch.setenv("ORCHESTRATOR_BROKER_USE_SSL", trust)
    with Stack(postgres_url, f"rediss://localhost:{secure_redis.tls_port}/0", tmp_path) as stack:
        doubting = stack.worker()
        doubting.launch()
        stack.environment = stack.environment | {"ORCHESTRATOR_BROKER_USE_SSL": trust}
        stack.start(stack.worker())
        start_a_payment(stack)
        eventually(lambda: "CERTIFICATE_VERIFY_FAILED" in doubting.logs(), stack.logs)
        assert not doubting.is_ready()


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("redis://127.0.0.1:1", "password=private", "ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS must be a JSON object"),
        ("redis://127.0.0.1:1", '["private"]', "ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS must be a JSON object"),
        ("sentinel://:private@127.0.0.1:1", "{}", "master_name"),
        ("rediss://:private@127.0.0.1:1?ssl_cert_reqs=yes", "{}", "check any options"),
    ],
)
def test_broker_settings_that_cannot_work_are_refused(monkeypatch, url, options, cause):
    monkeypatch.setenv("ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS", options)
    with pytest.raises(InvalidInput, match=cause) as raised:
        Client("sqlite://", url)
    assert "private" not in str(raised.value)


def test_after_install_a_client_uses_the_apps_database_and_broker(postgres, postgres_url, redis, monkeypatch):
    other_url = postgres.new_database()
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", other_url)
    app = Celery(set_as_current=False)
    install(app, database_url=postgres_url)
    client = Client()
    assert not app.configured
    app.conf.broker_url = redis.url
    assert published(redis, client)

    assert not published(redis, Client(other_url))  # The app's workers do not serve that database.
    assert not published(redis, Client(broker_url=""))
    for url, count in ((postgres_url, 2), (other_url, 1)):
        with Client(url) as reader:
            assert len(list(reader.messages())) == count


def test_a_client_refuses_an_app_that_is_none_of_celerys():
    with pytest.raises(InvalidInput, match="app must be a Celery app, not str"):
        Client(app="shop.tasks")


@pytest.mark.parametrize("pool", ["prefork", "solo"])
def test_the_standalone_worker_leaves_another_apps_tasks_in_their_order(stack, redis, pool):
    stack.producer.send_task("orchestrator.deliver_message", ["before"])
    sent = [stack.producer.send_task(name).id for name in ("celery.backend_cleanup", *["billing.invoice"] * 5)]
    [worker] = stack.start(stack.worker(pool=pool))
    eventually(lambda: "Another app uses the queue celery" in worker.logs(), stack.logs)
    stack.producer.send_task("orchestrator.deliver_message", ["after"], queue="orchestrator")
    eventually(lambda: [each.name for each in stack.client.messages()] == ["before", "after"], stack.logs)
    with redis.client() as broker:
        assert [json.loads(each)["headers"]["id"] for each in reversed(broker.lrange("celery", 0, -1))] == sent
        assert worker.stop() == 0  # It would now put back whatever it still held.
        assert broker.llen("celery") == len(sent)
