"""Reads a DMN file, of any version from 1.1 to 1.5, into decisions. What it imports is compiled into them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, NamedTuple

import orchestrator.dmn.tables  # noqa: F401 - Registers decision tables with the expression compiler.
from orchestrator.bpmn.document import Document, Element, line_of
from orchestrator.dmn.boxes import find_box, read_box, read_function
from orchestrator.dmn.definitions import Decision, DecisionModel, DecisionService, InputData, NamedTypes, TableResult
from orchestrator.dmn.elements import attribute, child, children, local_name
from orchestrator.dmn.imports import Files, NotImported, imports_of
from orchestrator.dmn.source import CAMUNDA_7, Source
from orchestrator.dmn.type_reader import TypeReader
from orchestrator.errors import Problem
from orchestrator.expressions import Expression, ExpressionError, constant, syntax
from orchestrator.expressions.expression import from_tree
from orchestrator.settings import Limits

_PLATFORM = "{http://camunda.org/schema/modeler/1.0}executionPlatform"
_KINDS = {
    "decision": "decision",
    "businessKnowledgeModel": "business knowledge model",
    "decisionService": "decision service",
}
_DECLARATIONS = ("variable", "formalParameter", "column", "itemComponent", "output")


def read_decisions(document: Document, limits: Limits, *, typed: bool = True) -> DecisionModel:
    """The decisions and services that can run, in the order of the file, and every problem.

    Unless `typed`, declared types have no effect and boxed conditions are not checked.
    """
    shared = _Shared(Files(limits), typed)
    reader = _Reader(document, shared, (), ())
    decisions = [
        reader.built[key] for key, part in reader.elements.items() if key in reader.built and not _is_knowledge(part)
    ]
    problems = reader.problems
    is_library = not children(document.root, "decision") and children(
        document.root, "businessKnowledgeModel", "itemDefinition"
    )
    if not (decisions or is_library) and all(problem.severity == "warning" for problem in problems):
        message = "The file has no decision that can be evaluated. Add one with a table or an expression."
        problems.append(Problem("error", None, line_of(document.root), message, document.file))
    problems.sort(key=lambda problem: (problem.file != document.file, problem.line))
    digests = tuple(each.digest for each in shared.files.imported)
    return DecisionModel(tuple(decisions), tuple(dict.fromkeys(problems)), digests)


@dataclass(frozen=True)
class _Shared:
    files: Files
    typed: bool
    named: NamedTypes = field(default_factory=NamedTypes)


class _Target(NamedTuple):
    """What a reference names."""

    reader: "_Reader"
    key: str
    element: Element


class _Reader:
    """Reads one file as it is made. `imports` and `importers` lead to it from the deployed file."""

    def __init__(
        self, document: Document, shared: _Shared, imports: tuple[str, ...], importers: tuple[str, ...]
    ) -> None:
        self._root, self._file, self._imports = document.root, document.file, imports
        self._problems: list[Problem] = []
        self._not_imported: dict[Element, str] = {}  # With the reason.
        self._all_sources: list[Source] = []
        self._sources: dict[str, Source] = {}
        self._input_data: dict[str, InputData] = {}
        self.elements: dict[str, Element] = {}
        self.built: dict[str, Decision] = {}
        self._inputs = {attribute(part, "id"): part for part in children(self._root, "inputData")}
        platform = attribute(self._root, _PLATFORM)
        self._is_camunda_7 = "Platform" in platform if platform else CAMUNDA_7 in self._root.nsmap.values()
        self._imported = {
            each: self._import(each, document, shared, (*importers, document.digest)) for each in imports_of(self._root)
        }
        definitions = children(self._root, "itemDefinition")
        self._field_names: set[str] = {name for part in definitions for name in _declared_in(part)}
        self._field_names.update(*(each._field_names for each in self._imported.values() if each))
        self._types: TypeReader | None = None
        if shared.typed and not self._is_camunda_7:  # Camunda 7 looks only at the types of a table's columns.
            readers = {
                attribute(each, "name"): reader._types if reader else None for each, reader in self._imported.items()
            }
            self._types = TypeReader(self._root, shared.named, f"{document.digest}#" if imports else "", readers)
            self._types.read_definitions(
                {attribute(each, "name"): self._source(each, "item definition") for each in definitions}
            )
        self._build()

    @property
    def problems(self) -> list[Problem]:
        return self._problems + [problem for source in self._all_sources for problem in source.problems]

    def _import(
        self, element: Element, document: Document, shared: _Shared, importers: tuple[str, ...]
    ) -> "_Reader | None":
        """One that is not found is an error only where it is used."""
        name = attribute(element, "name")
        try:
            found = shared.files.find(element, document)
            if found.digest in importers:
                raise NotImported("the files import each other. Move what they share into a third")
        except NotImported as reason:
            self._report("warning", element, f'import "{name}": {reason}.')
            self._not_imported[element] = f"{reason}."
            return None
        reader = _Reader(found, shared, (*self._imports, name), importers)
        problems = reader.problems
        self._problems += problems if any(each.severity == "error" for each in problems) else []
        return reader

    def _build(self) -> None:
        for element in children(self._root, *_KINDS):
            self._declare(element)
        targets = {key: list(self._requirements(key)) for key in self.elements}
        required = {key: [each for each in found if _has_logic(each.element)] for key, found in targets.items()}
        logic = {key: self._logic(key, found) for key, found in targets.items()}
        own = {key: [each.key for each in found if each.reader is self] for key, found in required.items()}
        for key in self._in_order(own):
            fields = self._fields(key, targets[key], logic[key])
            is_sound = not self._sources[key].has_errors and all(
                each.key in each.reader.built for each in required[key]
            )
            if is_sound and (expression := logic[key]):
                parts = tuple(each.reader.built[each.key] for each in required[key])
                if _is_service(self.elements[key]):
                    self.built[key] = DecisionService(**fields, logic=expression, outputs=parts)
                else:
                    self.built[key] = Decision(**fields, logic=expression, requires=parts)

    def _report(self, severity: Literal["error", "warning"], element: Element, message: str) -> None:
        self._problems.append(Problem(severity, _key(element) or None, line_of(element), message, self._file))

    def _source(self, element: Element, kind: str) -> Source:
        label, language = f'{kind} "{_name(element)}"', attribute(self._root, "expressionLanguage")
        self._all_sources.append(Source(_key(element), label, self._file, self._is_camunda_7, language, self._types))
        return self._all_sources[-1]

    def _declare(self, element: Element) -> None:
        kind, key = _KINDS[local_name(element)], _key(element)
        if not key or key in self.elements:
            self._report(
                "error", element, f'{kind} "{_name(element)}" has no id of its own. Give it one that nothing else has.'
            )
        else:
            self.elements[key], self._sources[key] = element, self._source(element, kind)

    def _target(self, reference: Element, source: Source) -> _Target | None:
        href = attribute(reference, "href")
        place, _, key = href.rpartition("#")
        reader: _Reader | None = self
        reason = "the file has no such import. Add one."
        if place not in ("", attribute(self._root, "namespace")):
            reader = None
            for each in reversed(self._imported):
                if place in (attribute(each, "namespace"), attribute(each, "locationURI")):
                    reader, reason = self._imported[each], self._not_imported.get(each, "")
        is_data = local_name(reference) in ("requiredInput", "inputData")
        if reader and (element := (reader._inputs if is_data else reader.elements).get(key)) is not None:
            return _Target(reader, key, element)
        if reader is None and (self._types or not is_data):
            source.error(reference, f'it requires "{href}" of another file, but {reason}')
        elif not is_data:
            source.error(
                reference,
                f'it requires "{href}", which is no decision or business knowledge model in '
                f"{'this' if reader is self else 'that'} file. Add that, or remove the requirement.",
            )
        return None

    def _requirements(self, key: str) -> Iterator[_Target]:
        """For a service, its output decisions."""
        element, source = self.elements[key], self._sources[key]
        needs = children(element, "informationRequirement", "knowledgeRequirement")
        references = [
            each for part in needs for each in children(part, "requiredDecision", "requiredKnowledge", "requiredInput")
        ]
        for reference in references + children(element, "outputDecision"):
            if (target := self._target(reference, source)) is None:
                continue
            if local_name(reference) in ("requiredKnowledge", "outputDecision") and not _has_logic(target.element):
                label = target.reader._sources[target.key].label
                source.error(reference, f"it requires {label}, which has no logic. Give that some.")
            else:
                yield target

    def _as_input(self, key: str, element: Element) -> InputData:
        if key not in self._input_data:
            source = self._sources.get(key) or self._source(element, "input data")
            declared, variable = source.declared(child(element, "variable")), _variable(element) or _name(element)
            self._input_data[key] = InputData(id=key, variable=variable, type=declared, imports=self._imports)
        return self._input_data[key]

    def _logic(self, key: str, required: list[_Target]) -> Expression | None:
        element, source = self.elements[key], self._sources[key]
        if _is_service(element):
            if _has_logic(element):
                return constant(None)
            source.warn(element, "it has no output decision, so it is not deployed. Give it one.")
            return None
        if (box := _logic_of(element)) is None:
            source.warn(element, "it has no logic, so it is not deployed, and a variable of its name stands for it.")
            return None
        in_reach = [*(each.element for each in required), *([] if _is_decision(element) else [element])]
        source.known_names = {
            *(each.key for each in required),
            *(name for part in in_reach for name in (_name(part), _variable(part))),
            *(attribute(each, "name") for each in self._imported),
            *_declared_in(box),
            *self._field_names,
            *(self._types.keys if self._types else ()),
        }
        try:
            if _is_decision(element):
                tree = read_box(box, source)
            else:
                tree = read_function(box, source, source.returned(source.declared(child(element, "variable"))))
            return from_tree(source.label, tree.table if isinstance(tree, TableResult) else tree)
        except ExpressionError as error:
            source.error(box, f"{error}. Move a part into a decision of its own.")
        except RecursionError:
            source.error(box, "its logic is nested too deeply. Move a part into a decision of its own.")
        return None

    def _in_order(self, requirements: dict[str, list[str]]) -> list[str]:
        """Sort decisions so that each follows those that it requires. A cycle is reported and broken."""
        remaining = dict(requirements)
        while True:
            try:
                return list(TopologicalSorter(remaining).static_order())
            except CycleError as error:
                circle: list[str] = error.args[1][::-1]
                message = f"it requires itself: {' -> '.join(circle)}. Remove one of these requirements."
                self._sources[circle[0]].error(self.elements[circle[0]], message)
                remaining[circle[0]] = []

    def _fields(self, key: str, required: list[_Target], logic: Expression | None) -> dict[str, Any]:
        element, source = self.elements[key], self._sources[key]
        declared = source.declared(child(element, "variable"))
        if _is_service(element):
            references = children(element, "inputData") + children(element, "inputDecision")
            targets = [target for each in references if (target := self._target(each, source))]
            inputs, declared = (
                [each.reader._as_input(each.key, each.element) for each in targets],
                source.returned(declared),
            )
        else:
            inputs = [
                each.reader._as_input(each.key, each.element) for each in required if not _has_logic(each.element)
            ]
            inputs = [each for each in inputs if each.type or each.imports]
            if logic and isinstance(logic.tree, syntax.Lambda):  # As in `converted`.
                declared = None
        zeebe_tag = attribute(child(child(element, "extensionElements"), "versionTag"), "value")
        is_named_by_id = _is_decision(element) and not self._imports
        return {
            "id": key,
            "name": attribute(element, "name") or None,
            "version_tag": zeebe_tag or attribute(element, f"{{{CAMUNDA_7}}}versionTag") or None,
            "line": line_of(element),
            "variable": _variable(element) or (key if is_named_by_id else _name(element)),
            "sees_outputs": self._is_camunda_7,
            "inputs": tuple(inputs),
            "type": declared,
            "imports": self._imports,
        }


def _is_knowledge(element: Element) -> bool:
    return local_name(element) == "businessKnowledgeModel"


def _is_service(element: Element) -> bool:
    return local_name(element) == "decisionService"


def _has_logic(element: Element) -> bool:
    return (child(element, "outputDecision") if _is_service(element) else _logic_of(element)) is not None


def _key(element: Element) -> str:
    return attribute(element, "id") or attribute(element, "name")


def _is_decision(element: Element) -> bool:
    return local_name(element) == "decision"


def _logic_of(element: Element) -> Element | None:
    return find_box(element) if _is_decision(element) else child(element, "encapsulatedLogic")


def _name(element: Element) -> str:
    return attribute(element, "name") or attribute(element, "id")


def _variable(element: Element) -> str:
    return attribute(child(element, "variable"), "name")


def _declared_in(element: Element) -> Iterator[str]:
    for part in element.iter():
        if local_name(part) in _DECLARATIONS:
            yield attribute(part, "name")
        elif name := attribute(part, "iteratorVariable"):
            yield name
