"""A hook on a real worker."""

from tests.integration.workers.apps import write_app
from tests.support.drawing import bpmn, chain, end, process, start
from tests.support.waiting import eventually

HOOK = """
@app.task(name="ended", shared=False, queue="reports", soft_time_limit=0.2)
def ended(outcome, attempt):
    while attempt == 1:
        __import__("time").sleep(0.05)
    Path("outcome").write_text(outcome)
"""


def test_a_hook_runs_in_its_tasks_queue_and_again_after_its_time_limit(stack):
    write_app(stack, HOOK)
    stack.client.deploy(bpmn(process("order", chain(start("placed"), end("shipped")))))
    stack.client.add_hook("instance_ended", "ended")
    stack.start(stack.worker("-Q", "orchestrator,reports", pool="prefork"), stack.beat())
    stack.client.start("order")
    eventually(lambda: (stack.folder / "outcome").exists() and not stack.client.hooks()[0].pending, stack.logs)
    assert (stack.folder / "outcome").read_text() == "shipped"
    assert "raised SoftTimeLimitExceeded" in stack.logs()
