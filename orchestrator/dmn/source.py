"""One element of a decision model, such as a decision: parses its texts and collects its problems."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from cachetools import cachedmethod

from orchestrator.bpmn.document import Element, line_of
from orchestrator.dmn.definitions import Declared
from orchestrator.dmn.elements import attribute, text_of
from orchestrator.dmn.type_reader import TypeReader
from orchestrator.errors import Problem
from orchestrator.expressions import Expression, ExpressionError, syntax
from orchestrator.expressions.expression import feel, parse_text, unary_tests

CAMUNDA_7 = "http://camunda.org/schema/1.0/dmn"
NOTHING = syntax.Literal(None)  # Stands in for what could not be read, so that reading can go on.

_FEEL = re.compile(r"feel", re.IGNORECASE)


@dataclass
class Source:
    id: str
    label: str
    file: str | None
    is_camunda_7: bool
    language: str  # The file's default.
    types: TypeReader | None = None  # None where declared types have no effect.
    known_names: Collection[str] = ()
    problems: list[Problem] = field(default_factory=list)
    _parsed: dict[object, Expression] = field(default_factory=dict)

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    def error(self, element: Element, message: str) -> None:
        self._report("error", element, message)

    def warn(self, element: Element, message: str) -> None:
        self._report("warning", element, message)

    def declared(self, element: Element | None) -> Declared | None:
        return self.types.declared(element, self) if self.types else None

    def returned(self, declared: Declared | None) -> Declared | None:
        return self.types.returned(declared) if self.types else None

    def expression(self, element: Element | None, what: str) -> syntax.Node | None:
        """None when there is no text."""
        text = text_of(element)
        return self._read(element, text.removeprefix("="), what, feel) if element is not None and text else None

    def condition(self, element: Element, what: str) -> syntax.Node:
        text = text_of(element)
        return syntax.Literal(True) if text in ("", "-") else self._read(element, text, what, unary_tests)

    def _report(self, severity: Literal["error", "warning"], element: Element, message: str) -> None:
        self.problems.append(Problem(severity, self.id, line_of(element), f"{self.label}: {message}", self.file))

    def _read(
        self, element: Element, text: str, what: str, parse: Callable[[str, Collection[str]], Expression]
    ) -> syntax.Node:
        language = attribute(element, "expressionLanguage") or self.language
        if language and language.lower() != "juel" and not _FEEL.search(language):
            self.error(element, f'{what} is in the language "{language}", which cannot run here. Write it in FEEL.')
            return NOTHING
        try:
            expression = self._parse(text, language, parse)
        except ExpressionError as error:
            self.error(element, f"{what}: {error}. Correct the expression.")
            return NOTHING
        for name in expression.unknown_functions:
            self.warn(element, f"{what} calls the unknown function {name}(), which gives null. Check its spelling.")
        for call in expression.unsupported:
            self.warn(element, f"{what} has {call}, which fails when it is reached. Write it in FEEL.")
        return self.types.resolved(expression.tree, self) if self.types else expression.tree

    @cachedmethod(lambda self: self._parsed)  # A large table repeats the same few texts.
    def _parse(self, text: str, language: str, parse: Callable[[str, Collection[str]], Expression]) -> Expression:
        if text.startswith(("${", "#{")):
            return parse_text(text)
        if language.lower() == "juel":
            return parse_text(f"${{{text}}}")
        spaced = " ".join(text.split())
        try:
            return parse(text, [name for name in self.known_names if name in spaced])
        except ExpressionError as error:
            # Until version 7.13, Camunda read everything but a rule's conditions as JUEL, without saying so.
            if not self.is_camunda_7 or language or parse is unary_tests:
                raise
            try:
                return parse_text(f"${{{text}}}")
            except ExpressionError:
                raise error from None
