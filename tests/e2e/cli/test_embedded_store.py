"""Who creates the store of a program that has no database URL."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from orchestrator import Client, ModelError, Unavailable
from orchestrator.cli import main
from orchestrator.settings import EMBEDDED_STORE
from tests.conftest import available
from tests.e2e.cli.samples import ORDER
from tests.e2e.web.conftest import served
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

MISSING = "does not exist. Set ORCHESTRATOR_DATABASE_URL"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, input=None):
    return CliRunner().invoke(main, command.split(), input=input, catch_exceptions=False)


@pytest.mark.parametrize(
    "command", ["send paid", "send paid --file -", "start order", "signal go", "instances", "cancel a", "doctor"]
)
def test_a_command_says_that_the_store_is_missing_and_creates_nothing(command):
    result = run(command, input="{}")
    assert (result.exit_code, MISSING in result.output) == (1, True), result.output
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("command", ["db upgrade", "deploy -"])
def test_a_client_that_was_refused_works_once_a_command_has_created_the_store(command):
    with Client() as client:
        with pytest.raises(Unavailable, match=MISSING):
            client.send("paid")
        assert run(command, input=ORDER).exit_code == 0
        assert client.message(client.send("paid")).state == "pending"


def test_only_a_sound_model_creates_the_store():
    with Client() as client:
        with pytest.raises(ModelError):
            client.deploy(b"<not-a-model/>")
        assert list(Path().iterdir()) == []
        client.deploy(ORDER)
    assert EMBEDDED_STORE.exists()


def test_a_server_without_a_store_is_not_ready():
    with Client() as client, served(client) as http:
        answers = [http.get("/healthz"), http.post("/api/messages/paid")]
    assert [each.status_code for each in answers] == [503, 503]
    assert MISSING in answers[1].json()["detail"]
    assert list(Path().iterdir()) == []


def test_a_worker_and_beat_say_that_the_store_is_missing_and_create_nothing(tmp_path):
    with available(Redis) as redis, Stack("", redis.url, tmp_path) as stack:
        processes = stack.start(stack.worker(), stack.beat())
        eventually(lambda: all(MISSING in each.logs() for each in processes), stack.logs)
    assert not EMBEDDED_STORE.parent.exists()


def test_a_store_that_was_deleted_does_not_come_back_empty():
    with Client() as client:
        client.deploy(ORDER)
        client.close()
        shutil.rmtree(EMBEDDED_STORE.parent)
        with pytest.raises(Unavailable, match=MISSING):
            client.send("paid")
    assert list(Path().iterdir()) == []
