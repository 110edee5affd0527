"""The sandbox's own behaviour."""

import pytest
from celery import Celery

from orchestrator import OrchestratorError, current_job
from orchestrator.testing import Sandbox, sandbox
from tests.support.drawing import bpmn, catch, chain, gateway, job, process, row, start, timer


def test_a_bound_task_sees_its_request_as_on_a_worker():
    seen = []

    @Celery(set_as_current=False).task(bind=True, shared=False)
    def charge(self, amount):
        seen.append((amount, self.request.retries, self.request.id == current_job().idempotency_key))
        raise self.retry()

    with Sandbox(handlers={"charge": charge}) as box:
        box.deploy(bpmn(process("order", row(job("charge")))))
        box.start("order", {"amount": 5, "other": 1})
        box.advance("PT1H")
    assert seen == [(5, retries, True) for retries in range(4)]


def test_a_process_that_never_comes_to_rest_is_reported(monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_ROUNDS", 5)
    monkeypatch.setenv("ORCHESTRATOR_CHUNK_SIZE", "20")
    spinning = chain(start("begin"), gateway("exclusive", "again"), catch("no_time", timer("PT0S")), "again")
    with Sandbox() as box:
        box.deploy(bpmn(process("spin", spinning)))
        with pytest.raises(OrchestratorError, match="does not come to rest"):
            box.start("spin")
