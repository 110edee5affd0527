"""Numbers and durations as people read and type them."""

import re
from decimal import Decimal


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def typed_duration(text: str) -> Decimal | str:
    """A duration from a command line or a query string, where seconds are text too."""
    return Decimal(text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else text
