import json
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import Client
from orchestrator.tasks.embedded import JOB_THREADS
from tests.e2e.cli.programs import fetch, run, running
from tests.support.drawing import bpmn, catch, job, process, row, timer
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

READY = "Ctrl-C stops"

THEIR_APP = """
import os
from pathlib import Path

from celery import Celery

app = Celery("shop", broker=os.environ["THEIR_SERVER"], backend=os.environ["THEIR_SERVER"])
app.conf.task_routes = {"charge": {"queue": "payments"}}
app.conf.beat_schedule = {"tidy": {"task": "tidy", "schedule": 0.1}}


@app.task(name="charge")
def charge(amount):
    return {"charged": amount}


@app.task(name="tidy")
def tidy():
    Path("tidied").touch()
"""
THEIR_SHARED_TASKS = """
import time
from pathlib import Path

from celery import shared_task


@shared_task(name="slow")
def slow(number):
    Path(f"began.{number}").touch()
    while not Path("go").exists():
        time.sleep(0.02)
"""


@pytest.fixture
def client(box):
    """As in a second terminal: the default store, and no broker."""
    with Client() as client:
        yield client


def dev(*words, **environment):
    return running("dev", "--port", "0", *words, folder=Path.cwd(), ready=READY, **environment)


def url_in(text):
    return re.search(r"http://127\.0\.0\.1:\d+", text)[0]


def test_help_loads_neither_celery_nor_sqlalchemy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "orchestrator", "--help"], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "waiters" in result.stdout
    assert loaded & {"click", "celery", "kombu", "sqlalchemy", "lxml", "fastapi"} == {"click"}


def test_a_second_terminal_reaches_dev(client, tmp_path):
    with dev() as program:
        invoice = client.start("invoice", {"id": 17})
        assert run("send", "paid", "--key", "17", "--payload", '{"amount": 5}', folder=tmp_path).returncode == 0
        assert client.wait(invoice, 60).variables == {"id": 17, "amount": 5}
        assert invoice in fetch(f"{url_in(program.output())}/api/instances")
        failed = [line for line in run("doctor", folder=tmp_path).stdout.splitlines() if not line.startswith("ok")]
        assert failed == ['FAILED  jobs      No worker has a task named "charge" (in process "work").']
        assert program.stop(signal.SIGINT) == 0
        assert "WARNING" not in program.output()
        assert "Traceback" not in program.output()


def test_their_app_runs_with_its_routes_and_schedule_and_without_its_servers(client):
    Path("tasks.py").write_text(THEIR_APP)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"redis://127.0.0.1:{server.getsockname()[1]}/0"
        names = ("THEIR_SERVER", "CELERY_BROKER_URL", "CELERY_RESULT_BACKEND", "ORCHESTRATOR_BROKER_URL")
        with dev("-A", "tasks", **dict.fromkeys(names, url)) as program:
            assert client.wait(client.start("work", {"amount": 5}), 60).variables["charged"] == 5
            eventually(Path("tidied").exists, "their scheduled task")
            assert program.stop(signal.SIGTERM) == 0
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not list(Path().glob("celerybeat*"))


def test_slow_jobs_delay_no_timer_and_may_finish_at_a_stop(client):
    Path("jobs.py").write_text(THEIR_SHARED_TASKS)
    client.deploy(bpmn(process("slow", row(job("slow"))), process("nap", row(catch("nap_timer", timer("PT0.1S"))))))
    with dev("--include", "jobs") as program:
        for number in range(JOB_THREADS):
            client.start("slow", {"number": number})
        eventually(lambda: len(list(Path().glob("began.*"))) == JOB_THREADS, "every thread to be busy")
        assert client.wait(client.start("nap"), 60).state == "completed"
        program.process.send_signal(signal.SIGTERM)
        program.await_text("Stopping")
        Path("go").touch()
        assert program.process.wait(60) == 0
    assert list(client.instances(state="active")) == []


def test_a_second_ctrl_c_does_not_wait_for_jobs(client):
    Path("jobs.py").write_text(THEIR_SHARED_TASKS)
    client.deploy(bpmn(process("slow", row(job("slow")))))
    with dev("--include", "jobs") as program:
        client.start("slow", {"number": 1})
        eventually(Path("began.1").exists, "the job to begin")
        program.process.send_signal(signal.SIGINT)
        program.await_text("Stopping")
        assert program.stop(signal.SIGINT) == -signal.SIGINT


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-A", "missing"], "No module named 'missing'"),
        (["-A", "plain:app"], "plain:app is not a Celery app"),
        (["--include", "faulty"], "faulty.py:2: ZeroDivisionError"),
    ],
)
def test_tasks_that_cannot_be_loaded_get_one_line(tmp_path, words, cause):
    (tmp_path / "plain.py").write_text("app = 1")
    (tmp_path / "faulty.py").write_text("\n1 / 0")
    result = run("dev", "--port", "0", *words, folder=tmp_path)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert cause in line


def test_serve_answers_until_it_is_stopped(box, tmp_path):
    box.start("invoice", {"id": 17})
    with running("serve", "--port", "0", folder=tmp_path, ready="http://") as program:
        page = json.loads(fetch(f"{url_in(program.output())}/api/waiters?kind=message"))
        assert [waiter["key"] for waiter in page["items"]] == ["17"]
        assert program.stop(signal.SIGTERM) == 0
        assert "Traceback" not in program.output()


def test_a_port_that_is_taken_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot be used" in cli.refusal("serve", "--port", taken.getsockname()[1])


def test_doctor_fails_while_nothing_does_the_work(cli):
    result = cli.run("doctor", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (1, False)
    assert [finding["check"] for finding in report["findings"] if not finding["ok"]] == ["workers", "beat"]
    assert "orchestrator dev" in cli.run("doctor").stdout


def test_doctor_takes_the_database_and_tasks_of_their_app(box, tmp_path):
    box.start("work")
    Path("elsewhere").mkdir()
    Path("elsewhere", "shop.py").write_text(
        "from celery import Celery\nfrom orchestrator.tasks import install\napp = Celery(broker='memory://')\n"
        f"install(app, database_url='sqlite:///{tmp_path}/.orchestrator/store.db')"
    )
    result = run("doctor", "-A", "shop", folder="elsewhere")
    assert 'No worker has a task named "charge"' in result.stdout
