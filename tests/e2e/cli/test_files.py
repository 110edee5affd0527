import json
from pathlib import Path

import pytest
from lxml import etree

from orchestrator.cli.order_demo import MODEL
from tests.e2e.cli.samples import BROKEN, DOUBTFUL, INVOICE


@pytest.fixture(autouse=True)
def _files(box):
    for name, content in {"broken": BROKEN, "doubtful": DOUBTFUL, "invoice": INVOICE, "prose": b"Dear all"}.items():
        Path(f"{name}.bpmn").write_bytes(content)


def test_check_counts_a_sound_file_without_a_database(cli, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", "nonsense")
    assert cli("check", "invoice.bpmn") == "invoice.bpmn: no problems in process invoice (5 flow nodes).\n"
    assert cli.json("check", "-", input=INVOICE) == {
        "processes": [{"id": "invoice", "flow_nodes": 5, "sequence_flows": 3}],
        "decisions": [],
        "tasks": [],
        "forms": [],
        "problems": [],
    }


def test_check_reports_every_problem_of_every_file(cli):
    result = cli.run("check", "prose.bpmn", "missing.bpmn", "broken.bpmn", "invoice.bpmn", "--json")
    assert result.exit_code == 1
    assert [(each["file"], each["element_id"]) for each in json.loads(result.stdout)["problems"]] == [
        ("prose.bpmn", None),
        ("missing.bpmn", None),
        ("broken.bpmn", "soon"),
        ("broken.bpmn", "later"),
    ]


def test_a_warning_fails_only_a_strict_check(cli):
    assert "0 errors, 1 warning" in cli("check", "doubtful.bpmn")
    assert cli.run("check", "--strict", "doubtful.bpmn").exit_code == 1


def test_deploy_tells_a_new_version_from_an_unchanged_one(cli):
    assert cli("deploy", "invoice.bpmn") == "Process invoice is unchanged, at version 1.\n"
    changed = cli.json("deploy", "-", input=INVOICE.replace(b"P2D", b"P3D"))
    assert changed["processes"] == [{"id": "invoice", "version": 2, "changed": True}]


def test_deploy_shows_warnings(cli):
    result = cli.run("deploy", "doubtful.bpmn")
    assert (result.exit_code, result.stdout) == (0, "Process doubtful is deployed as version 1.\n")
    assert "warning" in result.stderr


@pytest.mark.parametrize("files", [["broken.bpmn"], ["doubtful.bpmn", "broken.bpmn"]])
def test_one_broken_file_deploys_none(cli, box, files):
    before = list(box.processes())
    result = cli.run("deploy", *files)
    assert result.exit_code == 1
    assert [line.partition(":")[0] for line in result.stderr.splitlines()] == ["broken.bpmn"] * 2
    assert list(box.processes()) == before


def marked(picture, state):
    return set(etree.fromstring(picture).xpath(f"//*[contains(@class, 'bpmn-{state}')]/@data-element"))


def test_a_file_and_its_deployed_process_are_drawn_alike(cli):
    cli("draw", "invoice.bpmn", "-o", "invoice.svg")
    assert Path("invoice.svg").read_text() == cli("draw", "--process-id", "invoice")
    assert {"wait", "late", "overdue"} <= marked(Path("invoice.svg").read_text(), "element")


def test_an_instance_is_drawn_with_its_waiters_and_incidents(cli, box):
    waiting, stopped = box.start("order", {"items": ["a"]}), box.start("invoice")
    assert marked(cli("draw", "--instance-id", waiting), "waiting") == {"each"}
    assert marked(cli("draw", "--instance-id", stopped), "incident") == {"wait"}


def test_a_picture_that_cannot_be_written_is_refused(cli):
    assert "cannot be written" in cli.refusal("draw", "invoice.bpmn", "-o", "missing/invoice.svg")


def test_the_demo_model_is_sound_and_has_a_layout_for_every_element(cli):
    cli("check", "--strict", MODEL)
    model = etree.parse(MODEL)
    assert set(model.xpath("//*[local-name() = 'process']/*/@id")) == set(
        model.xpath("//*[@id = 'plane']/*/@bpmnElement")
    )
