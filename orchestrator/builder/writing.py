"""Turning statements into nodes and flows. Each statement connects the open flows before it, and returns its own."""

from dataclasses import dataclass
from enum import Enum

from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.tags import ORCH
from orchestrator.builder.draft import Draft
from orchestrator.builder.markup import REQUIRED, Markup, add, add_expression, extend
from orchestrator.builder.origins import Origin, check_at_origins
from orchestrator.builder.outline import (
    Body,
    Choice,
    Compensate,
    Error,
    EventHandler,
    Loop,
    Message,
    Node,
    Parallel,
    Statement,
    Terminate,
    Timer,
    While,
)
from orchestrator.diagrams.elements import children, id_of, kind_of


@dataclass(frozen=True, slots=True)
class OpenFlow:
    """A flow that has no target yet."""

    flow: Element
    origin: Origin


Ends = list[OpenFlow]


class ScopeKind(Enum):
    """The kinds of scope, as messages name them."""

    PROCESS = "process"
    INTERRUPTING_HANDLER = "interrupting handler"  # Of the process. The instance ends after it.
    HANDLER = "handler"
    BLOCK = "block"
    ITERATION = "iteration"


def write(draft: Draft) -> bytes:
    draft.check_finished()
    markup = Markup(draft.root.id, draft.root.name, draft.ids.copy())
    process = _Scope(markup, markup.process, ScopeKind.PROCESS)
    process.fill(draft.body)
    for handler in draft.root.handlers:
        process.add_handler(handler)
    markup.add_conversation_keys(draft.keys)
    model = markup.finish()
    check_at_origins(model, markup.ids.origins, draft.root.origin)
    return model


class _Scope:
    """Writes into one process or sub-process."""

    def __init__(self, markup: Markup, element: Element, kind: ScopeKind) -> None:
        self._markup = markup
        self._kind = kind
        self._element = element

    def fill(self, body: Body, start: Element | None = None) -> None:
        start = self._plain("startEvent", "start", body.origin) if start is None else start
        self._finish(self._write(body, [self._flow_from(start, body.origin)]), body.origin)

    def add_handler(self, handler: EventHandler) -> None:
        element = self._plain("subProcess", f"on {handler.event.id}", handler.event.origin)
        element.set("triggeredByEvent", "true")
        inner = _Scope(
            self._markup, element, ScopeKind.INTERRUPTING_HANDLER if handler.interrupts else ScopeKind.HANDLER
        )
        start = inner._node(handler.event)
        start.set("isInterrupting", "true" if handler.interrupts else "false")
        inner.fill(handler.body, start)

    def _write(self, statement: Statement, ends: Ends) -> Ends:
        if not ends:
            statement.origin.refuse("This step can never run, because every way to it has ended before.")
        match statement:
            case Body():
                for each in statement.statements:
                    ends = self._write(each, ends)
                return ends
            case Choice():
                return self._choice(statement, ends)
            case Parallel():
                return self._parallel(statement, ends)
            case While():
                return self._while(statement, ends)
        assert isinstance(statement, Node)
        return self._step(statement, ends)

    def _step(self, node: Node, ends: Ends) -> Ends:
        before = self._merged(ends)
        element = self._node(node)
        self._connect([before], element)
        if node.body is not None:
            _Scope(self._markup, element, ScopeKind.ITERATION if node.loop else ScopeKind.BLOCK).fill(node.body)
        ends = [] if node.kind == "endEvent" else [self._flow_from(element, node.origin)]
        if node.undo:
            self._undo(node, node.undo)
        for handler in node.handlers:
            event = self._node(handler.event)
            event.attrib.update({"attachedToRef": node.id, "cancelActivity": "true" if handler.interrupts else "false"})
            if not handler.interrupts and self._kind in (ScopeKind.BLOCK, ScopeKind.ITERATION):
                event.set(f"{{{ORCH}}}outlivesScope", "true")
            after = self._write(handler.body, [self._flow_from(event, handler.event.origin)])
            if handler.interrupts:
                ends += after
            else:
                self._finish(after, handler.event.origin)
        return ends

    def _undo(self, node: Node, undo: Node) -> None:
        event = self._plain("boundaryEvent", f"{node.id} undone", node.origin)
        event.set("attachedToRef", node.id)
        add(event, "compensateEventDefinition")
        self._node(undo).set("isForCompensation", "true")
        association = self._plain("association", f"{node.id} to {undo.id}", node.origin)
        association.attrib.update({"sourceRef": id_of(event), "targetRef": undo.id, "associationDirection": "One"})

    def _choice(self, choice: Choice, ends: Ends) -> Ends:
        split = self._after(ends, "exclusiveGateway", "choice", choice.origin)
        arms = choice.arms if choice.arms[-1][0] is None else [*choice.arms, (None, Body(origin=choice.origin))]
        leaving = [(body, self._flow_from(split, body.origin, condition)) for condition, body in arms]
        return [end for body, start in leaving for end in self._write(body, [start])]

    def _parallel(self, parallel: Parallel, ends: Ends) -> Ends:
        if len(parallel.body.statements) < 2:
            parallel.origin.refuse("parallel() needs at least two steps or branches in its block.")
        split = self._after(ends, "parallelGateway", "split", parallel.origin)
        branches = [self._write(each, [self._flow_from(split, each.origin)]) for each in parallel.body.statements]
        arriving = [self._merged(branch) for branch in branches if branch]
        if len(arriving) < 2:
            return arriving
        join = self._plain("parallelGateway", "join", parallel.origin)
        self._connect(arriving, join)
        return [self._flow_from(join, parallel.origin)]

    def _while(self, loop: While, ends: Ends) -> Ends:
        again = self._plain("exclusiveGateway", "again", loop.origin)
        self._connect(ends, again)
        test = self._after([self._flow_from(again, loop.origin)], "exclusiveGateway", "while", loop.origin)
        if after := self._write(loop.body, [self._flow_from(test, loop.origin, loop.condition)]):
            self._connect([self._merged(after)], again)
        return [self._flow_from(test, loop.origin)]

    def _finish(self, ends: Ends, origin: Origin) -> None:
        if ends:
            self._after(ends, "endEvent", "end", origin)

    def _after(self, ends: Ends, kind: str, words: str, origin: Origin) -> Element:
        before = self._merged(ends)
        element = self._plain(kind, words, origin)
        self._connect([before], element)
        return element

    def _merged(self, ends: Ends) -> OpenFlow:
        if len(ends) == 1:
            return ends[0]
        merge = self._plain("exclusiveGateway", "merge", ends[0].origin)
        self._connect(ends, merge)
        return self._flow_from(merge, ends[0].origin)

    def _flow_from(self, source: Element, origin: Origin, condition: str | None = None) -> OpenFlow:
        """Begin a flow. Conditions are tried in the order of these calls, and a flow without one is the default."""
        flow = self._plain("sequenceFlow", f"from {id_of(source)}", origin)
        flow.set("sourceRef", id_of(source))
        if condition:
            flow.set("name", condition.removeprefix("="))
            add_expression(flow, "conditionExpression", condition)
        elif kind_of(source) == "exclusiveGateway" and children(source, "outgoing"):
            flow.set("name", "else")
            source.set("default", id_of(flow))
        add(source, "outgoing", id_of(flow))
        return OpenFlow(flow, origin)

    def _connect(self, ends: Ends, target: Element) -> None:
        for end in ends:
            end.flow.set("targetRef", id_of(target))
            add(target, "incoming", id_of(end.flow))

    def _plain(self, kind: str, words: str, origin: Origin) -> Element:
        return add(self._element, kind, id=self._markup.ids.new(words, origin))

    def _node(self, node: Node) -> Element:
        element = add(self._element, node.kind, id=node.id, name=node.name)
        for kind, attributes in node.extensions.items():
            extend(element, f"zeebe:{kind}", **attributes)
        _add_mappings(element, node)
        if node.loop:
            _add_loop(element, node.loop)
        self._add_trigger(element, node)
        return element

    def _add_trigger(self, element: Element, node: Node) -> None:
        match node.trigger:
            case Timer(kind, text):
                add_expression(add(element, "timerEventDefinition"), kind, text)
            case Message() as message:
                holder = element if kind_of(element) == "receiveTask" else add(element, "messageEventDefinition")
                holder.set("messageRef", self._markup.subscribe(element, message, node.origin))
            case Error(code):
                add(element, "errorEventDefinition", errorRef=code and self._markup.error(code, node.origin))
            case Compensate():
                add(element, "compensateEventDefinition").set(f"{{{ORCH}}}includeInterrupted", "true")
            case Terminate() as terminate:
                self._add_terminate(add(element, "terminateEventDefinition"), terminate, node.origin)

    def _add_terminate(self, definition: Element, terminate: Terminate, origin: Origin) -> None:
        if terminate.what == "scope" and self._kind is ScopeKind.PROCESS:
            origin.refuse("leave() stands in no block, iteration or handler of the process. Write end() instead.")
        if self._kind in (ScopeKind.PROCESS, ScopeKind.INTERRUPTING_HANDLER):
            return
        if terminate.what == "unspecified":
            place = self._kind.value
            origin.refuse(
                f"end() in this {place} can mean two things. Write leave() to leave only the {place}, "
                "or end(instance=True) to end the whole instance."
            )
        if terminate.what == "instance":
            definition.set(f"{{{ORCH}}}endsInstance", "true")


def _add_mappings(element: Element, node: Node) -> None:
    outputs = node.result.outputs
    if node.result.into:
        element.set(f"{{{ORCH}}}resultVariable", node.result.into)
    if outputs == {}:
        element.set(f"{{{ORCH}}}discardResult", "true")
    if not (node.inputs or outputs):
        return
    holder = extend(element, "zeebe:ioMapping")
    for target, source in node.inputs.items():
        mapping = add(holder, "zeebe:input", source=source.text, target=target)
        if source.required:
            mapping.set(REQUIRED, "true")
    for target, text in (outputs or {}).items():
        add(holder, "zeebe:output", source=text, target=target)


def _add_loop(element: Element, loop: Loop) -> None:
    holder = add(element, "multiInstanceLoopCharacteristics", isSequential="true" if loop.sequential else "false")
    extend(holder, "zeebe:loopCharacteristics", **loop.variables)
    if loop.until:
        add_expression(holder, "completionCondition", loop.until)
