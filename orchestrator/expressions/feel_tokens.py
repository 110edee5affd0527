"""Splits FEEL into tokens.

A name is a run of words that ends before a keyword which could follow a value. A name with such a keyword or a symbol
in it is recognised when it is known: built in, declared by a decision model, or a key earlier in the expression.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from orchestrator.expressions.errors import syntax_error
from orchestrator.expressions.grammar import Token
from orchestrator.expressions.numbers import read_number
from orchestrator.expressions.temporal_text import read_temporal

# Letters of any script with their marks, and pictographs. Punctuation and operators beyond ASCII are left out.
_PART = r"[\w?$'\u2019\u00b7\u0300-\u036f\u0900-\u0eff\U0001f000-\U0001faff]"
_START = r"(?![\d'\u2019])"
_WORD = re.compile(rf"{_START}{_PART}+")
_NEXT_WORD = re.compile(rf"\s+({_PART}+)")
_PIECE = re.compile(rf"(\s*+)({_PART}+|\S|\Z)")
_MAX_PIECES_OF_NAME = 32
_KEY = re.compile(rf"{_START}{_PART}(?:{_PART}|[\s.+*-]|/(?![/*]))*+(?=:)")
_GAP = re.compile(r"(?:[\s\u200b\ufeff]+|//[^\n\r]*|/\*.*?\*/)*+", re.DOTALL)
_NUMBER = re.compile(r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_STRING = re.compile(r'@?"((?:[^"\\]|\\.)*+)"', re.DOTALL)
_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|U((?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(["'\\nrt]))""")
_QUOTED_NAME = re.compile(r"`([^`]+)`")
_SYMBOL = re.compile(r"\*\*|\.\.|[<>!=]=|[-+*/<>=()\[\]{},.:]")
_INSTANCE_OF = re.compile(r"instance\s+of\b")
_ARROW = re.compile(r"\s*->")

_CONSTANTS = {"true": True, "false": False, "null": None}
_COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "=": "=", "==": "=", "!=": "!="}
_INFIX = frozenset({"and", "or", "in", "between", "then", "else"})
_AWAITS = {"for": "return", "some": "satisfies", "every": "satisfies"}
_VALUE_ENDS = frozenset({"NAME", "VALUE", "STRING", ")", "]", "}", "OUTWARD_END", "_CLOSE_TYPE"})
_BUILT_IN_NAMES = ("date and time", "days and time duration", "years and months duration", "get or else")
_REMEDIES = {
    '"': "this string is never closed",
    "`": "this name is never closed",
    "'": "strings take double quotes",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not(…)`",
    "%": "write `modulo(a, b)`",
}


class Tokens:
    def __init__(self, text: str, start: int, known_names: Iterable[str] = ()) -> None:
        self._text = text
        self._position = start
        self._known: dict[str, bool] = {}  # Every beginning of a known name, and whether it is a whole one.
        self._awaited = {"return": 0, "satisfies": 0}  # Outside their constructs these are ordinary words.
        self._previous = self._before_previous = ""
        self._follows_value = self._in_parameters = False
        self._open_types = 0
        for name in (*_BUILT_IN_NAMES, *known_names):
            self._learn(name)

    def __iter__(self) -> Iterator[Token]:
        while (start := self._skip_gap(self._position)) < len(self._text):
            token = self._token(start)
            self._position, self._before_previous, self._previous = token.end, self._previous, token.kind
            self._follows_value = token.kind in _VALUE_ENDS and not self._in_parameters
            if token.kind in ("(", ")"):
                self._in_parameters = token.kind == "(" and self._before_previous == "function"
            yield token

    def _learn(self, name: str) -> None:
        if not _WORD.fullmatch(name):
            for beginning, end in _beginnings(name, 0):
                self._known[beginning] = self._known.get(beginning) or end == len(name)

    def _skip_gap(self, position: int) -> int:
        gap = _GAP.match(self._text, position)
        return gap.end() if gap else position

    def _token(self, start: int) -> Token:
        text = self._text
        if self._previous in ("{", "(", ",") and (key := _KEY.match(text, start)):
            self._learn(name := " ".join(key[0].split()))
            return Token("NAME", name, start, key.end())
        if word := _WORD.match(text, start):
            return self._keyword(word) or self._name(word)
        if number := _NUMBER.match(text, start):
            if (value := read_number(number[0])) is None:
                raise syntax_error(text, start, "this number is out of range")
            return Token("VALUE", value, start, number.end())
        if string := _STRING.match(text, start):
            if text[start] == "@":
                return Token("VALUE", read_temporal(string[1]), start, string.end())
            return Token("STRING", _unescape(string[1]), start, string.end())
        if quoted := _QUOTED_NAME.match(text, start):
            return Token("NAME", quoted[1], start, quoted.end())
        if self._previous == "_CLOSE_TYPE" and (arrow := _ARROW.match(text, start)):
            return Token("->", "->", start, arrow.end())
        if text.startswith("/*", start):
            raise syntax_error(text, start, "this comment is never closed")
        if symbol := _SYMBOL.match(text, start):
            return self._symbol(symbol[0], start, symbol.end())
        raise syntax_error(text, start, _REMEDIES.get(text[start], f"{text[start]!r} has no meaning in FEEL"))

    def _symbol(self, symbol: str, start: int, end: int) -> Token:
        if symbol == "<" and self._in_type():
            self._open_types += 1
            return Token("_OPEN_TYPE", symbol, start, end)
        if symbol[0] == ">" and self._open_types:
            self._open_types -= 1
            return Token("_CLOSE_TYPE", ">", start, start + 1)
        if symbol in _COMPARISONS:
            return Token("COMPARE", _COMPARISONS[symbol], start, end)
        # An interval may turn its brackets outward, as in ]1..10[.
        if symbol == "]" and not self._follows_value and self._previous not in ("[", "function"):
            return Token("OUTWARD_START", symbol, start, end)
        if symbol == "[" and self._follows_value and not self._value_begins(end):
            return Token("OUTWARD_END", symbol, start, end)
        return Token(symbol, symbol, start, end)

    def _in_type(self) -> bool:
        """Whether a `<` here opens the parameters of a type."""
        if self._previous == "function" or self._open_types or self._in_parameters:
            return True
        is_generic = self._text.endswith(("list", "range", "context"), 0, self._position)
        return is_generic and self._before_previous == "instance of"

    def _value_begins(self, position: int) -> bool:
        position = self._skip_gap(position)
        if word := _WORD.match(self._text, position):
            return not self._ends_name(word[0], position)
        return bool(_NUMBER.match(self._text, position)) or self._text.startswith(tuple('"@`([{-'), position)

    def _ends_name(self, word: str, position: int) -> bool:
        return word in _INFIX or bool(self._awaited.get(word) or _INSTANCE_OF.match(self._text, position))

    def _keyword(self, match: re.Match[str]) -> Token | None:
        word, (start, end) = match[0], match.span()
        if self._previous == "." or self._known_name_end(match):
            return None
        if word in ("and", "or") and not self._follows_value and self._text.startswith("(", end):
            return None  # The former names of `all` and `any`.
        if word in _CONSTANTS:
            return Token("VALUE", _CONSTANTS[word], start, end)
        if instance_of := _INSTANCE_OF.match(self._text, start):
            return Token("instance of", word, start, instance_of.end())
        if word in _AWAITS and self._value_begins(end):
            self._awaited[_AWAITS[word]] += 1
        elif self._awaited.get(word) and (self._follows_value or self._previous == "function"):
            self._awaited[word] -= 1
        elif word == "function":
            is_type = self._previous in ("instance of", "->") or self._open_types or self._in_parameters
            if not is_type and not self._text.startswith(("(", "<"), self._skip_gap(end)):
                return None
        elif word not in _INFIX and word != "if":
            return None
        return Token(word, word, start, end)

    def _known_name_end(self, word: re.Match[str]) -> int:
        longest = 0
        if word[0] in self._known:
            for beginning, end in _beginnings(self._text, word.start()):
                if beginning not in self._known:
                    break
                longest = end if self._known[beginning] else longest
        return longest

    def _name(self, word: re.Match[str]) -> Token:
        end = self._known_name_end(word) or word.end()
        while (following := _NEXT_WORD.match(self._text, end)) and following[1][0] != "'":
            if self._ends_name(following[1], following.start(1)):
                break
            end = following.end()
        return Token("NAME", " ".join(self._text[word.start() : end].split()), word.start(), end)


def _beginnings(text: str, start: int) -> Iterator[tuple[str, int]]:
    """Ever longer runs of words and symbols from `start`, with single spaces, and where each ends."""
    beginning = ""
    for piece in islice(_PIECE.finditer(text, start), _MAX_PIECES_OF_NAME):
        beginning += f" {piece[2]}" if piece[1] else piece[2]
        yield beginning, piece.end()


def _unescape(body: str) -> str:
    """Any other backslash stays, so that regular expressions can be written plainly."""

    def character(escape: re.Match[str]) -> str:
        if escape[3]:
            return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[3], escape[3])
        return chr(int(escape[1] or escape[2], 16))

    # The round trip joins surrogate pairs.
    return _ESCAPE.sub(character, body).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
