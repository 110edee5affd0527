"""Execution and task listeners, and parameters that are scripts in a language that we lack.

Each becomes a script task or a job with an id such as `approve:start:1`. Those of one phase are joined by flows, in
the order in which their own engine runs them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from orchestrator.bpmn.definitions import (
    Activity,
    CallActivity,
    Cancel,
    CatchEvent,
    ComplexGateway,
    EndEvent,
    Error,
    Escalation,
    EventGateway,
    Flow,
    InclusiveGateway,
    JobDefinition,
    JobTask,
    Link,
    Node,
    Phase,
    Process,
    ScriptTask,
    ThrowEvent,
    UserTask,
    phase_of_flow,
)
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, expression, is_own_language, without_java
from orchestrator.bpmn.reading.jobs import attempts_in, declared_type, job_type, retry_cycle_of
from orchestrator.bpmn.reading.layout import Layout
from orchestrator.bpmn.reading.mappings import foreign_script, injected_fields
from orchestrator.bpmn.reading.tags import CLASSIC_PREFIXES, ZEEBE, Tag

Owner = TypeVar("Owner", bound=Node | Process)

_TASK_EVENTS = {"creating": "create", "assigning": "assignment", "completing": "complete"}


class _Listener(NamedTuple):
    phase: str
    event: str
    tag: Tag
    local_result: bool = False
    result_variable: str | None = None


def with_listeners(process: Process, layout: Layout) -> Process:
    flows = {tag.id: tag for tag in layout.flow_tags}
    nodes, added = dict(process.nodes), dict[str, Node]()
    for node in process.nodes.values():
        found = [*_of_element(layout.nodes[node.id], node)]
        for flow in (each for each in node.incoming if each.id in flows):
            found += _of_flow(flows[flow.id], flow, process)
        nodes[node.id] = _attach(node, found, added)
        _warn_of_interruptions(layout, node, found)
    process = _attach(process, [*_of_element(layout.process, process)], added)
    return replace(process, nodes=nodes | added)


def _of_element(tag: Tag, owner: Node | Process) -> Iterator[_Listener]:
    parameters = tag.extensions(CLASSIC_PREFIXES, "inputOutput") if isinstance(owner, Node) else []
    for parameter in (each for holder in parameters for each in holder.parts(CLASSIC_PREFIXES, "inputParameter")):
        if foreign_script(parameter):
            yield _Listener(Phase.START, "input", parameter, True, parameter.get("name"))
    if isinstance(owner, UserTask):
        yield from _of_task(tag)
    # Camunda 7 maps outputs after the listeners, and Camunda 8 before them.
    maps_later = (
        tag.source.is_classic and isinstance(owner, Node) and owner.outputs and not isinstance(owner, CallActivity)
    )
    end = Phase.START if _leaves_by_its_throw(owner) else Phase.RESULT if maps_later else Phase.END
    for listener, event in sorted(_declared(tag, "executionListener"), key=lambda each: each[1] == "end"):
        if event == "start":
            yield _Listener(Phase.START, event, listener, _is_zeebe(listener) and isinstance(owner, Activity))
        elif isinstance(owner, EventGateway):
            _pass_over(listener, event, "start")
        elif event == "end":
            yield _Listener(end, event, listener)
        else:
            _pass_over(listener, event, "start or end")
    for parameter in (each for holder in parameters for each in holder.parts(CLASSIC_PREFIXES, "outputParameter")):
        if foreign_script(parameter):
            yield _Listener(Phase.END, "output", parameter, False, parameter.get("name"))


def _leaves_by_its_throw(owner: Node | Process) -> bool:
    """Such an event may never complete, so its end listeners run before it throws."""
    kinds = (Error, Cancel, Link, Escalation) if isinstance(owner, EndEvent) else (Link,)
    return isinstance(owner, ThrowEvent) and any(isinstance(each, kinds) for each in owner.events)


def _of_task(tag: Tag) -> Iterator[_Listener]:
    declared = [(listener, _TASK_EVENTS.get(event, event)) for listener, event in _declared(tag, "taskListener")]
    for listener, event in declared:
        if event in ("create", "complete"):
            yield _Listener(Phase.OFFER if event == "create" else Phase.RESULT, event, listener)
        elif event == "assignment":
            yield _Listener(Phase.ASSIGNED, event, listener)
        else:
            _pass_over(listener, event, "create, assignment or complete")


def _of_flow(tag: Tag, flow: Flow, process: Process) -> Iterator[_Listener]:
    source, target = process.nodes[flow.source_id], process.nodes[flow.target_id]
    joins = isinstance(target, InclusiveGateway | ComplexGateway) and len(target.incoming) > 1
    for listener, _ in _declared(tag, "executionListener"):
        if joins or isinstance(source, EventGateway):
            listener.pass_over()
            listener.warn(f"its listener is not executed beside {(target if joins else source).label}. Make it a task.")
        else:
            yield _Listener(phase_of_flow(flow.id), "take", listener)


def _declared(tag: Tag, kind: str) -> list[tuple[Tag, str]]:
    zeebe = [each for holder in tag.extensions([ZEEBE], f"{kind}s") for each in holder.parts([ZEEBE], kind)]
    classic = tag.extensions(CLASSIC_PREFIXES, kind)
    return [(each, each.get("eventType")) for each in zeebe] + [(each, each.get("event")) for each in classic]


def _is_zeebe(listener: Tag) -> bool:
    return str(listener.element.tag).startswith(f"{{{ZEEBE}}}")


def _pass_over(listener: Tag, event: str, known: str) -> None:
    listener.pass_over()
    listener.warn(f"its listener for {quoted(event)} is not executed. Only one for {known} is.")


def _warn_of_interruptions(layout: Layout, node: Node, found: list[_Listener]) -> None:
    waits = isinstance(node, Activity | CatchEvent)
    has_end = any(each.event == "end" and not _is_zeebe(each.tag) for each in found)
    if waits and has_end and (cause := next(_interrupters(layout, node.id), None)):
        layout.nodes[node.id].warn(f"its end listener does not run if {cause.label} interrupts it. Add one to that.")


def _interrupters(layout: Layout, node_id: str | None) -> Iterator[Tag]:
    """The events that can cancel an element, or a scope around it."""
    while node_id:
        guards = (layout.nodes[each] for each in layout.boundaries[node_id])
        yield from (
            each
            for each in guards
            if each.flag("cancelActivity", default=True) and not each.child("compensateEventDefinition")
        )
        for other in layout.members[layout.scope_of[node_id]]:
            if other.child("terminateEventDefinition"):
                yield other
            elif other.id != node_id and other.flag("triggeredByEvent"):
                starts = other.children("startEvent")
                if any(
                    each.flag("isInterrupting", default=True) and not each.child("compensateEventDefinition")
                    for each in starts
                ):
                    yield other
        node_id = layout.scope_of[node_id]


def _attach(owner: Owner, found: list[_Listener], added: dict[str, Node]) -> Owner:
    if not found:
        return owner
    numbers, chains = Counter[str](), defaultdict[str, list[Node]](list)
    for listener in found:
        numbers[listener.event] += 1
        node_id = listener.tag.bounded(
            "the id of its listener", f"{owner.id}:{listener.event}:{numbers[listener.event]}"
        )
        chains[str(listener.phase)].append(_node(node_id, listener, owner))
    for chain in chains.values():
        for node, following in zip(chain, [*chain[1:], None], strict=True):
            flows = [Flow(id=f"{node.id}:next", source_id=node.id, target_id=following.id)] if following else []
            added[node.id] = replace(node, outgoing=tuple(flows))
    return replace(owner, listeners={phase: chain[0].id for phase, chain in chains.items()})


def _node(node_id: str, listener: _Listener, owner: Node | Process) -> Node:
    tag, role = listener.tag, "parameter" if listener.result_variable else "listener"
    fields: dict[str, Any] = {
        "id": node_id,
        "label": f"the {listener.event} {role} of {owner.label if isinstance(owner, Node) else 'the process'}",
        "line": tag.line,
        "scope_id": owner.id if isinstance(owner, Node) else None,
        "is_listener": True,
        "local_result": listener.local_result,
    }
    script = next(iter(tag.parts(CLASSIC_PREFIXES, "script")), None)
    language = (script.get("scriptFormat") or script.get("language")) if script else ""
    text = script.text if script else tag.get("expression")
    if text and (is_own_language(language) if script else without_java(tag, text)):
        return ScriptTask(**fields, expression=expression(tag, f"its {listener.event} listener", text) or NULL)

    headers = {"event": listener.event}
    if script:
        headers |= {"scriptFormat": language, "script": text, "resource": script.get("resource")}
    declared = tag.get("type") if _is_zeebe(tag) else declared_type(tag.get("delegateExpression"), tag.get("class"))
    if not (declared or text or script):
        tag.warn(f"its {listener.event} listener names nothing to run, so it is a job of the type {quoted(node_id)}.")
    elif not declared:
        what = f"a script in {quoted(language)}" if script else re.sub(r"\s+", " ", f"the expression {quoted(text)}")
        tag.warn(f"its {listener.event} {role} is {what}, so it is a job. Write a Celery task named {quoted(node_id)}.")
    job = JobDefinition(
        type=job_type(tag, declared or node_id),
        attempts=attempts_in(tag, tag.get("retries")),
        retry_cycle=retry_cycle_of(tag.at(tag.owner)),
        headers={name: value for name, value in (headers | {"expression": tag.get("expression")}).items() if value},
        result_variable=listener.result_variable,
    )
    return JobTask(**fields, inputs=injected_fields(tag), job=job)
