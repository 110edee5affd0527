"""A system under measurement: its own database, its own processes, and the meter around them.

Between its turns a contender's processes are stopped with SIGSTOP. They stay warm, and their polling costs the others
nothing.

The end of a run is never timed by watching. The harness looks at one row by its key ten times a second, and afterwards
asks PostgreSQL when the transactions that wrote the results committed. That stamp is taken just before the commit's
flush, for every contender alike.
"""

import os
import re
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from time import monotonic, process_time, sleep, time
from typing import Any, Self, TypeVar

import psutil
import psycopg

from benchmarks.samples import Sample
from benchmarks.stage import NotDone, Stage, require

T = TypeVar("T")
Look = Callable[[Sequence[str]], dict[str, float]]  # From keys to commit times, for those that are done.

ROOT = Path(__file__).parents[2]
TIMEOUT = 900
QUIET = 0.02  # How long a single delivery is left alone before the harness looks for it.
VARIABLES = {f"field{number:02}": f"{number:02} " + "lorem ipsum " * 7 for number in range(20)}  # 2 KB as JSON.
COMMITTED = "extract(epoch FROM pg_xact_commit_timestamp(xmin))::float8"

_AT_WORK = """
    SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
        AND (state = 'active' OR backend_xid IS NOT NULL)
"""


def payload_for(key: str) -> dict[str, str]:
    """Different for each receiver, so that a check notices a delivery to the wrong one."""
    return {"receipt": f"for {key}"}


class Contender(ABC):
    """A context manager. An order is an instance that has `VARIABLES` and ends on one message, sent to its key."""

    name: str
    folder = ROOT  # Its processes run there, and import from there.

    def __init__(self, stage: Stage, workers: int = 2) -> None:
        self.stage = stage
        self.workers = workers
        self.processes: dict[str, list[subprocess.Popen[str]]] = {"workers": [], "beat": []}
        self.senders: list[subprocess.Popen[bytes]] = []  # Beside the harness. They are never paused.
        self.cleanup = ExitStack()
        self._numbers = count()

    @abstractmethod
    def launch(self) -> None:
        """Make the tables and start the processes."""

    @abstractmethod
    def open_orders(self, keys: Sequence[str]) -> None:
        """Return when all of them wait for their message."""

    @abstractmethod
    def send(self, key: str) -> None: ...

    @abstractmethod
    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        """When each of these orders was committed as completed, for those that were."""

    @abstractmethod
    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        """The variables that these orders ended with."""

    def send_many(self, keys: Sequence[str]) -> None:
        for key in keys:
            self.send(key)

    def new_database(self) -> str:
        return self.stage.postgres.new_database(migrated=False)

    def __enter__(self) -> Self:
        with ExitStack() as self.cleanup:
            self.database_url = self.new_database()
            self.cleanup.callback(self.stage.postgres.drop_database, self.database_url)
            self.database = self.cleanup.enter_context(
                psycopg.connect(self.database_url, autocommit=True, prepare_threshold=None)
            )
            self._log = self.cleanup.enter_context(TemporaryFile("a+"))
            self.launch()
            self.warm_up()
            self.pause()
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanup.close()

    def warm_up(self) -> None:
        keys = self.new_orders(self.stage.size(200))
        for key in keys:
            self.send(key)
        self.completed(keys)
        self.check_orders(keys)

    # Processes

    def spawn(self, party: str, module: str, *arguments: str, **environment: str) -> None:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            cwd=self.folder,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            text=True,
        )
        self.processes[party].append(process)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)

    def spawn_celery_workers(self, app: str, ping: Callable[..., Any], **environment: str) -> None:
        """The same flags for everyone. The solo pool is Celery's fastest, and makes a worker one process."""
        flags = ["--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
        for number in range(self.workers):
            self.spawn("workers", "celery", "-A", app, "worker", f"--hostname=worker{number}", *flags, **environment)
        self.until(lambda: len(ping(timeout=1, limit=self.workers)) == self.workers, "its workers to start")

    def _signal(self, number: signal.Signals) -> None:
        for processes in self.processes.values():
            for process in processes:
                process.send_signal(number)

    def pause(self) -> None:
        """Stop the processes, at a moment when none of them runs a statement or holds a row's lock."""

        def stopped() -> bool:
            self._signal(signal.SIGSTOP)
            sleep(0.02)
            if busy := self.rows(_AT_WORK):
                self.resume()
            return not busy

        self.until(stopped, "its transactions to end")

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.resume()
        yield
        self.pause()

    # Observing

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self.database.execute(query, parameters or None).fetchall()

    def until(self, condition: Callable[[], T], what: str, every: float = 0.1) -> T:
        deadline = monotonic() + 60 + TIMEOUT * min(1, self.stage.scale)
        while not (value := condition()):
            died = any(each.poll() is not None for processes in self.processes.values() for each in processes)
            if died or monotonic() > deadline:
                trouble = "lost a process" if died else "ran out of time"
                raise NotDone(f"{self.name} {trouble} while waiting for {what}. Its log:\n{self.log()[-3000:]}")
            sleep(every)
        return value

    def all_committed(self, look: Look, keys: Sequence[str], every: float = 0.1) -> dict[str, float]:
        """Wait until `look` has a time for every key. It looks at all of them only once the last one is done."""
        times: dict[str, float] = {}
        while missing := [key for key in keys if key not in times]:
            times |= self.until(lambda: look(missing[-1:]), missing[-1], every)
            times |= look(missing[:-1]) if missing[:-1] else {}
        return times

    @contextmanager
    def metered(self, operations: int) -> Iterator[Sample]:
        """Fills in CPU time and memory. The caller sets `seconds`."""
        sample, before = Sample(operations), self._cpu()
        yield sample
        sample.cpu = {party: seconds - before[party] for party, seconds in self._cpu().items()}
        sample.worker_mb = max(_peak_mb(process.pid) for process in self.processes["workers"])

    def drain(self, look: Look, keys: Sequence[str]) -> Sample:
        """Release the paused processes on a backlog, and time them until its last commit."""
        with self.metered(len(keys)) as sample:
            began = time()
            self.resume()
            sample.seconds = max(self.all_committed(look, keys).values()) - began
        return sample

    def one_at_a_time(self, send: Callable[[T], str], look: Look, places: Sequence[T]) -> Sample:
        """Time each message from just before its send to its commit. `send` returns the key to look for."""
        with self.metered(len(places)) as sample:
            for place in places:
                began = time()
                key = send(place)
                sleep(QUIET)
                sample.delays.append(self.all_committed(look, [key], QUIET)[key] - began)
        sample.seconds = sum(sample.delays)
        return sample

    def _cpu(self) -> dict[str, float]:
        parties = self.processes | {"PostgreSQL": [self.stage.postgres.process], "Redis": [self.stage.redis.process]}
        used = {party: sum(_cpu_of_family(each.pid) for each in members) for party, members in parties.items()}
        return used | {"sender": process_time() + sum(_cpu_of_family(each.pid) for each in self.senders)}

    # Orders

    def new_keys(self, amount: int) -> list[str]:
        return [f"key-{next(self._numbers):08}" for _ in range(amount)]

    def new_orders(self, amount: int) -> list[str]:
        self.open_orders(keys := self.new_keys(amount))
        return keys

    def completed(self, keys: Sequence[str]) -> dict[str, float]:
        return self.all_committed(self.completions, keys)

    def check_orders(self, keys: Sequence[str]) -> None:
        for key, variables in zip(keys, self.results(keys), strict=True):
            expected = VARIABLES | payload_for(key)
            require(expected.items() <= variables.items(), f"{self.name} ended {key} with the wrong variables.")


def _cpu_of_family(pid: int) -> float:
    parent = psutil.Process(pid)
    times = parent.cpu_times()
    seconds = times.user + times.system + times.children_user + times.children_system
    for child in parent.children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def _peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
