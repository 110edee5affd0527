"""Two releases side by side under load, on PostgreSQL, Redis and real workers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import pytest

from orchestrator.models.store import Store
from orchestrator.publishing import INTERNAL_HEADER
from orchestrator.routes import ENGINE_QUEUE
from orchestrator.settings import Settings
from tests.conftest import available
from tests.support import drawing as d
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack
from tests.upgrade.next_release import AFTER_NEXT, NEW_COLUMNS, NEXT, become, write_migration

pytestmark = pytest.mark.long

ORDER = d.bpmn(
    d.process("order", d.row(d.job("note"), d.receive("wait", "paid"), d.catch("nap", d.timer("PT0.05S")))),
    d.message("paid", "=n"),
)
APP = """
from pathlib import Path
from celery import Celery
from orchestrator.tasks import install

app = Celery("shop", broker={broker_url!r}, task_default_queue="shop")
install(app)

@app.task(name="note")
def note(n):
    with Path("ran").open("a") as ran:
        ran.write(f"{{n}} {{note.request.hostname}}\\n")
"""
NEXT_APP = """
from pathlib import Path
from tests.upgrade.next_release import become
from this_release import app

become(setattr, ".")

@app.task(name="orchestrator.novel")
def novel():
    Path("novel").touch()
"""


@contextmanager
def load(client, started):
    """Orders and their payments, as fast as the workers take them. Any error of the client fails the test."""
    stop = Event()

    def run():
        while not stop.is_set() and len(started) < 3000:
            started.append(client.start("order", {"n": len(started)}))
            client.send("paid", key=len(started) - 1)
            if len(started) > 10:
                client.wait(started[-10], 60)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield running
        finally:
            stop.set()
        running.result()


def upgrade(url):
    with closing(Store(Settings(database_url=url))) as store:
        store.upgrade()


def test_the_next_release_takes_over_under_load(postgres_url, tmp_path, monkeypatch):
    # No sweep comes within the test, so a task that a worker dropped would leave its order unfinished.
    settings = {"sweep_interval": 600, "job_lease": 3}
    with available(Redis) as redis, Stack(postgres_url, redis.url, tmp_path, "this_release", **settings) as stack:
        (tmp_path / "this_release.py").write_text(APP.format(broker_url=redis.url))
        (tmp_path / "next_release.py").write_text(NEXT_APP)
        (tmp_path / "ran").touch()
        client, started = stack.client, []
        client.deploy(ORDER)
        old, _ = stack.start(stack.worker(), stack.beat())

        def runs():
            return [tuple(line.split()) for line in (tmp_path / "ran").read_text().splitlines()]

        def await_jobs_on(*workers):
            before = len(runs())

            def each_has_run_some():
                counts = Counter(host for _, host in runs()[before:])
                return running.done() or all(counts[f"{each.name}@test"] >= 15 for each in workers)

            eventually(each_has_run_some, stack.logs, 60)

        def await_all():
            eventually(lambda: not list(client.instances(state="active")), stack.logs, 60)
            assert {each.state for each in client.messages()} == {"delivered"}
            assert len(list(client.instances(state="completed"))) == len(started)
            assert not [each for one in started for each in client.history(one) if each.event == "attempt_failed"]

        with load(client, started) as running:
            await_jobs_on(old)  # By now its statements are prepared.
            write_migration(tmp_path, NEXT, NEW_COLUMNS)
            become(monkeypatch.setattr, tmp_path)
            upgrade(postgres_url)
            stack.producer.send_task("orchestrator.novel", queue=ENGINE_QUEUE, headers={INTERNAL_HEADER: True})
            eventually(lambda: "'orchestrator.novel' is of a later release" in old.logs(), old.logs)
            await_jobs_on(old)
            new, _ = stack.start(stack.worker(app="next_release"), stack.beat(app="next_release"))
            await_jobs_on(old, new)
            eventually((tmp_path / "novel").exists, stack.logs)
        await_all()
        assert sorted(int(n) for n, _ in runs()) == list(range(len(started)))
        assert [line for line in stack.logs().splitlines() if "ERROR" in line or "will be done when" in line] == []

        with load(client, started) as running:
            await_jobs_on(old, new)
            write_migration(tmp_path, AFTER_NEXT, ["ALTER TABLE orchestrator_waiters DROP COLUMN found"])
            become(monkeypatch.setattr, tmp_path, AFTER_NEXT, oldest=NEXT)
            upgrade(postgres_url)
            assert old.process.wait(30) == 1
            await_jobs_on(new)
        await_all()
        assert {int(n) for n, _ in runs()} == set(range(len(started)))
        assert "This worker stops, and leaves its work to others" in old.logs()
