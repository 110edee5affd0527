"""The plain form of a user task that has none: a field for each output that the model reads.

With output mappings, those are the variables that the mappings read. Otherwise they are the ones that later elements
read, up to the next user task, unless an element in between writes them. How the model uses one gives its type.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from decimal import Decimal
from typing import Any

from orchestrator.bpmn import definitions as bpmn
from orchestrator.expressions import Expression, syntax
from orchestrator.forms.definitions import Form
from orchestrator.forms.filling import MISSING, at
from orchestrator.forms.reader import read_form
from orchestrator.forms.templates import label_for

Path = tuple[str, ...]

_OF_THE_ENGINE = {"loopCounter", "execution", "nrOfInstances", "nrOfActiveInstances", "nrOfCompletedInstances"}
_NOT_READ = ("incoming", "outgoing", "outputs", "form")
_NUMERIC = ("<", ">", "<=", ">=", "*", "/", "-")


@dataclass(slots=True)
class _Use:
    types: set[type] = field(default_factory=set)
    words: dict[str, None] = field(default_factory=dict)  # The texts that it is compared with.
    decides: bool = False  # A flow's condition reads it.


def plain_form(process: bpmn.Process, task: bpmn.UserTask, variables: Mapping[str, Any]) -> Form:
    uses: dict[Path, _Use] = {}
    for expression, decides, written in _read_after(process, task):
        _note(expression.tree, uses, written, decides, bool if decides else None)
    if task.into:
        uses = {path[1:]: use for path, use in uses.items() if path[0] == task.into and path[1:]}
        variables = {}
    if task.outputs and not task.into:
        later, uses = uses, uses if task.keeps_result else {}
        for output in task.outputs:
            if (path := _path_of(output.source.tree)) and output.target in later:
                uses[path] = later[output.target]
            _note(output.source.tree, uses, frozenset(), False, None)
    repeats = task.loop is not None or _returns_to(process, task)
    outer = {path[:length] for path in uses for length in range(1, len(path))}
    asked = [
        _component(path, use, at(variables, path))
        for path, use in uses.items()
        if path not in outer and not task.discards_result and _is_asked(use, at(variables, path), repeats)
    ]
    return read_form({"components": asked}, task.id)[0]


def _is_asked(use: _Use, value: Any, repeats: bool) -> bool:
    """A variable that has a value is the task's input, unless it may be an earlier answer to the same question."""
    if value is MISSING or value is None:
        return True
    return use.decides and (isinstance(value, bool) or (repeats and not isinstance(value, dict | list)))


def _component(path: Path, use: _Use, value: Any) -> dict[str, Any]:
    component = {"key": ".".join(path), "label": label_for(" ".join(path)), "validate": {"required": use.decides}}
    types = use.types | {type(value)}
    if bool in types:
        return component | {"type": "radio", "values": [True, False]}
    if types & {int, Decimal}:
        return component | {"type": "number"}
    return component | {"type": "textfield", "values": list(use.words)}


def _following(process: bpmn.Process, node: bpmn.Node) -> Iterator[bpmn.Node]:
    ids = [flow.target_id for flow in node.outgoing]
    ids += node.contents.start_ids if isinstance(node, bpmn.SubProcess) else ()
    ids += [each.target_id for each in bpmn.events_of(node) if isinstance(each, bpmn.Link) and each.target_id]
    yield from (process.nodes[each] for each in ids)


def _flows_after(process: bpmn.Process, node: bpmn.Node) -> tuple[bpmn.Flow, ...]:
    """Those of the sub-process around it, if a path ends at this node."""
    while not node.outgoing and node.scope_id:
        node = process.nodes[node.scope_id]
    return node.outgoing


def _returns_to(process: bpmn.Process, task: bpmn.Node) -> bool:
    seen, pending = set(), list(_following(process, task))
    while pending:
        if (node := pending.pop()).id not in seen:
            seen.add(node.id)
            pending += _following(process, node)
    return task.id in seen


def _read_after(process: bpmn.Process, task: bpmn.UserTask) -> Iterator[tuple[Expression, bool, frozenset[str]]]:
    """Each expression, whether it is a flow's condition, and the variables that have been written before it."""
    if isinstance(task.loop, bpmn.MultiInstance):
        for expression in _expressions_in((task.loop.output_element, task.loop.completion_condition)):
            yield expression, False, frozenset(filter(None, [task.loop.output_collection]))
    elif task.loop and task.loop.condition:
        yield task.loop.condition, True, frozenset()
    seen = {task.id}
    pending = deque[tuple[bpmn.Node, frozenset[str]]]([(task, _made_by(task.loop))])
    while pending:
        node, written = pending.popleft()
        flows = _flows_after(process, node)
        yield from ((flow.condition, True, written) for flow in flows if flow.condition)
        for following in (*_following(process, node), *(process.nodes[flow.target_id] for flow in flows)):
            if following.id not in seen:
                seen.add(following.id)
                local = written | _made_by((following.inputs, getattr(following, "loop", None)))
                yield from ((each, False, written) for each in _expressions_in(following.inputs))
                yield from ((each, False, local) for each in _expressions_in(following))
                if not isinstance(following, bpmn.UserTask):
                    pending.append((following, written | _made_by(following)))


def _parts(value: Any, skipped: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The fields of a definition, at every depth."""
    if isinstance(value, tuple):
        for each in value:
            yield "", each
            yield from _parts(each, skipped)
    elif is_dataclass(value) and not isinstance(value, Expression):
        for name in (each.name for each in fields(value) if each.name not in skipped):
            yield name, getattr(value, name)
            yield from _parts(getattr(value, name), skipped)


def _expressions_in(value: Any) -> Iterator[Expression]:
    return (part for _, part in _parts(value, (*_NOT_READ, "inputs")) if isinstance(part, Expression))


def _made_by(value: Any) -> frozenset[str]:
    named = ("into", "item", "output_collection")
    parts = [(name, part) for name, part in _parts(value, ("incoming", "outgoing", "form")) if part]
    targets = (part[0] for name, part in parts if name == "target")
    return frozenset([*targets, *(part for name, part in parts if name in named or name.endswith("_variable"))])


def _path_of(node: syntax.Node) -> Path:
    if isinstance(node, syntax.Path):
        return (*subject, node.name) if (subject := _path_of(node.subject)) else ()
    return (node.name,) if isinstance(node, syntax.Name) else ()


def _note(node: syntax.Node, uses: dict[Path, _Use], written: frozenset[str], decides: bool, kind: type | None) -> None:
    """`kind` is the type that the place of this node asks for."""
    if path := _path_of(node):
        if path[0] not in written and path[0] not in _OF_THE_ENGINE:
            use = uses.setdefault(path, _Use())
            use.types.update(filter(None, [kind]))
            use.decides |= decides
        return
    children = list(node.children())
    literals = [each.value for each in children if isinstance(each, syntax.Literal) and each.value is not None]
    if isinstance(node, syntax.Call):
        children, kind = list(node.arguments), bool if _path_of(node.callee) == ("not",) else None
    elif isinstance(node, syntax.Junction):
        kind = bool
    elif isinstance(node, syntax.Prefix):
        kind = int if node.operator.endswith("-") else None if "empty" in node.operator else bool
    elif isinstance(node, syntax.Operation | syntax.Between | syntax.In):
        is_numeric = any(each.endswith(_NUMERIC) for each in getattr(node, "operators", ()))
        kind = type(literals[0]) if literals else int if is_numeric else None
    elif isinstance(node, syntax.For | syntax.Quantified | syntax.Filter | syntax.Lambda):
        return  # A plain field cannot give a list.
    else:
        kind = None
    for child in children:
        _note(child, uses, written, decides, kind)
        if kind is str and decides and (compared := uses.get(_path_of(child))):
            compared.words |= dict.fromkeys(each for each in literals if isinstance(each, str))
