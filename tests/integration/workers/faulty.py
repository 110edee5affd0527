"""The standalone app, with a job that waits to be let go and messages and instances that break their step."""

import os
import signal
from pathlib import Path

from orchestrator import current_job
from orchestrator.engine.events import catching
from orchestrator.engine.state import instances
from orchestrator.tasks import app
from tests.support.waiting import eventually


@app.task(name="gated")
def gated():
    attempt = current_job().attempt
    Path(f"began.{attempt}").write_text(current_job().idempotency_key)
    eventually(Path(f"go.{attempt}").exists, "the test to let the job go", timeout=120)
    return {"attempt": attempt}


def _deliver(run, subscription, envelope, *, soundly=catching.deliver):
    if envelope.payload.get("fault") == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if envelope.payload.get("fault") == "wait":
        Path("delivering").touch()
        eventually(Path("deliver").exists, "the test to let the delivery go", timeout=120)
    if envelope.payload.get("fault") == "raise":
        raise ZeroDivisionError
    return soundly(run, subscription, envelope)


def _close(run, process, state, *, soundly=instances.close):
    fault, _, card = (run.instance(process).business_key or "").partition(" ")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "raise":
        raise ZeroDivisionError(card)
    return soundly(run, process, state)


catching.deliver, instances.close = _deliver, _close
