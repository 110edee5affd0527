"""Celery workers and beats as child processes.

    with Stack(postgres_url, redis.url, tmp_path, sweep_interval=0.5) as stack:
        stack.start(stack.worker(), stack.beat())
        stack.client.start("order")

A process has the methods that pytest-celery expects of a container, so its nodes work without Docker.
"""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, Signals

from celery import Celery

from orchestrator import Client
from orchestrator.settings import variable_name
from tests.support.waiting import eventually

REPOSITORY = Path(__file__).parents[2]
STANDALONE = "orchestrator.tasks"
ALONE = ("--without-mingle", "--without-gossip")  # Looking for other workers adds a second to each start.


class CeleryProcess:
    """One `celery` command, in a process group of its own so that a signal can reach its pool too."""

    def __init__(self, name, arguments, ready_line, folder, environment):
        self.name = self.id = name
        self.celeryconfig = {}
        self.process = None
        self._command = [sys.executable, "-m", "celery", *arguments]
        self._ready_line = ready_line
        self._folder = folder
        self._environment = environment
        self._log = folder / f"{name}.log"
        self._log_start = 0

    def launch(self):
        """Start it, without waiting until it is ready."""
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
            )

    @property
    def status(self):
        return "running" if self.process and self.process.poll() is None else "exited"

    def logs(self):
        """Of all its lives."""
        return self._log.read_text(errors="replace")

    def is_ready(self):
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return self._ready_line.encode() in log.read()

    def ready(self):
        eventually(lambda: self.status != "running" or self.is_ready(), self.logs, timeout=90)
        assert self.status == "running", self.logs()
        return True

    def reload(self):
        """`status` is always current."""

    def kill(self, signal="SIGKILL"):
        """SIGKILL takes the pool with it. Any other signal goes to the main process, as a supervisor's would."""
        if signal == "SIGKILL":
            self.teardown()
        else:
            self.process.send_signal(Signals[signal])

    def stop(self, timeout=60):
        """Send SIGTERM, and return the exit code."""
        self.kill("SIGTERM")
        return self.process.wait(timeout)

    def restart(self, timeout=None):
        self.teardown()
        self.launch()
        self.ready()

    def freeze(self):
        self._signal_group(SIGSTOP)

    def thaw(self):
        self._signal_group(SIGCONT)

    def teardown(self):
        if self.process:
            self._signal_group(SIGKILL)
            self.process.wait(30)
            self.process = None

    def _signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


class Stack:
    """The workers and beats of one database and one broker. Leaving the context kills them.

    `app` is what `celery -A` gets, `settings` are fields of `Settings` or `Limits`, and `folder` is the processes'
    working directory, which also has their logs.
    """

    def __init__(self, database_url, broker_url, folder, app=STANDALONE, **settings):
        self.database_url = database_url
        self.broker_url = broker_url
        self.folder = Path(folder)
        self.app = app
        self.processes = []
        settings |= {"database_url": database_url, "broker_url": broker_url}
        self.environment = (
            {name: value for name, value in os.environ.items() if not name.startswith(("ORCHESTRATOR_", "CELERY_"))}
            | {variable_name(name): str(value) for name, value in settings.items()}
            | {"PYTHONPATH": str(REPOSITORY), "PYTHONUNBUFFERED": "1"}
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.teardown()
        for name in ("client", "producer"):
            if name in vars(self):
                vars(self).pop(name).close()

    def worker(self, *flags, pool="solo", concurrency=1, app=None, level="INFO", alone=True):
        """A worker that is not started yet."""
        name = f"worker{len(self.processes)}"
        options = [f"--pool={pool}", f"--concurrency={concurrency}", f"--hostname={name}@test", f"--loglevel={level}"]
        return self._process(name, app, ["worker", *options, *(ALONE if alone else ()), *flags], f"{name}@test ready.")

    def beat(self, *flags, app=None, level="INFO"):
        """A beat that is not started yet."""
        name = f"beat{len(self.processes)}"
        return self._process(name, app, ["beat", f"--schedule={name}", f"--loglevel={level}", *flags], "beat: Starting")

    def start(self, *processes):
        """Start them side by side, and return them once all are ready."""
        for process in processes:
            process.launch()
        for process in processes:
            process.ready()
        return processes

    def logs(self):
        return "\n".join(path.read_text(errors="replace") for path in sorted(self.folder.glob("*.log")))

    @cached_property
    def client(self):
        return Client(self.database_url, self.broker_url)

    @cached_property
    def producer(self):
        """A Celery app that knows only the broker."""
        return Celery("producer", broker=self.broker_url, set_as_current=False)

    def _process(self, name, app, arguments, ready_line):
        arguments = ["-A", app or self.app, *arguments]
        self.processes.append(CeleryProcess(name, arguments, ready_line, self.folder, self.environment))
        return self.processes[-1]
