"""Turning statements into nodes and flows. Each statement connects the open flows before it, and returns its own."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.tags import ORCH
from orchestrator.builder.draft import Draft
from orchestrator.builder.markup import REQUIRED, SEARCHABLE, Markup, add, add_expression, extend
from orchestrator.builder.origins import Origin, check_at_origins
from orchestrator.builder.outline import (
    Body,
    Branch,
    Choice,
    Compensate,
    Condition,
    Error,
    Escalation,
    EventHandler,
    FirstOf,
    Fork,
    Inclusive,
    Loop,
    Message,
    Node,
    Parallel,
    SentMessage,
    Signal,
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
    process.fill(draft.body, *map(process.add_node, draft.starts))
    for handler in draft.root.handlers:
        process.add_handler(handler)
    markup.add_conversation_keys(draft.keys)
    if draft.searchable:
        markup.process.set(SEARCHABLE, ", ".join(draft.searchable))
    model = markup.finish()
    check_at_origins(model, markup.ids.origins, draft.root.origin)
    return model


class _Scope:
    """Writes into one process or sub-process."""

    def __init__(self, markup: Markup, element: Element, kind: ScopeKind) -> None:
        self._markup = markup
        self._kind = kind
        self._element = element

    def fill(self, body: Body, *starts: Element) -> None:
        starts = starts or (self._plain("startEvent", "start", body.origin),)
        self._finish(self._write(body, [self._flow_from(start, body.origin) for start in starts]), body.origin)

    def add_handler(self, handler: EventHandler) -> None:
        element = self._plain("subProcess", f"on {handler.event.id}", handler.event.origin)
        element.set("triggeredByEvent", "true")
        inner = _Scope(
            self._markup, element, ScopeKind.INTERRUPTING_HANDLER if handler.interrupts else ScopeKind.HANDLER
        )
        start = inner.add_node(handler.event)
        start.set("isInterrupting", "true" if handler.interrupts else "false")
        inner.fill(handler.body, start)

    def _write(self, statement: Statement, ends: Ends) -> Ends:
        if not ends:
            statement.origin.refuse("This step can never run, because every way to it has ended before.")
        match statement:
            case Branch() if statement.when or statement.is_default:
                statement.origin.refuse("Only a branch of inclusive() has a condition. Move it there, or write if_().")
            case Body():
                for each in statement.statements:
                    ends = self._write(each, ends)
                return ends
            case Choice():
                return self._choice(statement, ends)
            case Parallel():
                return self._parallel(statement, ends)
            case Inclusive():
                return self._inclusive(statement, ends)
            case FirstOf():
                return self._first_of(statement, ends)
            case While():
                return self._while(statement, ends)
        assert isinstance(statement, Node)
        return self._step(statement, ends)

    def _step(self, node: Node, ends: Ends) -> Ends:
        before = self._merged(ends)
        element = self.add_node(node)
        self._connect([before], element)
        if node.body is not None:
            _Scope(self._markup, element, ScopeKind.ITERATION if node.loop else ScopeKind.BLOCK).fill(node.body)
        ends = [] if node.kind == "endEvent" else [self._flow_from(element, node.origin)]
        if node.undo:
            self._undo(node, node.undo)
        for handler in node.handlers:
            event = self.add_node(handler.event)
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
        self.add_node(undo).set("isForCompensation", "true")
        association = self._plain("association", f"{node.id} to {undo.id}", node.origin)
        association.attrib.update({"sourceRef": id_of(event), "targetRef": undo.id, "associationDirection": "One"})

    def _choice(self, choice: Choice, ends: Ends) -> Ends:
        split = self._after(ends, "exclusiveGateway", "choice", choice.origin, choice.id)
        arms = choice.arms if choice.arms[-1][0] is None else [*choice.arms, (None, Body(origin=choice.origin))]
        leaving = [(body, self._flow_from(split, body.origin, condition)) for condition, body in arms]
        return [end for body, start in leaving for end in self._write(body, [start])]

    def _parallel(self, parallel: Parallel, ends: Ends) -> Ends:
        if len(parallel.body.statements) < 2:
            parallel.origin.refuse("parallel() needs at least two steps or branches in its block.")
        split = self._after(ends, "parallelGateway", "split", parallel.origin, parallel.id)
        branches = [self._write(each, [self._flow_from(split, each.origin)]) for each in parallel.body.statements]
        return self._joined(parallel, branches, "parallelGateway", "join")

    def _inclusive(self, inclusive: Inclusive, ends: Ends) -> Ends:
        arms = [_as_branch(each) for each in inclusive.body.statements]
        if not any(each.when for each in arms):
            inclusive.origin.refuse("inclusive() needs a branch(when=…) in its block. Without one, write parallel().")
        always = any(not (each.when or each.is_default) for each in arms)
        for each in arms:
            if each.is_default and each is not arms[-1]:
                each.origin.refuse("else_() is the last branch of inclusive(). Move it to the end.")
            if each.is_default and always:
                each.origin.refuse("else_() can never run, because a branch without `when` always does.")
        if not (always or arms[-1].is_default):  # If no condition holds, the process goes on.
            arms.append(Branch(origin=inclusive.origin, is_default=True))
        split = self._after(ends, "inclusiveGateway", "inclusive", inclusive.origin, inclusive.id)
        leaving = [(each, self._flow_from(split, each.origin, each.when, is_default=each.is_default)) for each in arms]
        branches = [self._write(Body(origin=each.origin, statements=each.statements), [flow]) for each, flow in leaving]
        return self._joined(inclusive, branches, "inclusiveGateway", "inclusive join")

    def _joined(self, fork: Fork, branches: list[Ends], kind: str, words: str) -> Ends:
        arriving = [self._merged(branch) for branch in branches if branch]
        if len(arriving) < 2:
            return arriving
        join = self._plain(kind, f"{fork.id} join" if fork.id else words, fork.origin)
        self._connect(arriving, join)
        return [self._flow_from(join, fork.origin)]

    def _first_of(self, first_of: FirstOf, ends: Ends) -> Ends:
        if len(first_of.body.statements) < 2:
            first_of.origin.refuse("first_of() needs at least two waits or branches in its block.")
        gateway = self._after(ends, "eventBasedGateway", "first of", first_of.origin, first_of.id)
        arms = [_with_catch_event(_as_branch(each)) for each in first_of.body.statements]
        return [end for each in arms for end in self._write(each, [self._flow_from(gateway, each.origin)])]

    def _while(self, loop: While, ends: Ends) -> Ends:
        again = self._plain("exclusiveGateway", "again", loop.origin)
        self._connect(ends, again)
        test = self._after([self._flow_from(again, loop.origin)], "exclusiveGateway", "while", loop.origin, loop.id)
        if after := self._write(loop.body, [self._flow_from(test, loop.origin, loop.condition)]):
            self._connect([self._merged(after)], again)
        return [self._flow_from(test, loop.origin)]

    def _finish(self, ends: Ends, origin: Origin) -> None:
        if ends:
            self._after(ends, "endEvent", "end", origin)

    def _after(self, ends: Ends, kind: str, words: str, origin: Origin, id: str | None = None) -> Element:
        before = self._merged(ends)
        element = add(self._element, kind, id=id) if id else self._plain(kind, words, origin)
        self._connect([before], element)
        return element

    def _merged(self, ends: Ends) -> OpenFlow:
        if len(ends) == 1:
            return ends[0]
        merge = self._plain("exclusiveGateway", "merge", ends[0].origin)
        self._connect(ends, merge)
        return self._flow_from(merge, ends[0].origin)

    def _flow_from(
        self, source: Element, origin: Origin, condition: str | None = None, *, is_default: bool = False
    ) -> OpenFlow:
        """Begin a flow. Conditions are tried in the order of these calls, and a flow without one is the default."""
        flow = self._plain("sequenceFlow", f"from {id_of(source)}", origin)
        flow.set("sourceRef", id_of(source))
        if condition:
            flow.set("name", condition.removeprefix("="))
            add_expression(flow, "conditionExpression", condition)
        elif is_default or (kind_of(source) == "exclusiveGateway" and children(source, "outgoing")):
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

    def add_node(self, node: Node) -> Element:
        element = add(self._element, node.kind, id=node.id, name=node.name, **node.attributes)
        for kind, attributes in node.extensions.items():
            extend(element, f"zeebe:{kind}", **attributes)
        if node.form:
            extend(element, "zeebe:formDefinition", formKey=self._markup.embed_form(node.form, node.id, node.origin))
        if node.headers:
            headers = extend(element, "zeebe:taskHeaders")
            for name, value in node.headers.items():
                add(headers, "zeebe:header", key=name, value=value)
        _add_mappings(element, node)
        if node.loop:
            _add_loop(element, node.loop)
        self._add_trigger(element, node)
        return element

    def _add_trigger(self, element: Element, node: Node) -> None:
        declare = partial(self._markup.declare, origin=node.origin)
        match node.trigger:
            case Timer(kind, text):
                add_expression(add(element, "timerEventDefinition"), kind, text)
            case Message() as message:
                holder = element if kind_of(element) == "receiveTask" else add(element, "messageEventDefinition")
                holder.set("messageRef", self._markup.subscribe(element, message, node.origin))
            case SentMessage(name):
                element.set("messageRef", declare("message", name))
            case Signal(name):
                add(element, "signalEventDefinition", signalRef=declare("signal", name))
            case Condition(text):
                add_expression(add(element, "conditionalEventDefinition"), "condition", text)
            case Error(code):
                add(element, "errorEventDefinition", errorRef=code and declare("error", code))
            case Escalation(code):
                add(element, "escalationEventDefinition", escalationRef=code and declare("escalation", code))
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


def _as_branch(statement: Statement) -> Branch:
    return statement if isinstance(statement, Branch) else Branch(origin=statement.origin, statements=[statement])


def _with_catch_event(branch: Branch) -> Branch:
    """A branch of `first_of`, whose wait is drawn as an event, as modelers expect behind that gateway."""
    wait, *rest = branch.statements or [branch]
    if not isinstance(wait, Node) or wait.kind not in ("receiveTask", "intermediateCatchEvent"):
        wait.origin.refuse(
            "Each branch of first_of() begins with receive(), receive_signal(), sleep(), sleep_until() or wait_until()."
        )
    if wait.handlers or wait.undo:
        wait.origin.refuse(
            "A wait in first_of() has no handlers and no undo. Add a branch, or put a block() around all."
        )
    return replace(branch, statements=[replace(wait, kind="intermediateCatchEvent"), *rest])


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
