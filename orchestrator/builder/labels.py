"""The labels that the diagram shows."""

import re


def title(words: str) -> str:
    spaced = " ".join(re.split(r"[_.\s-]+", words.lower() if words.isupper() else words)).strip() or words
    return spaced[0].upper() + spaced[1:]


def plain(span: str) -> str:
    """A duration as it is written in a label."""
    units = {
        "P": {"Y": "year", "M": "month", "W": "week", "D": "day"},
        "PT": {"H": "hour", "M": "minute", "S": "second"},
    }
    match = re.fullmatch(r"(PT?)(\d+)([A-Z])", span)
    if match and (unit := units[match[1]].get(match[3])):
        return f"{match[2]} {unit}{'' if match[2] == '1' else 's'}"
    return span.removeprefix("=")
