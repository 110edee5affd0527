"""The workers' app: the standalone one, with one job."""

import os
import time
from pathlib import Path

from orchestrator import current_job
from orchestrator.tasks import app
from tests.chaos.ledger import Attempt, Journal


@app.task(name="work")
def work(takes=0, stumbles=False):
    job, began = current_job(), time.time()
    Journal(Path.cwd()).add(Attempt(job.instance_id, job.attempt, job.idempotency_key, os.getpgrp(), began))
    if stumbles and job.attempt == 1:
        raise ConnectionError("The first attempt fails.")
    time.sleep(max(0, began + takes - time.time()))
    return {"attempt": job.attempt, "worked_for": job.instance_id}
