"""Runs a stream of tokens through one of the LALR grammars."""

from collections.abc import Iterable
from importlib.resources import files
from typing import Any, NamedTuple

from orchestrator.expressions.errors import syntax_error
from orchestrator.expressions.syntax import Node


class Token(NamedTuple):
    kind: str  # A terminal that the grammar declares, or the text of one that it spells out.
    value: Any
    start: int
    end: int


class Grammar:
    """`builder` has a method for each rule, which makes a node from the rule's parts."""

    def __init__(self, file: str, starts: list[str], builder: object) -> None:
        # Imported here because a command that reads no expression should not pay for it.
        from lark import Lark

        source = files("orchestrator.expressions").joinpath(file).read_text(encoding="utf-8")
        self._lark = Lark(source, parser="lalr", lexer="basic", start=starts, transformer=builder)
        self._terminals = {terminal.pattern.value: terminal.name for terminal in self._lark.terminals}

    def parse(self, start: str, text: str, tokens: Iterable[Token], end: int) -> Node:
        import lark

        parser = self._lark.parse_interactive("", start=start)
        for token in tokens:
            try:
                parser.feed_token(lark.Token(self._terminals.get(token.kind, token.kind), token.value))
            except lark.UnexpectedToken:
                found = text[token.start : token.end][:40]
                raise syntax_error(text, token.start, f"`{found}` cannot stand here") from None
        try:
            tree: Node = parser.feed_token(lark.Token("$END", ""))
        except lark.UnexpectedToken as failure:
            raise syntax_error(text, end, f"{self._missing(failure.expected)} is missing") from None
        return tree

    def _missing(self, expected: set[str]) -> str:
        if "VALUE" in expected:
            return "a value"
        if "NAME" in expected:
            return "a name"
        closers = ("then", "else", "return", "satisfies", ":", ")", "]", "}")
        found = [closer for closer in closers if self._terminals.get(closer) in expected]
        return f"`{found[0]}`" if len(found) == 1 else "a closing bracket or keyword"
