"""The command as a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from tests.support.waiting import eventually

COMMAND = (
    sys.executable,
    "-P",
    "-m",
    "orchestrator",
)  # -P, since the installed script has no working directory on its path.


def run(*words, folder, **environment):
    return subprocess.run(
        [*COMMAND, *words], cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def fetch(request):
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return response.read().decode()


class Running:
    def __init__(self, process, log):
        self.process = process
        self.output = log.read_text

    def await_text(self, text):
        eventually(lambda: text in self.output() or self.process.poll() is not None, self.output, timeout=90)
        assert text in self.output()

    def stop(self, number):
        self.process.send_signal(number)
        return self.process.wait(60)


@contextmanager
def running(*words, folder, ready, **environment):
    log = folder / "output.log"
    with log.open("wb") as stream:
        process = subprocess.Popen(
            [*COMMAND, *words], cwd=folder, env=os.environ | environment, stdout=stream, stderr=stream
        )
    try:
        program = Running(process, log)
        program.await_text(ready)
        yield program
    finally:
        process.kill()
        process.wait(30)
