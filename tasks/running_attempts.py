"""What a worker's main process and its pool tell each other: which attempts run, and whether the worker is stopping.

A pool process first adds its attempt and then checks for a stop, and the main process does the reverse. So an attempt
that begins during a stop is seen by at least one of them.
"""

import json
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.service.jobs.attempts import AttemptId


@dataclass(frozen=True, slots=True)
class RunningAttempt:
    id: AttemptId
    type: str
    task_id: str
    route: str | None


class RunningAttempts:
    """For a pool in the main process. An attempt is kept under the number of the message that it runs in."""

    def __init__(self) -> None:
        self._attempts: dict[int, RunningAttempt] = {}
        self._stopping = False

    def put(self, number: int, attempt: RunningAttempt) -> None:
        self._attempts[number] = attempt

    def get(self, number: int) -> RunningAttempt | None:
        return self._attempts.get(number)

    def remove(self, number: int) -> None:
        self._attempts.pop(number, None)

    def all(self) -> list[RunningAttempt]:
        return list(self._attempts.values())

    def stop(self) -> None:
        self._stopping = True

    def is_stopping(self) -> bool:
        return self._stopping

    def close(self) -> None:
        self._attempts.clear()


class RunningAttemptsInFiles(RunningAttempts):
    """For a pool of processes, which Celery gives no way to write to the main process before a task has ended."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="orchestrator-worker-")

    def put(self, number: int, attempt: RunningAttempt) -> None:
        ids = [attempt.id.tree, attempt.id.waiter, attempt.id.fence]
        self._append(str(number), json.dumps([ids, attempt.type, attempt.task_id, attempt.route]))

    def get(self, number: int) -> RunningAttempt | None:
        try:
            attempt_id, *rest = json.loads(Path(self._folder, str(number)).read_text().splitlines()[-1])
        except (OSError, ValueError, IndexError):  # There is none, or it is being written.
            return None
        return RunningAttempt(AttemptId(*attempt_id), *rest)

    def remove(self, number: int) -> None:
        with suppress(OSError):
            Path(self._folder, str(number)).unlink()

    def all(self) -> list[RunningAttempt]:
        return list(filter(None, (self.get(int(each.name)) for each in Path(self._folder).glob("[0-9]*"))))

    def stop(self) -> None:
        self._append("stopping", "")

    def is_stopping(self) -> bool:
        return Path(self._folder, "stopping").exists()

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _append(self, name: str, line: str) -> None:
        """Overwriting would be much slower, because a file system then writes the file to its disk."""
        with suppress(OSError):  # A full disk must not stop jobs. Their leases still recover them.
            if not Path(self._folder).exists():  # Systems clear out temporary folders that have been idle for days.
                Path(self._folder).mkdir(0o700)
            with Path(self._folder, name).open("ab", buffering=0) as file:
                file.write(f"{line}\n".encode())
