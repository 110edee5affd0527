"""Breaking labels into lines. SVG does not wrap text, so widths are estimated for a font like Arial."""

import re
import unicodedata
from dataclasses import dataclass

FONT_SIZE = 12.0
MIN_FONT_SIZE = 8.0
LINE_HEIGHT = 1.2
LABEL_WIDTH = 90
_MAX_CHARACTERS = 2_000  # Characters. No shape has room for more.
_EMS = {
    character: em
    for characters, em in (("ijl'|", 0.23), (" ftI.,:;!/[]\\", 0.28), ('r-()"', 0.34), ("cksvxyzJ", 0.5), ("w", 0.73))
    for character in characters
} | dict.fromkeys("mMW@%", 0.88)


@dataclass(frozen=True, slots=True)
class Paragraph:
    lines: tuple[str, ...]
    size: float = FONT_SIZE

    @property
    def width(self) -> float:
        return max((width_of(line, self.size) for line in self.lines), default=0)

    @property
    def height(self) -> float:
        return len(self.lines) * self.size * LINE_HEIGHT


def width_of(text: str, size: float = FONT_SIZE) -> float:
    return size * sum(map(_em, text))


def _em(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1
    return 0 if unicodedata.combining(character) else _EMS.get(character, 0.7 if character.isupper() else 0.56)


def wrap(text: str, width: float, size: float = FONT_SIZE) -> Paragraph:
    """Break at spaces, then after the punctuation in a long name, and within a word only if it must be."""
    lines: list[str] = []
    for given in filter(str.strip, text[:_MAX_CHARACTERS].splitlines()):
        line = ""
        for piece in _pieces(given, width, size):
            if line and width_of((line + piece).rstrip(), size) > width:
                lines.append(line.rstrip())
                line = ""
            line = (line + piece).lstrip()
        lines.append(line.rstrip())
    return Paragraph(tuple(filter(None, lines)), size)


def wrap_label(text: str, width: float = LABEL_WIDTH) -> Paragraph:
    """Wrap a label that stands beside its shape or edge."""
    return wrap(text, width, FONT_SIZE - 1)


def _pieces(line: str, width: float, size: float) -> list[str]:
    pieces: list[str] = []
    for word in line.split():
        for part in [word] if width_of(word, size) <= width else _parts(word):
            pieces += [part] if width_of(part, size) <= width else part
        pieces[-1] += " "
    return pieces


def _parts(text: str) -> list[str]:
    return [part for part in re.split(r"\s|(?<=[-_./])|(?<=[a-z])(?=[A-Z])", text) if part]


def fit(text: str, width: float, height: float) -> Paragraph:
    """Wrap in the largest size at which the text fits with its words whole. Failing that, cut it short."""
    widest = max((width_of(part, 1) for part in _parts(text[:_MAX_CHARACTERS]) if part.isascii()), default=0)
    for size in range(int(FONT_SIZE), int(MIN_FONT_SIZE), -1):
        if widest * size <= width and (paragraph := wrap(text, width, size)).height <= height:
            return paragraph
    lines = wrap(text, width, MIN_FONT_SIZE).lines
    room = max(1, int(height / (MIN_FONT_SIZE * LINE_HEIGHT)))
    return Paragraph(lines if len(lines) <= room else (*lines[: room - 1], f"{lines[room - 1][:-1]}…"), MIN_FONT_SIZE)
