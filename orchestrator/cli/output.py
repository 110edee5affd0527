"""Writing results as lines, tables, JSON and CSV.

Names, keys and payloads come from outside, so nothing here lets one move the cursor, pass for markup or run as a
formula. Lists are written as they are read.
"""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime, tzinfo
from functools import cache
from itertools import chain, islice
from typing import Any

import click

from orchestrator.settings import Settings
from orchestrator.values import encode
from orchestrator.wording import local_time

MEASURED_ROWS = 200  # A table's columns are as wide as its first rows need.
WIDEST_COLUMN = 60  # A longer cell is written whole, and shifts only its own row.

_BEYOND_ASCII = re.compile(r"[^ -~]")


def plain(text: str) -> str:
    """The text on one line, with escapes for what cannot be seen."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def write_line(text: str = "") -> None:
    sys.stdout.write(f"{plain(text)}\n")


def write_heading(text: str) -> None:
    click.echo(click.style(plain(text), bold=True))


def write_error(text: str) -> None:
    click.echo(plain(text), err=True)


def write_id(id: str, as_json: bool, sentence: str | None = None) -> None:
    """Write the id as JSON, or else the sentence. Without a sentence write the bare id, for a shell to capture."""
    if as_json:
        write_json({"id": id})
    else:
        write_line(sentence or id)


# JSON


def json_text(value: object) -> str:
    """With exact numbers. What cannot be seen, or cannot be written in the terminal's encoding, is escaped."""
    unicode = sys.stdout.encoding.lower().startswith("utf")
    return _BEYOND_ASCII.sub(
        lambda found: found[0] if unicode and found[0].isprintable() else json.dumps(found[0])[1:-1],
        encode(_as_json(value)),
    )


def fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _as_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if is_dataclass(value):
        return {name: _as_json(item) for name, item in fields_of(value).items()}
    return value


def write_json(document: object) -> None:
    """One document. An iterator, at the top or as a member of a dict there, becomes a list with a line per item."""
    sys.stdout.writelines(chain(_pieces(document), "\n"))


def _pieces(value: object) -> Iterator[str]:
    if isinstance(value, Iterator):
        opening = "["  # Written with the first item, so that a refused query writes nothing.
        for item in value:
            yield f"{opening}\n{json_text(item)}"
            opening = ","
        yield "[]" if opening == "[" else "\n]"
    elif isinstance(value, dict) and value:
        for index, (name, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}{json_text(name)}:"
            yield from _pieces(item)
        yield "}"
    else:
        yield json_text(value)


# Tables


@cache
def _zone() -> tzinfo:
    return Settings.from_environment().zone


def cell(value: object) -> str:
    if value is None or value == ():
        return "-"
    if isinstance(value, datetime):
        return local_time(value, _zone()).isoformat(timespec="seconds").replace("+00:00", "Z")
    if isinstance(value, tuple):
        return ", ".join(map(cell, value))
    if isinstance(value, str):
        # Spaces count in a key, so those at its ends have to show.
        return plain(value if value == value.strip() and value != "-" else f'"{value}"')
    return json_text(value)


def write_table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    # Rich's own tables hold every row in memory, and cut ids short to fit the window.
    from rich.cells import cell_len

    cells = ([cell(value) for value in row] for row in rows)
    first = list(islice(cells, MEASURED_ROWS))
    if not first:
        write_line(empty)
        return
    widths = [min(max(map(cell_len, column)), WIDEST_COLUMN) for column in zip(headers, *first, strict=True)]

    def line(row: Sequence[str]) -> str:
        return "  ".join(
            text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)
        ).rstrip()

    write_heading(line(headers))
    sys.stdout.writelines(f"{line(row)}\n" for row in chain(first, cells))


def write_records(records: Iterable[object], columns: Sequence[str], empty: str, as_json: bool = False) -> None:
    """JSON has every field, and a table those in `columns`."""
    if as_json:
        write_json(iter(records))
    else:
        headers = [name.removesuffix("_id").replace("_", " ").upper() for name in columns]
        write_table(headers, ([getattr(record, name) for name in columns] for record in records), empty)


def write_pairs(pairs: Mapping[str, str], indent: str = "") -> None:
    width = min(max((len(plain(name)) for name in pairs), default=0), WIDEST_COLUMN)
    for name, text in pairs.items():
        write_line(f"{indent}{plain(name):{width}}  {text}")


# CSV


def write_csv(records: Iterable[object], columns: Sequence[str]) -> None:
    rows = ([_spreadsheet_text(getattr(record, name)) for name in columns] for record in records)
    first = list(islice(rows, 1))  # A refused query writes nothing.
    csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(chain([columns], first, rows))


def _spreadsheet_text(value: object) -> str:
    text = "" if value is None else plain(str(_as_json(value)))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
