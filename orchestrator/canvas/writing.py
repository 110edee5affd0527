"""A shape as a BPMN model.

Each step reads its arguments from a variable of its own, and writes its result to another. A step is told the variable
with the previous result, so no mapping is needed between steps.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from lxml import etree

from orchestrator import expressions
from orchestrator.bpmn.definitions import CANVAS_RESULT, CANVAS_TAG, JOB_FAILED, SIDE_PATH
from orchestrator.bpmn.document import Element
from orchestrator.bpmn.reading.tags import ORCH
from orchestrator.builder.markup import Markup, add, add_expression, extend
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import Ids, Message
from orchestrator.canvas.shapes import Call, Chain, Group, Guarded, Linked, Loop, Shape, Sleep, Wait
from orchestrator.diagrams.elements import id_of

_LINK = "orchestrator.link"  # The code of the escalation that starts callbacks inside a sub-process.


class Model(NamedTuple):
    content: bytes
    tag: str  # The version tag, which is the same for equal models.
    names: tuple[str, ...]  # The variable for each of the shape's arguments.


class _Result(NamedTuple):
    """What a step passes on. Without a variable there is nothing, as before the first step."""

    variable: str | None = None
    is_failure: bool = False

    @property
    def expression(self) -> str:
        return self.variable or "null"


class _End(NamedTuple):
    """The last element so far, and its result."""

    element: Element
    result: _Result


@dataclass(slots=True)
class _Frame:
    """The variables of the process, or of one iteration."""

    arguments: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def write(shape: Shape, process_id: str, name: str, *, aside: bool) -> Model:
    """With `aside`, all of it belongs to a callback or errback."""
    markup = Markup(process_id, name, Ids({process_id: caller()}))
    writer = _Writer(markup, aside)
    writer.fill(shape, _Result(), CANVAS_RESULT)
    tag = CANVAS_TAG + sha256(etree.tostring(markup.process.getroottree())).hexdigest()[:24]
    extend(markup.process, "zeebe:versionTag", value=tag)
    return Model(markup.finish(), tag, tuple(writer.frame.arguments))


def label_of(shape: Shape) -> str:
    """The short name of its first task, if it has one."""
    return next(_task_names(shape), "canvas").rpartition(".")[2]


def _task_names(shape: Shape) -> Iterator[str]:
    match shape:
        case Call():
            yield shape.task
        case Chain(parts) | Group(parts):
            for each in parts:
                yield from _task_names(each)
        case Loop(inner) | Linked(inner) | Guarded(inner):
            yield from _task_names(inner)


def _literal(name: str) -> str:
    """So that no name is taken for an expression."""
    return name if re.fullmatch(r"[\w.:/-]+", name) else expressions.constant(name).text


class _Writer:
    def __init__(self, markup: Markup, aside: bool) -> None:
        self.frame = _Frame()
        self._markup = markup
        self._scope = markup.process
        self._aside = aside
        self._origin = caller()
        self._escalations: dict[str, str] = {}

    def fill(self, shape: Shape, previous: _Result, target: str | None) -> _Result:
        """Write the whole of the current scope."""
        end = self._write(shape, _End(self._node("startEvent", "start"), previous), target)
        self._after(end.element, "endEvent", "end")
        return end.result

    def _write(self, shape: Shape, before: _End, target: str | None = None) -> _End:
        """The result goes to `target`, if that is given."""
        match shape:
            case Call():
                return self._call(shape, before, target)
            case Wait():
                return self._wait(shape, before, target)
            case Sleep():
                return self._sleep(shape, before, target)
            case Chain():
                for step in shape.steps[:-1]:
                    before = self._write(step, before)
                return self._write(shape.steps[-1], before, target)
            case Loop():
                return self._loop(shape, before, target)
            case Group():
                return self._group(shape, before, target)
            case Linked():
                return self._linked(shape, before, target)
        return self._guarded(shape, before, target)

    # Steps

    def _call(self, call: Call, before: _End, target: str | None) -> _End:
        task = self._after(before.element, "serviceTask", label_of(call), name=label_of(call))
        extend(task, "zeebe:taskDefinition", type=_literal(call.task))
        signature = extend(task, "orch:signature", call=self._argument(task, "call"))
        if call.takes_previous and before.result.variable:
            signature.set("failure" if before.result.is_failure else "previous", before.result.variable)
        return _End(task, self._keep_result(task, target))

    def _wait(self, wait: Wait, before: _End, target: str | None) -> _End:
        task = self._after(before.element, "receiveTask", wait.message, name=wait.message)
        given = self._argument(task, "wait")
        message = Message(_literal(wait.message), f"={given}.key" if wait.has_key else None, None)
        task.set("messageRef", self._markup.subscribe(task, message, self._origin))
        if wait.has_timeout:
            timeout = self._node("boundaryEvent", f"{wait.message} timeout", name="timeout", attachedToRef=id_of(task))
            timeout.set(f"{{{ORCH}}}failsActivity", "true")
            add_expression(add(timeout, "timerEventDefinition"), "timeDuration", f"={given}.timeout")
        if wait.passes_payload:
            return _End(task, self._keep_result(task, target))
        # Under one name, the payload cannot hide the variable that is passed on.
        task.attrib.update({f"{{{ORCH}}}resultVariable": "payload"} if target else {f"{{{ORCH}}}discardResult": "true"})
        return self._pass_on(task, before.result, target)

    def _sleep(self, sleep: Sleep, before: _End, target: str | None) -> _End:
        event = self._after(before.element, "intermediateCatchEvent", "sleep", name="sleep")
        kind, role = ("timeDate", "until") if sleep.until_date else ("timeDuration", "duration")
        add_expression(add(event, "timerEventDefinition"), kind, f"={self._argument(event, role)}")
        return self._pass_on(event, before.result, target)

    # Groups

    def _loop(self, loop: Loop, before: _End, target: str | None) -> _End:
        outer, self.frame = self.frame, _Frame()
        if isinstance(loop.member, Call):
            activity, output = self._call(loop.member, before, None)
            item = self.frame.arguments[0]
        else:
            label = label_of(loop.member)
            activity = self._after(before.element, "subProcess", f"each {label}", name=f"each {label}")
            with self._inside(activity):
                output = self.fill(loop.member, before.result, self._name(activity, "result"))
            item = self._unpack_item(activity)
        self.frame = outer
        items, results = self._argument(activity, "items"), target or self._variable(activity, "results")
        holder = add(activity, "multiInstanceLoopCharacteristics", isSequential=str(loop.sequential).lower())
        collections = {"inputCollection": f"={items}", "outputCollection": results}
        extend(
            holder, "zeebe:loopCharacteristics", inputElement=item, outputElement=f"={output.variable}", **collections
        )
        return _End(activity, _Result(results))

    def _unpack_item(self, sub_process: Element) -> str:
        """Make the variables of the current frame local to an iteration, and return the name of its item."""
        names, sources = self.frame.arguments, dict.fromkeys(self.frame.others, "=null")
        item = names[0] if len(names) == 1 else self._name(sub_process, "item")
        sources |= {name: f"={item}[{number}]" for number, name in enumerate(names, 1) if name != item}
        if sources:
            mappings = extend(sub_process, "zeebe:ioMapping")
            for name, source in sources.items():
                add(mappings, "zeebe:input", source=source, target=name)
        return item

    def _group(self, group: Group, before: _End, target: str | None) -> _End:
        last, results = before.element, []
        if group.branches:
            split = self._after(last, "parallelGateway", "split")
            ends = [self._write(each, _End(split, before.result)) for each in group.branches]
            last, results = self._node("parallelGateway", "join"), [each.result.expression for each in ends]
            for each in ends:
                self._flow(each.element, last)
        script = self._after(last, "scriptTask", "collect", name="collect")
        collected = f"[{', '.join(results)}]"
        if any(group.repeated):
            lists = ", ".join(each if many else f"[{each}]" for each, many in zip(results, group.repeated, strict=True))
            order = self._argument(script, "order")
            collected = f"{{joined: concatenate({lists}), ordered: for i in {order} return joined[i]}}.ordered"
        target = target or self._variable(script, "results")
        extend(script, "zeebe:script", expression=f"={collected}", resultVariable=target)
        return _End(script, _Result(target))

    # Callbacks and errbacks

    def _linked(self, linked: Linked, before: _End, target: str | None) -> _End:
        end = self._write(linked.step, before, target)
        if self._scope is self._markup.process:
            self._side_paths(linked.callbacks, end)
            return end
        # A sub-process waits for a plain branch, but not for the path of such a boundary event.
        thrower = self._after(end.element, "subProcess", "link", name="link")
        with self._inside(thrower):
            thrown = self._after(self._node("startEvent", "start"), "endEvent", "end")
            add(thrown, "escalationEventDefinition", escalationRef=self._escalation(_LINK))
        self._side_paths(linked.callbacks, _End(self._catch(thrower, _LINK, "linked"), end.result))
        return _End(thrower, end.result)

    def _guarded(self, guarded: Guarded, before: _End, target: str | None) -> _End:
        if guarded.is_header and not isinstance(guarded.step, Loop):
            header = self._after(before.element, "subProcess", "header", name="header")
            with self._inside(header):
                end = _End(header, self.fill(guarded.step, before.result, target))
        else:
            end = self._write(guarded.step, before, target)
        last = catch = self._catch(end.element, JOB_FAILED, "failed")
        catch.set(f"{{{ORCH}}}resultVariable", failure := self._variable(catch, "failure"))
        if guarded.is_header:
            last = self._only_once(catch)
        self._side_paths(guarded.errbacks, _End(last, _Result(failure, is_failure=True)))
        return end

    def _only_once(self, before: Element) -> Element:
        choice = self._after(before, "exclusiveGateway", "first failure", name="first?")
        note, noted = self._node("scriptTask", "note failure", name="note it"), self._variable(choice, "noted")
        extend(note, "zeebe:script", expression="=true", resultVariable=noted)
        add_expression(self._flow(choice, note), "conditionExpression", f"={noted} != true")
        choice.set("default", id_of(self._flow(choice, self._node("endEvent", "end"))))
        return note

    def _side_paths(self, shapes: tuple[Shape, ...], before: _End) -> None:
        outer, self._aside = self._aside, True
        for each in shapes:
            self._after(self._write(each, before).element, "endEvent", "end")
        self._aside = outer

    def _catch(self, activity: Element, code: str, words: str) -> Element:
        event = self._node("boundaryEvent", words, attachedToRef=id_of(activity), cancelActivity="false")
        if self._scope is not self._markup.process:
            event.set(f"{{{ORCH}}}outlivesScope", "true")
        add(event, "escalationEventDefinition", escalationRef=self._escalation(code))
        return event

    def _escalation(self, code: str) -> str:
        if code not in self._escalations:
            self._escalations[code] = self._markup.ids.new(code, self._origin)
            root = self._markup.process.getroottree().getroot()
            add(root, "escalation", id=self._escalations[code], name=code, escalationCode=code)
        return self._escalations[code]

    # Variables

    def _name(self, element: Element, role: str) -> str:
        return f"{id_of(element).removeprefix(SIDE_PATH)}_{role}"

    def _argument(self, element: Element, role: str) -> str:
        self.frame.arguments.append(self._name(element, role))
        return self.frame.arguments[-1]

    def _variable(self, element: Element, role: str) -> str:
        self.frame.others.append(self._name(element, role))
        return self.frame.others[-1]

    def _keep_result(self, element: Element, target: str | None) -> _Result:
        element.set(f"{{{ORCH}}}resultVariable", target := target or self._variable(element, "result"))
        return _Result(target)

    def _pass_on(self, element: Element, previous: _Result, target: str | None) -> _End:
        if not target:
            return _End(element, previous)
        add(extend(element, "zeebe:ioMapping"), "zeebe:output", source=f"={previous.expression}", target=target)
        return _End(element, _Result(target))

    # Elements

    @contextmanager
    def _inside(self, sub_process: Element) -> Iterator[None]:
        outer, self._scope = self._scope, sub_process
        yield
        self._scope = outer

    def _node(self, kind: str, words: str, **attributes: str) -> Element:
        plain_id = self._markup.ids.new(words, self._origin)
        return add(self._scope, kind, id=SIDE_PATH + plain_id if self._aside else plain_id, **attributes)

    def _after(self, before: Element, kind: str, words: str, **attributes: str) -> Element:
        element = self._node(kind, words, **attributes)
        self._flow(before, element)
        return element

    def _flow(self, source: Element, target: Element) -> Element:
        flow = self._node("sequenceFlow", f"to {id_of(target)}", sourceRef=id_of(source), targetRef=id_of(target))
        add(source, "outgoing", id_of(flow))
        add(target, "incoming", id_of(flow))
        return flow
