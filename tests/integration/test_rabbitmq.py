from tests.conftest import available
from tests.integration.conftest import QUICK
from tests.integration.orders import run_the_trace
from tests.integration.rabbitmq import RabbitMQ
from tests.support import drawing as d
from tests.support.waiting import eventually
from tests.support.workers import Stack


def test_rabbitmq_carries_the_trace_and_the_job_of_a_killed_worker(postgres_url, tmp_path):
    with (
        available(RabbitMQ) as rabbitmq,
        Stack(postgres_url, rabbitmq.url, tmp_path, app="tests.integration.faulty", **QUICK) as stack,
    ):
        client = stack.client
        client.deploy(d.bpmn(d.process("slow", d.row(d.catch("first", d.timer("PT0.1S")), d.job("gated")))))
        # No worker has declared the queues yet, so RabbitMQ drops this start's task.
        slow = client.start("slow")
        worker, _ = stack.start(stack.worker(pool="prefork", concurrency=2), stack.beat())
        eventually((tmp_path / "began.1").exists, stack.logs)
        (tmp_path / "go.2").touch()

        run_the_trace(stack, worker)
        assert client.wait(slow, 60).variables == {"attempt": 2}
