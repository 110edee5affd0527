"""Sending a JSON Lines file of envelopes: all of it, or nothing."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from json import detect_encoding

from rich.console import Console
from rich.progress import Progress

from orchestrator import values
from orchestrator.cli.options import read_bytes, source_name
from orchestrator.client import Client
from orchestrator.errors import InvalidInput
from orchestrator.service import arguments, envelopes
from orchestrator.settings import Settings

_BLANK = "\ufeff \t"  # Files that were joined have a byte order mark at each seam.
_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` would also split at characters that JSON text may contain.


def send_file(client: Client, path: str, defaults: Mapping[str, object]) -> list[str]:
    settings, lines, checked = Settings.from_environment(), _lines(path), []
    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # Some releases of Rich write an empty line even for a disabled bar.
    with Progress(console=console, transient=True) as progress:
        for number, line in enumerate(progress.track(lines, description="Checking"), 1):
            try:
                if line.strip(_BLANK):
                    checked.append(_envelope(line, defaults, settings))
            except InvalidInput as error:
                raise _refusal(path, number, str(error).replace("at line 1, column", "at column")) from None
        progress.add_task("Storing", total=None)
        return client.send_many(checked)


def _lines(path: str) -> list[str]:
    content = read_bytes(path)
    encoding = detect_encoding(content)
    try:
        return _LINE_END.split(content.decode(encoding))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, errors="replace")
        raise _refusal(path, len(_LINE_END.split(before)), "It is not Unicode text. Save it as UTF-8.") from None


def _envelope(line: str, defaults: Mapping[str, object], settings: Settings) -> dict[str, object]:
    if not line.lstrip(_BLANK).startswith("{"):
        raise InvalidInput('Each line must be one JSON object, such as {"name": "confirm", "key": "b"}.')
    envelope = {**defaults, **values.parse(line, "The line", settings.limits)}
    if (ttl := envelopes.request_of(envelope, settings.limits).ttl) is not None:
        arguments.shifted(datetime.now(UTC), ttl, "ttl", settings.zone)
    return envelope


def _refusal(path: str, line: int, cause: str) -> InvalidInput:
    return InvalidInput(f"{source_name(path)}, line {line}: {cause} Nothing was sent.")
