"""Reads a DMN file, of any version from 1.1 to 1.5, into decisions."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import orchestrator.dmn.tables  # noqa: F401 - Registers decision tables with the expression compiler.
from orchestrator.bpmn.document import Document, Element, line_of
from orchestrator.dmn.boxes import find_box, read_box, read_function
from orchestrator.dmn.definitions import Decision, DecisionModel, TableResult
from orchestrator.dmn.source import CAMUNDA_7, Source, attribute, child, children, local_name
from orchestrator.errors import Problem
from orchestrator.expressions import Expression, ExpressionError
from orchestrator.expressions.expression import from_tree

_DEFINITIONS = re.compile(r"\{https?://www\.omg\.org/spec/DMN/[^}]*\}definitions")
_PLATFORM = "{http://camunda.org/schema/modeler/1.0}executionPlatform"
_KINDS = {"decision": "decision", "businessKnowledgeModel": "business knowledge model"}
_DECLARATIONS = ("variable", "formalParameter", "column", "itemComponent", "output")


def is_dmn(document: Document) -> bool:
    return bool(_DEFINITIONS.fullmatch(str(document.root.tag)))


def read_decisions(document: Document) -> DecisionModel:
    """The decisions that can run, in the order of the file, and every problem."""
    return _Reader(document).read()


class _Reader:
    def __init__(self, document: Document) -> None:
        self._root, self._file = document.root, document.file
        self._problems: list[Problem] = []
        self._elements: dict[str, Element] = {}
        self._sources: dict[str, Source] = {}
        self._inputs = {attribute(part, "id"): part for part in children(self._root, "inputData")}
        self._field_names = {name for part in children(self._root, "itemDefinition") for name in _declared_in(part)}
        platform = attribute(self._root, _PLATFORM)
        self._is_camunda_7 = "Platform" in platform if platform else CAMUNDA_7 in self._root.nsmap.values()

    def read(self) -> DecisionModel:
        for element in children(self._root, *_KINDS):
            self._declare(element)
        for service in children(self._root, "decisionService"):
            message = f'decision service "{_name(service)}" is not deployed. Call its decisions by their own ids.'
            self._problems.append(Problem("warning", service.get("id"), line_of(service), message, self._file))
        requirements = {key: list(self._requirements(key)) for key in self._elements}
        logic = {key: self._logic(key, required) for key, required in requirements.items()}

        built: dict[str, Decision] = {}
        for key in self._in_order(requirements):
            sound = not self._sources[key].has_errors and all(required in built for required in requirements[key])
            if sound and (expression := logic[key]):
                built[key] = self._decision(key, expression, tuple(built[required] for required in requirements[key]))

        decisions = [built[key] for key, part in self._elements.items() if key in built and _is_decision(part)]
        problems = self._problems + [problem for source in self._sources.values() for problem in source.problems]
        if not decisions and all(problem.severity == "warning" for problem in problems):
            message = "The file has no decision that can be evaluated. Add one with a table or an expression."
            problems.append(Problem("error", None, line_of(self._root), message, self._file))
        return DecisionModel(tuple(decisions), tuple(sorted(problems, key=lambda problem: problem.line)))

    def _declare(self, element: Element) -> None:
        kind, key = _KINDS[local_name(element)], attribute(element, "id") or attribute(element, "name")
        if not key or key in self._elements:
            message = f'{kind} "{_name(element)}" has no id of its own. Give it one that nothing else has.'
            self._problems.append(Problem("error", key or None, line_of(element), message, self._file))
            return
        self._elements[key] = element
        language = attribute(self._root, "expressionLanguage")
        self._sources[key] = Source(key, f'{kind} "{_name(element)}"', self._file, self._is_camunda_7, language)

    def _references(self, key: str, *names: str) -> Iterator[tuple[Element, str | None]]:
        """Each reference with the id that it names, or with None if it points to another file."""
        for requirement in children(self._elements[key], "informationRequirement", "knowledgeRequirement"):
            for reference in children(requirement, *names):
                namespace, _, target = attribute(reference, "href").rpartition("#")
                yield reference, target if namespace in ("", attribute(self._root, "namespace")) else None

    def _requirements(self, key: str) -> Iterator[str]:
        for reference, target in self._references(key, "requiredDecision", "requiredKnowledge"):
            if target not in self._elements:
                self._sources[key].error(
                    reference,
                    f'it requires "{attribute(reference, "href")}", which is no decision or business knowledge model '
                    "in this file. Move that here, or remove the requirement.",
                )
            elif _logic_of(self._elements[target]) is None:
                self._sources[key].error(
                    reference, f"it requires {self._sources[target].label}, which has no logic. Give that some."
                )
            else:
                yield target

    def _logic(self, key: str, required: list[str]) -> Expression | None:
        element, source = self._elements[key], self._sources[key]
        if (box := _logic_of(element)) is None:
            source.warn(element, "it has no logic, so it is not deployed. Give it a table or an expression.")
            return None
        inputs = [self._inputs[name] for _, name in self._references(key, "requiredInput") if name in self._inputs]
        in_reach = [
            *inputs,
            *(self._elements[name] for name in required),
            *([] if _is_decision(element) else [element]),
        ]
        source.known_names = {
            *required,
            *(name for part in in_reach for name in (_name(part), _variable(part))),
            *_declared_in(box),
            *self._field_names,
        }
        try:
            tree = read_box(box, source) if _is_decision(element) else read_function(box, source)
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
                self._sources[circle[0]].error(self._elements[circle[0]], message)
                remaining[circle[0]] = []

    def _decision(self, key: str, logic: Expression, requires: tuple[Decision, ...]) -> Decision:
        element = self._elements[key]
        zeebe_tag = attribute(child(child(element, "extensionElements"), "versionTag"), "value")
        return Decision(
            id=key,
            name=attribute(element, "name") or None,
            version_tag=zeebe_tag or attribute(element, f"{{{CAMUNDA_7}}}versionTag") or None,
            line=line_of(element),
            variable=_variable(element) or (key if _is_decision(element) else _name(element)),
            logic=logic,
            requires=requires,
            sees_outputs=self._is_camunda_7,
        )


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
