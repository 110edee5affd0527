"""A key without its case, accents, spacing, punctuation and leading zeros.

Stored hashes depend on this, so it must give the same answer for good. That is why it uses Unicode 3.2, which every
Python ships, and not the interpreter's own tables.
"""

import re
from unicodedata import ucd_3_2_0 as unicode

_ASCII_NOISE = re.compile("[^a-z0-9]+")
_LEADING_ZEROS = re.compile("(?<![0-9])0+(?=[0-9])")


def normalised(text: str) -> str:
    text = _LEADING_ZEROS.sub("", text)
    if text.isascii():
        return _ASCII_NOISE.sub("", text.lower())
    return "".join(map(_fold, unicode.normalize("NFKD", text)))


def _fold(character: str) -> str:
    category = unicode.category(character)
    if category in ("Lu", "Lt"):
        return character.lower()
    return character if category[0] in "LN" or category in ("Cn", "So") else ""
