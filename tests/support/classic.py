"""Camunda 7 files for tests, as text. The prefix `c:` is the vendor's, and the process is "p"."""

import re
from itertools import pairwise
from xml.sax.saxutils import quoteattr

CAMUNDA = "http://camunda.org/schema/1.0/bpmn"
FLOWABLE = "http://flowable.org/bpmn"


def file(*content, roots="", vendor=CAMUNDA, header=""):
    return (
        f'<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:c="{vendor}" {header} id="file" '
        f'targetNamespace="urn:tests">{roots}{process("p", *content)}</definitions>'
    ).encode()


def process(id, *content):
    return f'<process id="{id}" isExecutable="true">{"".join(content)}</process>'


def task(tag, id, extensions="", content="", **attributes):
    written = " ".join(f"{name.replace('__', ':')}={quoteattr(value)}" for name, value in attributes.items())
    return f'<{tag} id="{id}" {written}><extensionElements>{extensions}</extensionElements>{content}</{tag}>'


def job(id, extensions="", content=""):
    return task("serviceTask", id, extensions, content, c__type="external", c__topic=id)


def user(id, extensions="", content="", **attributes):
    return task("userTask", id, extensions, content, **attributes)


def each(attributes, content=""):
    return f"<multiInstanceLoopCharacteristics {attributes}>{content}</multiInstanceLoopCharacteristics>"


def flow(source, target, content=""):
    return f'<sequenceFlow id="{source}.{target}" sourceRef="{source}" targetRef="{target}">{content}</sequenceFlow>'


def chain(*steps):
    ids = [re.search(r' id="([^"]+)"', step)[1] if "<" in step else step for step in steps]
    return "".join(step for step in steps if "<" in step) + "".join(flow(*pair) for pair in pairwise(ids))


def row(*steps, start="start"):
    return chain(f'<startEvent id="{start}"/>', *steps)


def caught(id, activity, definition, interrupts="true"):
    """A boundary event that leads to the job `after_<id>`."""
    event = task("boundaryEvent", id, content=definition, attachedToRef=activity, cancelActivity=interrupts)
    return chain(event, job(f"after_{id}"))


def outputs(**values):
    listed = "".join(f'<c:outputParameter name="{name}">{value}</c:outputParameter>' for name, value in values.items())
    return f"<c:inputOutput>{listed}</c:inputOutput>"
