"""Translates FEEL's regular expressions, which are XPath's, for the `regex` package.

Java's look-around, named groups and inline flags are let through, because Camunda's models use them. What only `regex`
knows, such as recursion and fuzzy matching, is not.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from orchestrator.expressions.errors import ExpressionError

if TYPE_CHECKING:
    from regex import Pattern

# `regex` writes counted repeats out in full while it compiles, and no timeout covers that.
MAX_SIZE = 20_000

_ESCAPE = r"\\[pPx]\{[\w= -]+\}|\\k<\w+>|\\Q.*?(?:\\E|\Z)|\\."
_OUTSIDE = re.compile(
    rf"{_ESCAPE}|\[\^?|\{{[0-9]{{1,9}}(?:,[0-9]{{0,9}})?\}}|\(\?(?:[:=!>]|<[=!]|<\w+>|[ims-]+[:)])|\(\??|.", re.DOTALL
)
_INSIDE = re.compile(rf"{_ESCAPE}|-?\[\^?|.", re.DOTALL)
_SPACE_OR_CLASS = re.compile(r"(\\\S|\[(?:\\.|[^\]\\])*+\]?)|[ \t\r\n]+", re.DOTALL)
_NAME_CLASSES = {r"\i": r"[\p{L}_:]", r"\I": r"[^\p{L}_:]", r"\c": r"[\w.:\-]", r"\C": r"[^\w.:\-]"}


@lru_cache(maxsize=128)
def compile_pattern(pattern: str, flags: str) -> "Pattern[str] | None":
    """None when the pattern or its flags are not valid."""
    # Imported here because few models match patterns, and every command would pay for it.
    import regex

    _check_size(len(pattern))
    if not set(flags) <= set("smixq"):
        return None
    if "x" in flags and "q" not in flags:
        pattern = _SPACE_OR_CLASS.sub(lambda match: match[1] or "", pattern)
    source = _literal(pattern) if "q" in flags else _translate(pattern, flags)
    if source is None:
        return None
    inline = "".join(flag for flag in "smi" if flag in flags)
    try:
        return regex.compile(f"(?V1{inline}-f){source}", cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, ValueError):
        return None


def _translate(pattern: str, flags: str) -> str | None:
    plain = not re.search(r"\(\?[ims-]+[:)]", pattern)
    meanings = {
        ".": r"[^\n\r]" if plain and "s" not in flags else ".",
        "$": r"\Z" if plain and "m" not in flags else "$",
    }
    pieces: list[str] = []
    sizes = [0]  # Of each open group, with its repeats written out.
    position = open_classes = last_size = 0
    while match := (_INSIDE if open_classes else _OUTSIDE).match(pattern, position):
        piece, position, size = match[0], match.end(), 1
        if piece[0] == "\\":
            if open_classes and piece[1:].isdigit():
                return None
            size = len(piece) if piece.startswith(r"\Q") else 1
            piece = _escape(piece)
        elif piece.endswith(("[", "[^")):
            if pattern.startswith("]", position):
                return None
            open_classes += 1
            piece = piece.replace("-", "--")
        elif open_classes:
            open_classes -= piece == "]"
            piece = f"\\{piece}" if piece in "|~:" else piece
        elif piece in ("{", "(?") or (piece == ")" and len(sizes) == 1) or pattern.startswith("(*", match.start()):
            return None
        elif piece[0] == "{":
            size = last_size * max(int(piece[1:-1].partition(",")[0]), 1)
        elif piece == "+":
            size = last_size
        elif piece[0] == "(" and piece[-1] != ")":
            sizes.append(0)
        elif piece == ")":
            size = sizes.pop()
        else:
            piece = meanings.get(piece, piece)
        sizes[-1] += size
        last_size = size
        _check_size(sizes[-1])
        pieces.append(piece)
    return "".join(pieces)


def _escape(piece: str) -> str:
    if piece.startswith(r"\Q"):
        return _literal(piece[2:].removesuffix(r"\E"))
    if piece.startswith(r"\k<"):
        return rf"\g{piece[2:]}"
    if code := re.fullmatch(r"\\x\{([0-9a-fA-F]{1,6})\}", piece):
        return rf"\U{code[1]:0>8}"
    if piece[2:].startswith("{Is") and _is_block(piece[5:-1]):
        return f"{piece[:2]}{{In{piece[5:]}"
    return _NAME_CLASSES.get(piece, piece)


def _is_block(name: str) -> bool:
    """XPath writes `Is` before the name of a block, and Java before that of a script or a property."""
    import regex

    try:
        regex.compile(rf"\p{{Is{name}}}")
    except regex.error:
        return True
    return False


def _literal(text: str) -> str:
    return "".join(rf"\U{ord(character):08x}" for character in text)


def _check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise ExpressionError(f"a regular expression, with its repeats, is larger than the limit of {MAX_SIZE:,}")
