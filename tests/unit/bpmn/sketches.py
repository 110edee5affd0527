"""Models for tests: XML for the elements under test, and a shorthand for the graph around them."""

import re
from itertools import count, pairwise
from xml.sax.saxutils import escape

from orchestrator.bpmn.checks import problems_of
from orchestrator.bpmn.document import load
from orchestrator.bpmn.reader import read
from orchestrator.expressions import evaluate
from orchestrator.settings import Limits

ZEEBE = 'xmlns:zeebe="http://camunda.org/schema/zeebe/1.0" xmlns:orch="urn:orchestrator:bpmn:1"'
CAMUNDA = 'xmlns:c="http://camunda.org/schema/1.0/bpmn"'
FLOWABLE = 'xmlns:c="http://flowable.org/bpmn"'
ACTIVITI = 'xmlns:c="http://activiti.org/bpmn"'
LIMITS = Limits()

_SHORTHAND = {
    "start": '<startEvent id="{}"/>',
    "end": '<endEvent id="{}"/>',
    "stop": '<endEvent id="{}"><terminateEventDefinition/></endEvent>',
    "fail": '<endEvent id="{}"><errorEventDefinition/></endEvent>',
    "task": '<task id="{}"/>',
    "job": '<serviceTask id="{}"/>',
    "xor": '<exclusiveGateway id="{}"/>',
    "and": '<parallelGateway id="{}"/>',
    "or": '<inclusiveGateway id="{}"/>',
    "race": '<eventBasedGateway id="{}"/>',
}
_flow_numbers = count()


def sketch(paths):
    """Paths such as `start>xor1 xor1?>job2>end`, where `?>` is a conditional flow.

    A name that is a word of the shorthand, with any digits, becomes such a node. Other names are only connected.
    """
    names = dict.fromkeys(re.findall(r"\w+", paths))
    lines = [_SHORTHAND[kind].format(name) for name in names if (kind := name.rstrip("0123456789")) in _SHORTHAND]
    for path in paths.split():
        for source, target in pairwise(path.split(">")):
            condition = "<conditionExpression>=go</conditionExpression>" if source.endswith("?") else ""
            ends = f'sourceRef="{source.rstrip("?")}" targetRef="{target.rstrip("?")}"'
            lines.append(f'<sequenceFlow id="flow{next(_flow_numbers)}" {ends}>{condition}</sequenceFlow>')
    return "\n".join(lines)


def file(content, dialect=ZEEBE):
    return f'<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" {dialect}>\n{content}\n</definitions>'


def model_of(body, roots="", dialect=ZEEBE, limits=LIMITS):
    return read_text(file(f'<process id="p">\n{body}\n</process>\n{roots}', dialect), limits)


def read_text(text, limits=LIMITS):
    return read(load(text.encode(), limits), limits)


def process_of(body, roots="", dialect=ZEEBE):
    """The process, which must read without any problem."""
    model = model_of(body, roots, dialect)
    assert model.problems == ()
    return model.processes[0]


def node_of(xml, roots="", dialect=ZEEBE):
    """The element with the id x."""
    return process_of(xml, roots, dialect).nodes["x"]


def only_problem(model):
    [problem] = model.problems
    return problem


def warned(body, roots=""):
    """The message of each warning, by element id, for a model without errors."""
    problems = problems_of(model_of(body, roots))
    assert [problem for problem in problems if problem.severity == "error"] == []
    return {problem.element_id: problem.message for problem in problems}


def extended(*elements):
    return f"<extensionElements>{''.join(elements)}</extensionElements>"


def timer(kind, text):
    return f"<timerEventDefinition><time{kind}>{escape(text)}</time{kind}></timerEventDefinition>"


def value(expression, **variables):
    return expression.literal if expression.literal is not None else evaluate(expression.text, variables)


def assigned(assignments, **variables):
    return {".".join(assignment.target): value(assignment.source, **variables) for assignment in assignments}
