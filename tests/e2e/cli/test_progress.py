"""Following a batch on a terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

from orchestrator.models import hooks
from orchestrator.service.batches import running
from tests.support.workers import REPOSITORY


def test_a_terminal_gets_a_progress_bar_beside_clean_output(box):
    for _ in range(3):
        box.start("listener")
    screen, terminal = pty.openpty()
    command, environment = [sys.executable, "-m", "orchestrator", "cancel", "--all"], {"PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | environment, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert (done.stdout, b"0/3" in shown, b"3/3  100%" in shown) == (b"Cancelled 3 instances.\n", True, True)


def test_interrupting_the_command_stops_its_batch(cli, box, monkeypatch):
    for _ in range(3):
        box.start("listener")
    chunks = []

    def interrupt_second_chunk(point):
        if point is hooks.Before.BATCH_LOCK:
            chunks.append(point)
            if len(chunks) == 2:
                raise KeyboardInterrupt

    monkeypatch.setattr(running, "CHUNK", 2)
    monkeypatch.setattr(hooks, "listeners", [interrupt_second_chunk])
    result = cli.run("cancel", "--all")
    assert (result.exit_code, "was stopped, with 1 item of 3 left" in result.stderr) == (130, True)
    assert [each.state for each in box.instances()] == ["cancelled", "cancelled", "active"]
