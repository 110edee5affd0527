"""Builds the syntax tree of `${…}` and `#{…}`, alone or with text around them."""

import re
from functools import cache
from typing import Any

from orchestrator.expressions import juel_execution, syntax
from orchestrator.expressions.errors import syntax_error
from orchestrator.expressions.grammar import Grammar, Token
from orchestrator.expressions.juel_methods import GETTER, METHODS
from orchestrator.expressions.numbers import read_number
from orchestrator.expressions.syntax import Node

Parts = list[Any]

OPENING = re.compile(r"\\?[$#]\{")
_IDENTIFIER = r"(?!\d)[\w$]+"
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    | (?P<word>{_IDENTIFIER})
    | (?P<symbol>&&|\|\||[<>=!]=|[-+*/%<>!?:.,()\[\]}}])""",
    re.VERBOSE | re.DOTALL,
)
_QUALIFIED_CALL = re.compile(rf"{_IDENTIFIER}:{_IDENTIFIER}(?=\s*\()")
_CONSTANTS = {"true": True, "false": False, "null": None}
_WORDS = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "empty": "empty",
    "div": "/",
    "mod": "%",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}


def parse_juel(text: str) -> Node:
    """One expression keeps its value's type, also with white space around it. Anything more makes a string."""
    pieces: list[Node] = []
    expressions: list[Node] = []
    plain = ""
    position = 0
    while opening := OPENING.search(text, position):
        escaped = opening[0].startswith("\\")
        pieces.append(syntax.Literal(before := text[position : opening.start()] + (opening[0][1:] if escaped else "")))
        plain += before
        position = opening.end()
        if not escaped:
            tokens, closing = _tokens(text, position)
            expressions.append(_grammar().parse("juel", text, tokens, closing))
            pieces.append(expressions[-1])
            position = closing + 1
    plain += text[position:]
    if not expressions:
        return syntax.Literal(plain)
    if len(expressions) == 1 and not plain.strip():
        return expressions[0]
    return syntax.Operation(("juel join",) * len(pieces), (*pieces, syntax.Literal(text[position:])))


def _tokens(text: str, position: int) -> tuple[list[Token], int]:
    """The tokens up to the closing brace, and where that is."""
    tokens: list[Token] = []
    while match := _TOKEN.match(text, position):
        if match[0] == "}":
            return tokens, position
        position = match.end()
        if match.lastgroup != "space":
            tokens.append(_token(match, tokens[-1].kind if tokens else ""))
            position = tokens[-1].end
    if position == len(text):
        raise syntax_error(text, position, "`}` is missing")
    remedies = {"=": "write `==` to compare", '"': "this string is never closed", "'": "this string is never closed"}
    raise syntax_error(text, position, remedies.get(text[position], f"{text[position]!r} has no meaning in JUEL"))


def _token(match: re.Match[str], previous: str) -> Token:
    found, (start, end) = match[0], match.span()
    if match.lastgroup == "number":
        if (number := read_number(found)) is None:
            raise syntax_error(match.string, start, "this number is out of range")
        return Token("VALUE", number, start, end)
    if match.lastgroup == "string":
        return Token("VALUE", re.sub(r"""\\(["'\\])""", r"\1", found[1:-1]), start, end)
    if match.lastgroup == "symbol":
        return Token(found, found, start, end)
    if previous != ".":
        if found in _CONSTANTS:
            return Token("VALUE", _CONSTANTS[found], start, end)
        if found in _WORDS:
            return Token(_WORDS[found], _WORDS[found], start, end)
        if previous != "?" and (qualified := _QUALIFIED_CALL.match(match.string, start)):
            return Token("QUALIFIED_NAME", qualified[0], start, qualified.end())
    return Token("NAME", found, start, end)


@cache
def _grammar() -> Grammar:
    return Grammar("juel.lark", ["juel"], _Builder())


def _boolean(operand: Node) -> Node:
    return syntax.Prefix("juel boolean", operand)


class _Builder:
    """One method for each rule of juel.lark."""

    def choice(self, parts: Parts) -> Node:
        condition, result, rest = parts
        if isinstance(rest, syntax.Choice):
            return syntax.Choice((_boolean(condition), *rest.conditions), (result, *rest.results), rest.otherwise)
        return syntax.Choice((_boolean(condition),), (result,), rest)

    def disjunction(self, parts: Parts) -> Node:
        return syntax.Junction(True, tuple(map(_boolean, parts)))

    def conjunction(self, parts: Parts) -> Node:
        return syntax.Junction(False, tuple(map(_boolean, parts)))

    def equality(self, parts: Parts) -> Node:
        return syntax.Operation(tuple(f"juel {token.value}" for token in parts[1::2]), tuple(parts[::2]))

    relation = sum = product = equality

    def prefixed(self, parts: Parts) -> Node:
        return syntax.Prefix(f"juel {parts[0].value}", parts[1])

    def property(self, parts: Parts) -> Node:
        subject, name = parts[0], parts[1].value
        return juel_execution.fact(subject, name) or self.element([subject, syntax.Literal(name)])

    def element(self, parts: Parts) -> Node:
        return syntax.Operation(("juel []",), tuple(parts))

    def arguments(self, parts: Parts) -> tuple[Node, ...]:
        return tuple(parts)

    def method_call(self, parts: Parts) -> Node:
        subject, name, arguments = parts[0], parts[1].value, parts[2]
        getter = None if arguments else GETTER.fullmatch(name)
        known = getter and juel_execution.fact(subject, getter[1][0].lower() + getter[1][1:])
        if known := known or juel_execution.method(subject, name, arguments):
            return known
        if isinstance(subject, syntax.JavaCall):
            return subject
        owner = f"{subject.name}." if isinstance(subject, syntax.Name) else ""
        if owner != "execution." and (name in METHODS or getter):
            return syntax.Method(subject, name, arguments)
        return syntax.JavaCall(f"the Java call {owner}{name}()")

    def computed_call(self, parts: Parts) -> Node:
        return syntax.JavaCall("a Java call by a computed name")

    def function_call(self, parts: Parts) -> Node:
        if parts[0].value in ("now", "dateTime") and not parts[1]:
            return syntax.Call(syntax.Name("now"), ())
        return syntax.JavaCall(f"the Java function {parts[0].value}()")

    def literal(self, parts: Parts) -> Node:
        return syntax.Literal(parts[0].value)

    def name(self, parts: Parts) -> Node:
        return syntax.Name(parts[0].value)
