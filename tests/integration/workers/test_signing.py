"""An app that has called `setup_security` runs nothing that is not signed."""

import subprocess
import sys

import pytest
import trustme

from tests.integration.workers.apps import write_app
from tests.support import drawing as d
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

SECRET = "4111-secret-1111"
SIGNING = """
app.conf.update(task_serializer="auth", event_serializer="auth", accept_content=["auth"])
app.setup_security(key="{0}.key", cert="{0}.pem", store="{0}.pem")
"""
SIGNED_PRODUCER = """
from orchestrator import Client
from shop import app, note

Client().start("job", instance_id="from a client")
app.send_task("orchestrator.start_process", ["job"], {"instance_id": "from a producer"})
app.send_task("orchestrator.deliver_message", ["odd", {"a": {"__type__": "x", "__value__": 1}}], task_id="odd")
note.delay("signed")
"""


def write_key(folder, name):
    issued = trustme.CA(organization_name=name).issue_cert(name, key_type=trustme.KeyType.RSA)
    issued.private_key_pem.write_to_path(folder / f"{name}.key")
    issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")


def run(stack, program):
    # In a process of its own, because `setup_security` changes Kombu's serializers for good.
    subprocess.run([sys.executable, "-c", program], cwd=stack.folder, env=stack.environment, check=True, timeout=60)


@pytest.mark.parametrize("place", ["before_install", "settings"], ids=["signing first", "install first"])
def test_only_signed_tasks_run(stack, place):
    for name in ("shop", "stranger"):
        write_key(stack.folder, name)
        write_app(stack, name=name, **{place: SIGNING.format(name)})
    stack.client.deploy(d.bpmn(d.process("job", d.row(d.job("work")))))
    [worker] = stack.start(stack.worker(app="shop"))

    unsigned = stack.client.start("job")
    stack.producer.send_task("note", ["unsigned"])
    stack.producer.send_task("orchestrator.deliver_message", ["paid", {"card": SECRET}], queue="orchestrator")
    with stack.producer.producer_or_acquire() as producer:  # Kombu accepts plain text for any app.
        headers = {"task": "orchestrator.deliver_message", "id": "text"}
        producer.publish("abc", routing_key="orchestrator", content_type="application/text", headers=headers)
    run(stack, "from stranger import app; app.send_task('orchestrator.start_process', ['job'])")
    run(stack, SIGNED_PRODUCER)

    eventually(lambda: len(list(stack.client.instances("job", "completed"))) == 2, stack.logs)
    eventually(lambda: (stack.folder / "notes").exists() and "[odd] succeeded" in worker.logs(), stack.logs)
    assert (stack.folder / "notes").read_text() == "signed"
    assert {each.id: each.state for each in stack.client.instances()} == {
        unsigned: "active",
        "from a client": "completed",
        "from a producer": "completed",
    }
    assert [(each.id, each.state) for each in stack.client.messages()] == [("odd", "rejected")]
    assert (worker.logs().count("is refused"), SECRET in worker.logs()) == (3, False)

    stack.start(stack.beat(app="shop"))  # It signs too, and its sweep finds the work of the client that could not.
    assert stack.client.wait(unsigned, 60).state == "completed"
