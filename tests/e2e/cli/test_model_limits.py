"""A model's limits through the client, the command line and HTTP, for BPMN and DMN."""

from pathlib import Path

import pytest

from orchestrator import Client, ModelError, check
from tests.e2e.web.conftest import served
from tests.support.drawing import bpmn, process, row
from tests.unit.dmn.models import decision, definitions, literal

LIMIT = 5000
MODELS = {"bpmn": bpmn(process("new", row())), "dmn": definitions(decision("new", literal("1")))}


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_too_large_or_with_entities_is_refused_at_every_way_in(cli, monkeypatch, kind):
    monkeypatch.setenv("ORCHESTRATOR_MAX_MODEL_BYTES", str(LIMIT))
    largest, path = MODELS[kind].ljust(LIMIT), Path(f"model.{kind}")
    with Client() as client, served(client) as http:
        for content, cause, status in [
            (largest + b" ", "ORCHESTRATOR_MAX_MODEL_BYTES", 413),
            (b'<!DOCTYPE definitions [<!ENTITY e SYSTEM "outside.txt">]>' + MODELS[kind], "declares entities", 422),
        ]:
            path.write_bytes(content)
            for call in (client.deploy, check):
                for source in (path, content):
                    with pytest.raises(ModelError, match=cause):
                        call(source)
            for command in ("deploy", "check", "draw"):
                for file in (path, "-"):
                    result = cli.run(command, file, input=content)
                    assert (result.exit_code, cause in result.output) == (1, True), (command, file)
            for route in ("/api/deployments", "/api/checks"):
                answer = http.post(route, content=content)
                assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)

        path.write_bytes(largest)
        deployment = client.deploy(path)
        assert [(each.version, each.changed) for each in deployment.processes + deployment.decisions] == [(1, True)]
        assert "unchanged" in cli("deploy", "-", input=largest)
        assert http.post("/api/deployments", content=largest).status_code == 200
