"""BPMN files for tests, written as calls.

    bpmn(process("order", row(receive("wait", "paid"), job("ship"))), message("paid", "=id"))

Messages, signals, errors and escalations that are referred to and not declared are declared by themselves.
"""

import re
from itertools import count, pairwise

from lxml import etree

NAMESPACES = {
    None: "http://www.omg.org/spec/BPMN/20100524/MODEL",
    "zeebe": "http://camunda.org/schema/zeebe/1.0",
    "camunda": "http://camunda.org/schema/1.0/bpmn",
    "orch": "urn:orchestrator:bpmn:1",
}
_numbers = count(1)


def _qualified(name, default):
    prefix, _, local = name.replace("__", ":").rpartition(":")
    return f"{{{NAMESPACES[prefix or None]}}}{local}" if prefix or default else local


def _flat(content):
    for item in content:
        if isinstance(item, list | tuple):
            yield from _flat(item)
        elif item is not None:
            yield item


def xml(tag, /, *content, **attributes):
    """Any element. Content is elements, text or lists of them; `camunda__topic=` writes `camunda:topic`."""
    element = etree.Element(_qualified(tag, default=True), nsmap=NAMESPACES)
    for name, value in attributes.items():
        if value is not None:
            element.set(_qualified(name, default=False), str(value).lower() if isinstance(value, bool) else str(value))
    for item in _flat(content):
        if isinstance(item, str):
            element.text = item
        else:
            element.append(etree.fromstring(etree.tostring(item)))
    return element


def bpmn(*roots):
    root = xml("definitions", roots, id="file", targetNamespace="urn:tests")
    declared = {element.get("id") for element in root}
    for kind, name in sorted(set(re.findall(r'Ref="(message|signal|error|escalation)\.([^"]+)"', _text(root)))):
        if f"{kind}.{name}" not in declared:
            naming = {"name" if kind in ("message", "signal") else f"{kind}Code": name}
            root.append(xml(kind, id=f"{kind}.{name}", **naming))
    return _text(root).encode()


def _text(root):
    return etree.tostring(root, pretty_print=True, encoding="unicode")


def process(id, *content):
    return xml("process", content, id=id, isExecutable=True)


def message(name, key=None):
    return xml(
        "message", _extended(key and xml("zeebe:subscription", correlationKey=key)), id=f"message.{name}", name=name
    )


def correlation_key(name, *parts):
    """Each part maps message names to the expression that finds it in their payloads."""
    properties = [
        xml(
            "correlationProperty",
            [
                xml("correlationPropertyRetrievalExpression", xml("messagePath", path), messageRef=f"message.{sent}")
                for sent, path in part.items()
            ],
            id=f"{name}.{index}",
        )
        for index, part in enumerate(parts)
    ]
    references = [xml("correlationPropertyRef", each.get("id")) for each in properties]
    return [*properties, xml("collaboration", xml("correlationKey", references, id=name, name=name), id=f"talk.{name}")]


def learns(name, *paths):
    """Inside a process: it learns that correlation key from its own variables."""
    bindings = [
        xml("correlationPropertyBinding", xml("dataPath", path), correlationPropertyRef=f"{name}.{index}")
        for index, path in enumerate(paths)
    ]
    return xml("correlationSubscription", bindings, correlationKeyRef=name)


# Flows


def link(source, target, condition=None):
    expression = condition and xml("conditionExpression", condition)
    return xml("sequenceFlow", expression, id=f"{source}.{target}", sourceRef=source, targetRef=target)


def chain(*steps):
    """The elements with flows between them. A step that is text is the id of an element drawn elsewhere."""
    ids = [step if isinstance(step, str) else step.get("id") for step in steps]
    return [step for step in steps if not isinstance(step, str)] + [link(*pair) for pair in pairwise(ids)]


def row(*steps):
    """A chain from a plain start event to a plain end event."""
    return chain(node("startEvent", f"start{next(_numbers)}"), *steps, end())


# Nodes


def _extended(*extensions):
    return xml("extensionElements", extensions) if list(_flat(extensions)) else None


def node(tag, id, *content, inputs=(), outputs=(), per_item=None, extensions=(), **attributes):
    """`inputs` and `outputs` map targets to sources. `per_item` is an iteration key's name and expression."""
    mappings = [
        xml(f"zeebe:{direction}", target=target, source=source)
        for direction, given in (("input", inputs), ("output", outputs))
        for target, source in dict(given).items()
    ]
    iteration = per_item and xml("orch:iterationCorrelation", key=per_item[0], expression=per_item[1])
    extended = _extended(extensions, xml("zeebe:ioMapping", mappings) if mappings else None, iteration)
    return xml(tag, extended, content, id=id, **attributes)


def start(id, *events, **options):
    return node("startEvent", id, events, **options)


def end(id=None, *events, **options):
    return node("endEvent", id or f"end{next(_numbers)}", events, **options)


def catch(id, *events, **options):
    return node("intermediateCatchEvent", id, events, **options)


def throw(id, *events, **options):
    return node("intermediateThrowEvent", id, events, **options)


def boundary(id, activity, *events, interrupts=True, **options):
    return node("boundaryEvent", id, events, attachedToRef=activity, cancelActivity=interrupts, **options)


def receive(id, name, *content, **options):
    return node("receiveTask", id, content, messageRef=f"message.{name}", **options)


def job(id, *content, type=None, retries=None, **options):
    definition = xml("zeebe:taskDefinition", type=type or id, retries=retries)
    return node("serviceTask", id, content, extensions=[definition], **options)


def script(id, variable, expression, *content, **options):
    body = xml("zeebe:script", resultVariable=variable, expression=expression)
    return node("scriptTask", id, content, extensions=[body], **options)


def scope(id, *content, **options):
    return node("subProcess", id, content, **options)


def handler(id, *content):
    """An event sub-process."""
    return node("subProcess", id, content, triggeredByEvent=True)


def call(id, process_id, *content, **options):
    return node("callActivity", id, content, extensions=[xml("zeebe:calledElement", processId=process_id)], **options)


def gateway(kind, id, *content, otherwise=None, **options):
    """`otherwise` is the target of the default flow."""
    return node(f"{kind}Gateway", id, content, default=otherwise and f"{id}.{otherwise}", **options)


def for_each(item, collection, *, output=None, sequential=False, until=None):
    """`output` is the output collection's name and the expression of its elements."""
    name, element = output or (None, None)
    data = xml(
        "zeebe:loopCharacteristics",
        inputElement=item,
        inputCollection=collection,
        outputCollection=name,
        outputElement=element,
    )
    condition = until and xml("completionCondition", until)
    return xml("multiInstanceLoopCharacteristics", _extended(data), condition, isSequential=sequential)


def undone_by(activity, undoing):
    """The compensation boundary event of an activity, with the element that undoes it."""
    undoing.set("isForCompensation", "true")
    event = boundary(f"undo.{activity}", activity, xml("compensateEventDefinition"))
    association = xml(
        "association", id=f"to.{undoing.get('id')}", sourceRef=event.get("id"), targetRef=undoing.get("id")
    )
    return [event, undoing, association]


# Event definitions


def on(kind, name=None):
    """`on("message", "paid")`, and likewise signal, error and escalation; `on("terminate")`, `on("cancel")`."""
    return xml(f"{kind}EventDefinition", **({f"{kind}Ref": f"{kind}.{name}"} if name else {}))


def timer(text, kind="Duration", id=None):
    return xml("timerEventDefinition", xml(f"time{kind}", text), id=id)


def when(condition):
    return xml("conditionalEventDefinition", xml("condition", condition))


def compensate(activity=None, *, interrupted=None):
    return xml("compensateEventDefinition", activityRef=activity, orch__includeInterrupted=interrupted)


# Shapes


def task(id, *content, **options):
    return node("task", id, content, **options)


def side_by_side(*branches):
    """From a plain start event, each chain of steps on a parallel branch of its own."""
    fork = f"fork{next(_numbers)}"
    return [
        chain(start(f"start{next(_numbers)}"), gateway("parallel", fork)),
        [chain(fork, *(steps if isinstance(steps, list) else [steps])) for steps in branches],
    ]
