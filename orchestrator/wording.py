"""Numbers, times and durations as people read and type them."""

import re
from datetime import UTC, datetime, tzinfo
from decimal import Decimal

GONE = "It has gone since the batch began."  # The reason of a failure that leaves nothing to repair.


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def local_time(moment: datetime, zone: tzinfo) -> datetime:
    """A time as it is shown: in the zone, or in UTC if its date there lies outside the years 1 to 9999."""
    try:
        return moment.astimezone(zone)
    except OverflowError:
        return moment.astimezone(UTC)


def when(moment: datetime, zone: tzinfo) -> str:
    """A time in a sentence."""
    return f"{local_time(moment, zone):%Y-%m-%d %H:%M:%S %Z}"


def typed_duration(text: str) -> Decimal | str:
    """A duration from a command line or a query string, where seconds are text too."""
    return Decimal(text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else text
