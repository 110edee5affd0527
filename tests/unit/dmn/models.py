"""Writes small DMN files, one element to a line."""

from xml.sax.saxutils import escape

from orchestrator.bpmn.document import load
from orchestrator.dmn.evaluation import decide
from orchestrator.dmn.reader import read_decisions
from orchestrator.expressions import to_json
from orchestrator.settings import Limits
from tests.unit.expressions.evaluating import environment

DMN_1_3 = "https://www.omg.org/spec/DMN/20191111/MODEL/"
CAMUNDA_7 = {"xmlns:camunda": "http://camunda.org/schema/1.0/dmn"}


def tag(kind, /, *parts, **attributes):
    listed = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"<{kind}{listed}>{''.join(parts)}</{kind}>\n"


def cell(kind, text, **attributes):
    return tag(kind, f"<text>{escape(text)}</text>", **attributes)


def literal(text, **attributes):
    return cell("literalExpression", text, **attributes)


def output(name, values=None, default=None):
    listed = cell("outputValues", values) if values else ""
    return tag("output", listed, cell("defaultOutputEntry", default) if default else "", name=name)


def table(inputs, outputs, *rules, **attributes):
    """Inputs are expressions and outputs names, unless they are XML. A rule is its cells, inputs first."""
    columns = [text if text.startswith("<") else tag("input", cell("inputExpression", text)) for text in inputs]
    columns += [name if name.startswith("<") else output(name) for name in outputs]
    rows = [
        tag("rule", *(cell("inputEntry" if at < len(inputs) else "outputEntry", text) for at, text in enumerate(rule)))
        for rule in rules
    ]
    return tag("decisionTable", *columns, *rows, **attributes)


def decision(key, *parts, requires=(), knows=(), **attributes):
    needs = [tag("informationRequirement", tag("requiredDecision", href=f"#{other}")) for other in requires]
    needs += [tag("knowledgeRequirement", tag("requiredKnowledge", href=f"#{other}")) for other in knows]
    return tag("decision", *needs, *parts, id=key, **attributes)


def definitions(*parts, xmlns=DMN_1_3, **attributes):
    return tag("definitions", "\n", *parts, xmlns=xmlns, **attributes).encode()


def read(content):
    return read_decisions(load(content, Limits()), Limits())


def outcome(content, variables=None, shape=None, **limits):
    """The result of the file's first decision."""
    model = read(content)
    assert [problem for problem in model.problems if problem.severity == "error"] == []
    return to_json(decide(model.decisions[0], variables or {}, environment(**limits), shape), Limits())
