"""Running the code of a page as a reader would."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import eventually

ROOT = Path(__file__).parents[3]
# To try the pages against an installed wheel, name its virtual environment.
PROGRAMS = Path(os.environ.get("MANUAL_ENVIRONMENT", sys.prefix), "bin")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


class Terminal:
    def __init__(self, folder, programs=PROGRAMS):
        self.folder = folder
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "PYTHON"))
        }
        self.environment |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}

    def run(self, line):
        done = subprocess.run(
            line, shell=True, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    @contextmanager
    def beside(self, line, ready):
        """A command in another terminal."""
        log = self.folder / f"{line.split()[-1]}.log"
        with log.open("wb") as stream:
            options = {"cwd": self.folder, "env": self.environment, "stdout": stream, "stderr": stream}
            process = subprocess.Popen(f"exec {line}", shell=True, start_new_session=True, **options)
        try:
            eventually(lambda: ready in log.read_text() or process.poll() is not None, log.read_text, timeout=90)
            assert process.poll() is None, log.read_text()
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(30)


def at_rest(client):
    """What a reader's pause between two commands waits for."""

    def idle():
        moving = [
            each for each in client.instances(state="active") if not list(client.waiters(each.id, kind="message"))
        ]
        return not moving and not list(client.messages(state="pending")) and len(list(client.waiters(kind="job"))) == 0

    eventually(idle, "the workers", timeout=90)
