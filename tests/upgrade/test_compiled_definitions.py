"""Instances run on what was compiled at deployment, whatever today's reader makes of the file."""

import sqlite3
from contextlib import closing
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from lark import Lark
from lxml import etree
from sqlalchemy import update

from orchestrator import Client, Unavailable
from orchestrator.bpmn.reading.tags import Source
from orchestrator.dmn.evaluation import decide
from orchestrator.expressions import constant, parse_expression, syntax
from orchestrator.expressions.temporal import Date, DateTime, DaysDuration, MonthsDuration, Time
from orchestrator.models.deployments import definition_codec
from orchestrator.models.tables import resources
from orchestrator.service.deployment.checking import examine
from orchestrator.settings import Limits
from orchestrator.testing import Sandbox
from tests.conftest import NOW
from tests.support import classic
from tests.support.drawing import bpmn, message, node, process, receive, row, script, xml
from tests.unit.dmn import models as dmn
from tests.unit.expressions.evaluating import environment
from tests.upgrade import definition_format
from tests.upgrade.waiting_store import FIXTURES, MODEL

EXAMPLES = Path(__file__).parents[2] / "examples"

DECIDE = node(
    "businessRuleTask", "rate", extensions=[xml("zeebe:calledDecision", decisionId="fee", resultVariable="fee")]
)
ORDER = bpmn(
    message("paid", "=id"),
    process("order", row(receive("wait", "paid"), DECIDE, script("add", "total", "=amount + fee"))),
)
FEES = dmn.definitions(
    dmn.decision("fee", dmn.table(["amount"], ["fee"], ["< limit", "5"], [">= limit", "0"]), requires=["limit"]),
    dmn.decision("limit", dmn.literal("100")),
)


def start_order(url):
    with Sandbox(NOW, database_url=url) as box:
        box.deploy(ORDER)
        box.deploy(FEES)
        return box.start("order", {"id": "o-1"})


def finish_order(url, instance):
    with Sandbox(NOW, database_url=url) as box:
        box.send("paid", {"amount": 40}, key="o-1")
        return box.instance(instance).variables["total"]


def test_a_waiting_instance_resumes_when_no_reader_or_parser_works(database_url, monkeypatch):
    def broken(*arguments, **options):
        raise AssertionError("something was read again")

    instance = start_order(database_url)
    for owner, name in [(etree, "XMLParser"), (Source, "__init__"), (Lark, "parse"), (Lark, "parse_interactive")]:
        monkeypatch.setattr(owner, name, broken)
    for model in (ORDER, FEES):
        with pytest.raises(AssertionError, match="read again"):
            examine(model, Limits())
    assert finish_order(database_url, instance) == 45


def test_a_decision_from_before_declared_types_keeps_its_meaning(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    with Sandbox(NOW, database_url=url) as box:
        box.deploy(ORDER)
        box.deploy(dmn.definitions(dmn.decision("fee", '<variable name="fee" typeRef="string"/>', dmn.literal("5"))))
        instance = box.start("order", {"id": "o-1"})
    with Client(url) as client:
        client._store.write(lambda tx: tx.change(update(resources).values(compiled=None)))
        client._store.upgrade()
    assert finish_order(url, instance) == 45


def test_a_camunda_7_file_from_before_its_own_rules_keeps_its_meaning(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    listener = '<c:executionListener event="start" class="Audit"/>'
    retries = "<c:failedJobRetryTimeCycle>R1/PT9H</c:failedJobRetryTimeCycle>"
    each = classic.each('c:collection="items"')
    steps = (
        classic.user("hold"),
        classic.task("serviceTask", "mail", listener + retries, each, c__expression="${a.trim()}"),
    )
    with Sandbox(NOW, database_url=url) as box:
        box.deploy(classic.file(classic.row(*steps)))
        box.start("p", {"items": ["a"]})
    with Client(url) as client:
        client._store.write(lambda tx: tx.change(update(resources).values(compiled=None)))
        client._store.upgrade()
    with Sandbox(NOW, database_url=url) as box:
        box.complete(next(box.waiters()).id)
        [job] = box.waiters()
        assert (job.name, job.variables["loopCounter"], "nrOfInstances" in job.variables) == ("mail", 1, False)
        box.fail(job.id, "down")
        assert [each.code for each in box.incidents()] == ["job_failed"]


def test_a_file_that_an_older_release_deployed_is_compiled_by_the_next_upgrade(database_url):
    instance = start_order(database_url)
    with Client(database_url) as client:
        client._store.write(lambda tx: tx.change(update(resources).values(compiled=None)))
        with pytest.raises(Unavailable, match="Run `orchestrator db upgrade` again"):
            client.instance(instance)
        client._store.upgrade()
    assert finish_order(database_url, instance) == 45


@pytest.mark.parametrize("encoding", ["latin-1", "mac-roman", "cp437", "utf-16", "utf-16-be", "utf-32"])
def test_the_upgrade_reads_every_encoding_that_schema_0001_may_hold(tmp_path, encoding):
    url = f"sqlite:///{tmp_path}/store.db"
    instance, text = start_order(url), ORDER.decode().partition("?>")[2] or ORDER.decode()
    stored = f'\n<?xml version="1.0" encoding="{encoding}"?>{text}<!-- Zoë -->'.encode(encoding)
    with Client(url) as client:
        older = update(resources).where(resources.c.seq == 1).values(compiled=None, content=stored)
        client._store.write(lambda tx: tx.change(older))
        client._store.upgrade()
        assert client.deploy(client.model("order")).processes[0].changed is False
    assert finish_order(url, instance) == 45


@pytest.mark.parametrize("content", [b"<definitions", bpmn(process("another", row()))], ids=["refused", "incomplete"])
def test_an_upgrade_that_cannot_read_a_deployed_file_changes_nothing(tmp_path, content):
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        store.executescript((FIXTURES / "0002.sql").read_text(encoding="utf-8"))
        store.execute("UPDATE orchestrator_resources SET content = ?", [content])
        store.commit()
        before = list(store.iterdump())
        with Client(f"sqlite:///{tmp_path}/store.db") as client, pytest.raises(Unavailable) as refusal:
            client.instance("everything")
        assert 'was not upgraded: this release cannot read "child", deployed at 2030-03-04 12:00' in str(refusal.value)
        assert list(store.iterdump()) == before


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (f'"format":{definition_codec.FORMAT}', '"format":99', "format 99"),
        ('"label":', '"magic":1,"label":', r"bpmn\.\w+\.magic"),
        ('"bpmn.Process"', '"bpmn.Case"', "bpmn.Case"),
        ('"functions":["sum"]', '"functions":["guess"]', 'function "guess"'),
        ('"operators":["+"]', '"operators":["<=>"]', "operator '<=>'"),
    ],
)
def test_a_model_that_uses_what_a_later_release_adds_is_refused(old, new, named):
    text = definition_codec.write([*examine(ORDER, Limits()).processes, parse_expression("=sum(a) + 1")])
    with pytest.raises(Unavailable, match=rf"A later release has stored .*{named}.* Upgrade bpmn-orchestrator"):
        definition_codec.read(text.replace(old, new))


def test_a_field_that_a_model_does_not_use_is_not_stored():
    assert '"compensation_id"' not in definition_codec.write(examine(ORDER, Limits()).processes)


def described(value, seen):
    """All of a value, with its exact types and with which of its parts are one object."""
    if is_dataclass(value):
        if id(value) in seen:
            return seen[id(value)]
        seen[id(value)] = len(seen)
        return type(value), [
            described(getattr(value, each.name), seen) for each in fields(value) if each.name != "code"
        ]
    if isinstance(value, dict):
        return [(key, described(item, seen)) for key, item in value.items()]
    if isinstance(value, tuple):
        return tuple(described(item, seen) for item in value)
    return type(value), value if isinstance(value, frozenset) else repr(value)


def assert_survives(originals):
    restored = definition_codec.read(definition_codec.write(originals))
    assert described(tuple(restored), {}) == described(tuple(originals), {})
    return restored


@pytest.mark.parametrize("source", [MODEL, FEES, EXAMPLES / "approvers.dmn"], ids=["processes", "decisions", "table"])
def test_definitions_come_back_exactly(source):
    file = examine(source, Limits())
    assert assert_survives([*file.processes, *file.decisions])


def test_literals_and_expressions_come_back_exactly():
    day, noon = Date(2030, 3, 4), Time(12 * 3600 * 10**9, 3600, "Europe/Berlin")
    values = [None, True, 10**30, Decimal("0.10"), "\0 \ud800", day, noon, DateTime(day, noon)]
    texts = [
        "=1.0 + 1e3",
        "=for x in 1..3 return {a: x}.a",
        "=(function(a: number) -a)(1) in [-1..2)",
        "${a ? 1 : 2.0}",
    ]
    assert_survives([*map(constant, [*values, DaysDuration(1), MonthsDuration(2)]), *map(parse_expression, texts)])


def test_a_chain_of_decisions_may_be_longer_than_the_recursion_limit():
    chain = [dmn.decision(f"d{n}", dmn.literal(f"d{n + 1} + 1"), requires=[f"d{n + 1}"]) for n in range(1100)]
    model = dmn.read(dmn.definitions(*chain, dmn.decision("d1100", dmn.literal("0"))))
    first, *_ = definition_codec.read(definition_codec.write(model.decisions))
    assert decide(first, {}, environment(), None) == 1100


def test_no_change_to_the_definition_classes_makes_stored_definitions_unreadable():
    assert sorted(definition_format.recorded() - definition_format.lines()) == [], (
        "Stored definitions rely on these lines. Undo the change, or raise definition_codec.FORMAT, convert the older "
        f"format in its `read`, and then delete the lines from {definition_format.RECORDED.name}."
    )


def test_the_whole_format_is_recorded():
    assert sorted(definition_format.lines() - definition_format.recorded()) == [], (
        "Run python -m tests.upgrade.definition_format"
    )


def test_every_kind_of_syntax_node_has_a_stored_name():
    assert set(syntax.Node.__subclasses__()) <= set(definition_codec.TYPES.values())
