"""The operation that contributing.md adds can be reached in every way, with no further code."""

from datetime import timedelta
from importlib import import_module

import pytest
from click.testing import CliRunner

from orchestrator import InvalidInput, cli
from orchestrator.builder import Process
from orchestrator.commands import operations
from orchestrator.commands.declaration import operation_of
from orchestrator.testing import Sandbox
from tests.conftest import NOW
from tests.e2e.manual.pages import blocks
from tests.e2e.web.conftest import served

DECLARATION, IMPLEMENTATION, TEST = blocks("docs/contributing.md", "python")


def defined(name, code, module):
    """What the code would define if it stood in the module."""
    exec(code, names := dict(vars(module)))
    return names[name]


@pytest.fixture(autouse=True)
def snooze(monkeypatch):
    method = defined("snooze", DECLARATION, operations)
    module = import_module(operation_of(method).implementation.partition(":")[0])
    monkeypatch.setattr(operations.Operations, "snooze", method, raising=False)
    monkeypatch.setattr(module, "snooze", defined("snooze", IMPLEMENTATION, module), raising=False)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def napping(database_url):
    nap = Process("nap")
    nap.sleep("PT1M")
    with Sandbox(NOW, database_url=database_url) as sandbox:
        sandbox.deploy(nap.to_bpmn())
        sandbox.start("nap")
        yield sandbox


def test_the_pages_own_test_passes(sandbox):
    exec(TEST, names := {})
    names["test_a_snoozed_timer_fires_after_the_delay"](sandbox)


def test_python_checks_its_arguments(napping):
    [timer] = napping.waiters()
    with pytest.raises(InvalidInput, match="delay must be a timedelta"):
        napping.snooze(timer.id, "soon")
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'delay'"):
        napping.snooze(timer.id)


def test_the_command_line_has_it(napping, database_url):
    def run(*words):
        return CliRunner().invoke(cli.build(), words, env={"ORCHESTRATOR_DATABASE_URL": database_url}).output

    [timer] = napping.waiters()
    assert "Make a timer fire after a delay." in run("--help")
    assert run("snooze", timer.id, "P100Y") == f"Snoozed {timer.id}.\n"
    assert timer.due_at < next(napping.waiters()).due_at


def test_http_and_openapi_have_it(napping):
    [timer] = napping.waiters()
    with served(napping) as http:
        assert http.post(f"/api/waiters/{timer.id}/snooze").json()["detail"] == "The body needs delay."
        assert http.post(f"/api/waiters/{timer.id}/snooze", json={"delay": 3600}).status_code == 204
        described = http.get("/api/openapi.json").json()["paths"]["/api/waiters/{waiter_id}/snooze"]["post"]
    assert next(napping.waiters()).due_at == NOW + timedelta(hours=1)
    assert described["requestBody"]["content"]["application/json"]["schema"]["required"] == ["delay"]
