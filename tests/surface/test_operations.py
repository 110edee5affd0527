"""Each declaration fits its implementation, and every way in executes its changes in one place."""

import inspect
from pkgutil import resolve_name
from typing import get_type_hints

import pytest
from celery import Celery
from click.testing import CliRunner

from orchestrator import Client
from orchestrator.cli import main
from orchestrator.commands.listing import all_operations
from orchestrator.commands.operations import operation
from orchestrator.service.operations import execution
from orchestrator.tasks import install
from orchestrator.tasks.runtime import runtime_of
from orchestrator.testing import Sandbox
from tests.e2e.web.conftest import served
from tests.e2e.web.pages import parsed, submit
from tests.e2e.web.shop import HANDLERS, ORDER, place


@pytest.mark.parametrize("declared", all_operations(), ids=lambda each: each.name)
def test_an_implementation_takes_the_checked_arguments_and_returns_what_is_declared(declared):
    signature = inspect.signature(resolve_name(declared.implementation))
    signature.bind("dispatcher", **dict.fromkeys(declared.signature.parameters))
    assert signature.return_annotation == declared.signature.return_annotation
    for name in declared.parameters.keys() & signature.parameters.keys():
        parameter = declared.parameters[name]
        lazily_imported = vars(resolve_name("orchestrator.arguments")) | vars(
            resolve_name("orchestrator.canvas.compiling")
        )
        checked = get_type_hints(parameter.type.check, localns=lazily_imported)["return"]
        if checked is not object:  # Otherwise the implementation checks it.
            stays_none = parameter.default is None and not parameter.type.checks_none
            assert signature.parameters[name].annotation == (checked | None if stays_none else checked), name


def test_help_shows_a_method_with_its_plain_types():
    assert str(inspect.signature(Client.retry)) == "(self, incident_id: str) -> None"
    assert Client.retry.__doc__ == "Resume the track that an incident has stopped."


def test_a_parameter_without_an_argument_type_is_refused():
    def pause(self, instance_id: str) -> None: ...

    with pytest.raises(TypeError, match="pause: instance_id needs an argument type"):
        operation("nowhere:pause", None, None, None, role=None)(pause)


def test_every_way_in_passes_through_execute(tmp_path, monkeypatch):
    database_url, executed, execute = f"sqlite:///{tmp_path}/store.db", [], execution.execute

    def recording(dispatcher, command, connection=None):
        executed.append(command.operation.name)
        return execute(dispatcher, command, connection)

    monkeypatch.setattr(execution, "execute", recording)
    with Sandbox(handlers=HANDLERS, database_url=database_url) as sandbox, served(sandbox) as http:
        sandbox.deploy(ORDER)
        order = place(sandbox, "A-1", "a")
        http.post("/api/signals/sale")
        submit(http, parsed(http.get("/instance", params={"id": order})), "Cancel it")
    assert executed == ["deploy", "start", "signal", "cancel"]

    executed.clear()
    for words in (["prune", "--older-than", "P1D"], ["send", "paid", "--file", "-"]):
        CliRunner().invoke(main, [*words, "--database-url", database_url], input="{}", catch_exceptions=False)
    with Celery(broker="memory://", set_as_current=False) as app:
        install(app, database_url=database_url)
        app.tasks["orchestrator.deliver_message"]("paid")
        runtime_of(app).store.close()
    assert executed == ["prune", "send_many", "send"]
