"""The servers and processes of one run."""

import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from subprocess import TimeoutExpired

from orchestrator.settings import Settings
from tests.chaos.ledger import Journal
from tests.chaos.processes import VERSIONS
from tests.support.servers import Postgres, Redis
from tests.support.workers import CeleryProcess, Stack


@dataclass
class Site:
    postgres: Postgres
    redis: Redis
    stack: Stack
    workers: list[CeleryProcess]
    beats: list[CeleryProcess]
    journal: Journal
    lease: float
    died: list[str] = field(default_factory=list)  # Processes that ended by themselves, or not cleanly on SIGTERM.

    def revive(self, process):
        """`kill -9`, and start it again as a supervisor would."""
        if process.status != "running":
            self.died.append(process.name)
        process.kill()
        process.launch()

    def worker_of(self, attempt):
        return next((each for each in self.workers if each.process and each.process.pid == attempt.worker), None)

    def shut_down(self):
        running = [each for each in self.stack.processes if each.status == "running"]
        self.died += [each.name for each in self.stack.processes if each not in running]
        for process in running:
            process.ready()
        for process in running:
            process.kill("SIGTERM")
        deadline = time.monotonic() + 60
        for process in running:
            with suppress(TimeoutExpired):
                process.process.wait(deadline - time.monotonic())
        self.died += [each.name for each in running if each.process.returncode != 0]


@contextmanager
def open_site(folder, app, workers, beats, settings):
    """Every other worker is a prefork one with two processes."""
    with (
        Postgres(fsync=True) as postgres,
        Redis() as redis,
        Stack(postgres.new_database(), redis.url, folder, app, **settings) as stack,
    ):
        for model in VERSIONS:
            stack.client.deploy(model)
        pools = [{"pool": "prefork", "concurrency": 2} if number % 2 else {} for number in range(workers)]
        site = Site(
            postgres,
            redis,
            stack,
            [stack.worker(**pool) for pool in pools],
            [stack.beat() for _ in range(beats)],
            Journal(folder),
            settings.get("job_lease", Settings().job_lease),
        )
        stack.start(*stack.processes)
        yield site
