"""The product as it was at an earlier commit, which `git archive` fetches, to be measured beside today's.

Its workers, its beat and its client all run that commit's code. The client is a process of its own, and the harness
calls it through a pipe, which adds about 0.1 ms to a call.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, Self

from benchmarks.contenders.contender import ROOT
from benchmarks.contenders.product import Product
from benchmarks.stage import require

COMMIT = "ab24f8f"
_SERVER = Path(__file__).with_name("baseline_client.py")


class Baseline(Product):
    name = f"orchestrator at {COMMIT}"

    def new_database(self) -> str:
        self.folder = Path(self.cleanup.enter_context(TemporaryDirectory()))
        archive = subprocess.run(
            ["git", "archive", COMMIT, "orchestrator", "models", "tasks"], cwd=ROOT, capture_output=True, check=False
        )
        require(archive.returncode == 0, f"This row needs a clone that has commit {COMMIT}. Run git fetch --unshallow.")
        subprocess.run(["tar", "-x"], cwd=self.folder, input=archive.stdout, check=True)
        (self.folder / "benchmarks").symlink_to(ROOT / "benchmarks")  # For a worker's app.
        url = self.stage.postgres.new_database(migrated=False)
        upgrade = [sys.executable, "-m", "orchestrator", "db", "upgrade"]
        environment = os.environ | {"ORCHESTRATOR_DATABASE_URL": url}
        subprocess.run(upgrade, cwd=self.folder, env=environment, stdout=subprocess.DEVNULL, check=True)
        return url

    def new_client(self, broker_url: str) -> AbstractContextManager[Any]:
        client = _PipedClient(self.folder, self.database_url, broker_url)
        self.senders.append(client.process)
        return client


class _PipedClient:
    """Has the methods of `Client`. Arguments must be lists and not generators, and a query's answer is a list."""

    def __init__(self, folder: Path, *urls: str) -> None:
        command = [sys.executable, "-c", _SERVER.read_text(), *urls]  # With -c, imports come from the folder.
        self.process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lock = Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self.process:
            self.process.kill()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, /, *arguments: object, **options: object) -> Any:
        with self._lock:
            pickle.dump((method, arguments, options), self.process.stdin)
            self.process.stdin.flush()
            error, answer = pickle.load(self.process.stdout)
        require(error is None, f"{method} failed at {COMMIT}: {error}")
        return answer
