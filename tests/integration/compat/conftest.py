from contextlib import contextmanager
from queue import Queue
from threading import Thread
from uuid import uuid4

import pytest
from celery import Celery

from orchestrator.compat import celery_worker

TIMEOUT = 30


@pytest.fixture(autouse=True)
def _this_process_is_no_worker_afterwards(monkeypatch):
    """A worker in a thread forbids `result.get()` in its whole process, and so in later tests."""
    monkeypatch.setattr("celery._state._task_join_will_block", False)


@pytest.fixture
def app(monkeypatch):
    with Celery(broker="memory://", set_as_current=False) as app:
        app.conf.update(
            broker_transport="orchestrator.compat.kombu:MemoryTransport",
            task_default_queue=uuid4().hex,
            worker_enable_remote_control=False,
        )
        monkeypatch.setattr("celery._state.default_app", app)  # A worker's threads find their tasks there.
        yield app


@contextmanager
def worker(app, **options):
    """Yields the worker's consumer, once it is ready."""
    ready = Queue()
    options = {"pool_cls": "solo", "without_gossip": True, "without_mingle": True, "without_heartbeat": True} | options
    thread = Thread(target=app.WorkController(ready_callback=ready.put, **options).start, daemon=True)
    thread.start()
    try:
        yield ready.get(timeout=TIMEOUT)
    finally:
        stopper = Thread(target=celery_worker.stop_worker, args=[thread], daemon=True)
        stopper.start()
        stopper.join(TIMEOUT)
    assert not stopper.is_alive()
