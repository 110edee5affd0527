import pytest

from orchestrator import Client, InvalidInput
from tests.integration.workers.orders import NAP
from tests.support import drawing as d
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long

PASSWORD = "hunter2-password"


@pytest.mark.parametrize(
    ("broker_url", "settings", "cause"),
    [
        ("", {}, "Set ORCHESTRATOR_BROKER_URL"),
        (f"pigeon://shop:{PASSWORD}@127.0.0.1:1", {}, "(ORCHESTRATOR_BROKER_URL) cannot be used"),
        ("memory://", {"job_lease": "long"}, "ORCHESTRATOR_JOB_LEASE must be"),
    ],
)
def test_a_worker_and_a_beat_refuse_to_start_with_one_line(tmp_path, broker_url, settings, cause):
    with Stack(f"sqlite:///{tmp_path}/store.db", broker_url, tmp_path, **settings) as stack:
        commands = [stack.worker(), stack.beat()]
        for command in commands:
            command.launch()
        for command in commands:
            assert command.process.wait(60) == 1
            assert cause in command.logs().splitlines()[-1]
            assert PASSWORD not in command.logs()
            assert "Traceback" not in command.logs()


@pytest.mark.parametrize(
    "url",
    [
        "redis:/shop:{}@127.0.0.1:1",
        "shop:{}@127.0.0.1:1",
        "redis://shop:a@b/{}@127.0.0.1:1",
        "amqp://shop:12#{}@127.0.0.1:1",
        "amqp://shop:12;{}@127.0.0.1:1",
        "redis://shop:?{}=1@127.0.0.1:1",
        "redis://127.0.0.1:1;redis://shop:{}/a@127.0.0.1:1",
        "redis://127.0.0.1:1/0?password={}",
        "redis://127.0.0.1:1/0&password={}",
    ],
)
def test_a_broker_url_whose_password_would_be_taken_for_another_part_is_refused(url):
    with pytest.raises(InvalidInput, match="percent-encode") as raised:
        Client("sqlite://", url.format(PASSWORD))
    assert (PASSWORD in str(raised.value), raised.value.__context__) == (False, None)


@pytest.mark.parametrize(
    "url", ["redis://:a%2Fb@c@127.0.0.1:1/0", "amqp://a:b@127.0.0.1:1//;amqp://a:b@[::1]:1/c%40d", "memory://"]
)
def test_an_unusual_but_sound_broker_url_is_taken(url):
    Client("sqlite://", url).close()


@pytest.mark.parametrize("pool", ["prefork", "solo"])
def test_sigterm_stops_a_worker_and_a_beat_cleanly_once_the_running_job_has_counted(stack, pool):
    stack.client.deploy(NAP)
    stack.client.deploy(d.bpmn(d.process("slow", d.row(d.job("gated")))))
    worker, beat = stack.start(stack.worker(pool=pool, app="tests.integration.workers.faulty"), stack.beat())
    assert stack.client.wait(stack.client.start("nap", {"length": "PT0.1S"}), 30).state == "completed"
    instance_id = stack.client.start("slow")
    eventually((stack.folder / "began.1").exists, stack.logs)

    worker.kill("SIGTERM")
    eventually(lambda: "Warm shutdown" in worker.logs(), stack.logs)
    (stack.folder / "go.1").touch()
    assert (beat.stop(), worker.process.wait(60)) == (0, 0)
    assert stack.client.instance(instance_id).variables == {"attempt": 1}
    assert "Traceback" not in stack.logs()
