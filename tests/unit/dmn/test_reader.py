import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from orchestrator.bpmn.document import load
from orchestrator.dmn.elements import is_dmn
from orchestrator.dmn.evaluation import decide
from orchestrator.expressions import ExpressionError
from orchestrator.settings import Limits
from tests.unit.dmn.models import CAMUNDA_7, decision, definitions, literal, outcome, output, read, table, tag
from tests.unit.expressions.evaluating import environment


@pytest.mark.parametrize(
    "namespace",
    [
        "http://www.omg.org/spec/DMN/20151101/dmn.xsd",
        "http://www.omg.org/spec/DMN/20180521/MODEL/",
        "https://www.omg.org/spec/DMN/20191111/MODEL/",
        "https://www.omg.org/spec/DMN/20211108/MODEL/",
        "https://www.omg.org/spec/DMN/20230324/MODEL/",
    ],
)
def test_every_version_is_read(namespace):
    model = definitions(decision("d", literal("1")), xmlns=namespace)
    assert is_dmn(load(model, Limits()))
    assert outcome(model) == 1


def test_bpmn_is_not_dmn():
    assert not is_dmn(load(definitions(xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"), Limits()))


def test_a_file_saved_by_windows_gives_the_same_result():
    text = definitions(decision("d", literal('"é" +\n "x"'))).decode().replace("\n", "\r\n")
    assert outcome(text.encode("utf-16")) == "éx"


def test_version_tags_are_read_in_both_spellings():
    zeebe = tag("extensionElements", tag("versionTag", value="v8", xmlns="http://camunda.org/schema/zeebe/1.0"))
    seven = decision("b", literal("1"), **{"camunda:versionTag": "v7"})
    model = read(definitions(decision("a", zeebe, literal("1"), name="A"), seven, **CAMUNDA_7))
    assert [(each.id, each.name, each.version_tag) for each in model.decisions] == [("a", "A", "v8"), ("b", None, "v7")]


@pytest.mark.parametrize(
    ("part", "severity", "message"),
    [
        (decision("d", literal("1 +")), "error", "syntax error at position 4"),
        (decision("d", literal("x", expressionLanguage="groovy")), "error", '"groovy", which cannot run here'),
        (decision("d", table(["x"], ["o"], ["> >", "1"])), "error", "rule 1, input 1: syntax error"),
        (decision("d", table(["x"], ["o"], ["1"])), "error", "one cell for each column"),
        (decision("d", table([""], ["o"])), "error", "input 1 has no expression"),
        (decision("d", table(["x"], [])), "error", "has no output"),
        (decision("d", table([], ["o", "o"])), "error", "output 2 has no name of its own"),
        (decision("d", table([], ["o"], hitPolicy="BEST")), "error", "not a hit policy"),
        (decision("d", table([], ["o"], hitPolicy="COLLECT", aggregation="AVG")), "error", "not an aggregation"),
        (decision("d", table([], ["a", "b"], hitPolicy="COLLECT", aggregation="SUM")), "error", "with one output"),
        (decision("d", literal("1"), requires=["gone"]), "error", 'requires "#gone"'),
        (decision("d", literal("1"), requires=["d"]), "error", "requires itself: d -> d"),
        (decision("d", tag("functionDefinition", kind="Java")), "error", "written in Java"),
        (decision("d", "<list>" * 150 + "</list>" * 150), "error", "nested more deeply"),
        (decision("d", literal("1")) + decision("d", literal("2")), "error", "no id of its own"),
        (decision("d"), "warning", "has no logic"),
        (decision("d", literal("lenght(1)")), "warning", "unknown function lenght()"),
        (decision("d", literal("${rates.of(1)}")), "warning", "the Java call rates.of()"),
        (decision("d", table([], ["o"], hitPolicy="PRIORITY")), "warning", "no output values"),
        (decision("d", table([], ["o"], aggregation="SUM")), "warning", "has no effect under UNIQUE"),
        (tag("decisionService", id="d"), "warning", "is not deployed"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_problems_are_reported(part, severity, message):
    [problem] = read(definitions(part, decision("sound", literal("1")))).problems
    assert (problem.severity, problem.element_id) == (severity, "d")
    assert message in problem.message


def test_every_problem_comes_at_once_with_its_line_and_spoils_those_that_require_it():
    content = definitions(
        decision("a", table(["x"], ["o"], ["[1..", "1"], ["2", "1 +"])),
        decision("b", literal("a"), requires="a"),
        decision("c", literal("1")),
    )
    model, lines = read(content), content.decode().splitlines()
    first, second = (lines[problem.line - 1] for problem in model.problems)
    assert "[1.." in first
    assert "1 +" in second
    assert [each.id for each in model.decisions] == ["c"]


def test_a_file_without_decisions_is_an_error():
    assert [problem.severity for problem in read(definitions()).problems] == ["error"]


def test_evaluation_does_not_import_the_xml_parser():
    script = "import sys, orchestrator.dmn.evaluation; sys.exit('lxml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


SAMPLE = definitions(
    decision(
        "a", table(["b"], [output("o", "1, 2", "3")], ["> 0", "f(1)"], hitPolicy="PRIORITY"), requires="b", knows="f"
    ),
    decision("b", tag("context", tag("contextEntry", tag("variable", name="x"), literal("1")))),
    tag("businessKnowledgeModel", tag("encapsulatedLogic", tag("formalParameter", name="p"), literal("p")), id="f"),
)
TAGS = ["decision", "output", "input", "rule", "invocation", "relation", "row", "for", "list", "decisionTable", "text"]


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.tuples(st.integers(1, 99), st.sampled_from([None, "", *TAGS])), min_size=1, max_size=3))
def test_a_damaged_file_gives_problems_and_never_a_crash(changes):
    root = etree.fromstring(SAMPLE)
    elements = list(root.iter())[1:]
    for position, change in changes:
        element = elements[position % len(elements)]
        if change:
            element.tag = change
        elif change is None:
            element.clear()
        else:
            element.attrib.clear()
    model = read(etree.tostring(root))
    assert model.decisions or model.problems
    for each in model.decisions:
        with suppress(ExpressionError):
            decide(each, {}, environment(), None)
