"""`install(app)` in a user's own tasks.py: their tasks become jobs, and their app goes on as before."""

import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from celery import Celery

from tests.conftest import available
from tests.integration.workers.conftest import QUICK
from tests.integration.workers.orders import PAYMENT
from tests.support import drawing as d
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

pytestmark = pytest.mark.long


@contextmanager
def shop_in(folder, database_url, broker_url):
    for module in ("tasks.py", "models.py", "billing.py"):
        shutil.copy(Path(__file__).parent / "shop" / module, folder)
    with Stack(database_url, broker_url, folder, app="tasks", **QUICK) as stack:
        stack.environment |= {
            "SHOP_DATABASE": stack.environment.pop("ORCHESTRATOR_DATABASE_URL"),
            "SHOP_BROKER": stack.environment.pop("ORCHESTRATOR_BROKER_URL"),
            "C_FORCE_ROOT": "1",  # Tests may run as root, and the shop accepts pickle.
        }
        yield stack


@pytest.fixture(scope="module")
def shop(postgres, tmp_path_factory):
    with (
        available(Redis) as redis,
        shop_in(tmp_path_factory.mktemp("shop"), postgres.new_database(), redis.url) as shop,
    ):
        shop.start(shop.worker(pool="prefork", concurrency=2), shop.beat())
        yield shop


def begin(shop, *steps, beside=(), **variables):
    process_id = steps[0].get("id")
    shop.client.deploy(d.bpmn(d.process(process_id, d.row(*steps), beside)))
    return shop.client.start(process_id, variables)


def run(shop, *steps, **options):
    return shop.client.wait(begin(shop, *steps, **options), 60).variables


def task(name, **options):
    return d.job(name, type=f"tasks.{name}", **options)


def test_plain_and_shared_tasks_get_the_variables_that_they_name(shop):
    variables = run(shop, task("price"), task("tax"), d.job("bill", type="billing.invoice"), item="tea", other=1)
    assert variables == {
        "item": "tea",
        "other": 1,
        "total": 3,
        "tax": 0.3,
        "invoice": "3 due",
        "arrival": ["orchestrator.jobs", "worker0"],
    }


def test_a_bound_task_has_its_request_and_the_current_job(shop):
    headers = d.xml("zeebe:taskHeaders", d.xml("zeebe:header", key="tone", value="polite"))
    definition = d.xml("zeebe:taskDefinition", type="tasks.introspect")
    instance_id = begin(shop, d.node("serviceTask", "look", extensions=[definition, headers]), item="tea", other=1)
    variables = shop.client.wait(instance_id, 60).variables
    assert variables["task"] == ["tasks.introspect", "tasks.introspect", True, "tea"]
    assert variables["job"] == {
        "attempt": 1,
        "instance_id": instance_id,
        "element_id": "look",
        "headers": {"tone": "polite"},
        "variables": {"item": "tea", "other": 1},
    }


def test_a_task_class_that_wraps_its_call_still_does(shop):
    assert run(shop, task("wrapped")) == {"wrapped": True}


def test_a_job_runs_on_its_tasks_own_queue_or_route(shop):
    variables = run(shop, task("charge"), task("mail"), task("label"))
    assert {name: queue for name, (queue, _) in variables.items()} == {
        "charge": "cards",
        "mail": "post",
        "label": "print",
    }


def test_a_job_that_a_client_opens_still_gets_its_queue_and_time_limit(shop):
    for number, (name, result) in enumerate([("charge", ["cards", "worker0"]), ("dawdle", True)]):
        instance_id = begin(shop, d.node("userTask", f"approve{number}"), task(name))
        [approval] = eventually(lambda: list(shop.client.waiters(instance_id)), shop.logs)  # noqa: B023
        shop.client.complete(approval.id)
        assert list(shop.client.wait(instance_id, 60).variables.values()) == [result]


def test_a_hard_time_limit_uses_up_an_attempt(shop):
    instance_id = begin(shop, task("hang", retries=1))
    [incident] = eventually(lambda: list(shop.client.incidents(instance_id)), shop.logs, timeout=60)
    assert incident.code == "job_failed"
    assert "Hard time limit (2s) exceeded" in shop.logs()


def test_their_serializer_default_queue_and_result_backend_still_work(shop):
    with Celery(broker=shop.broker_url, backend=shop.broker_url, set_as_current=False) as theirs:
        theirs.conf.update(task_default_queue="shop", task_serializer="pickle")
        theirs.conf.update(result_serializer="pickle", accept_content=["pickle"])
        assert theirs.send_task("tasks.distinct", [(1, 1, 2)]).get(timeout=60) == {1, 2}


def test_their_beat_schedule_still_works(shop):
    pulses = shop.folder / "pulses"
    eventually(lambda: pulses.exists() and len(pulses.read_text()) >= 2, shop.logs)


def test_a_bare_producer_reaches_the_public_tasks_through_their_default_queue(shop):
    for number in range(3):  # Their default rate limit would let only one through.
        shop.producer.send_task("orchestrator.deliver_message", ["outside"], {"key": number}, queue="shop")
    eventually(lambda: len(list(shop.client.messages("outside", "held"))) == 3, shop.logs)


def test_a_task_can_use_a_client_that_was_made_before_the_pool_forked(shop):
    shop.client.deploy(PAYMENT)
    payment = shop.client.start("payment", {"id": "from a job"})
    run(shop, task("notify"), order="from a job")
    assert shop.client.wait(payment, 60).state == "completed"


def _send_some(client, sender):
    for number in range(20):
        assert client.message(client.send("shared", {"sender": sender}, key=f"{sender}.{number}")).payload == {
            "sender": sender
        }


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
def test_one_client_serves_threads_and_forked_processes_at_once(stack, redis):
    client = stack.client
    _send_some(client, "parent")
    forks = [multiprocessing.get_context("fork").Process(target=_send_some, args=(client, f"fork{n}")) for n in (1, 2)]
    for fork in forks:
        fork.start()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: _send_some(client, f"thread{number}"), range(4)))
    for fork in forks:
        fork.join(60)
    _send_some(client, "parent again")
    assert [fork.exitcode for fork in forks] == [0, 0]
    assert len({each.key for each in client.messages()}) == 8 * 20
    with redis.client() as broker:
        assert broker.llen("orchestrator") == 8 * 20


def test_queues_divide_the_work_and_a_job_stays_open_until_some_worker_can_run_it(postgres_url, redis, tmp_path):
    def sweeps_waiting():
        with redis.client() as broker:
            return [b"orchestrator.sweep" in each for each in reversed(broker.lrange("cards", 0, -1))]

    with shop_in(tmp_path, postgres_url, redis.url) as shop:
        # This beat does not know the shop's routes.
        shop.environment |= {"ORCHESTRATOR_DATABASE_URL": postgres_url, "ORCHESTRATOR_BROKER_URL": redis.url}
        shop.start(shop.worker("-Q", "orchestrator,orchestrator.jobs"), shop.beat(app="orchestrator.tasks"))
        charge, novel = begin(shop, task("charge")), begin(shop, task("novel"))
        eventually(lambda: sweeps_waiting().count(True) >= 3, shop.logs)
        assert sweeps_waiting().count(False) == 1
        assert [(each.name, each.attempt) for each in shop.client.waiters(kind="job")] == [
            ("tasks.charge", 0),
            ("tasks.novel", 0),
        ]
        assert list(shop.client.incidents()) == []

        shop.processes[0].kill()
        shop.environment["SHOP_HAS_NEW_TASK"] = "1"
        shop.start(shop.worker("-Q", "cards,orchestrator.jobs"))
        assert shop.client.wait(charge, 60).variables == {"charge": ["cards", "worker2"]}
        assert shop.client.wait(novel, 60).variables == {"novel": True}
