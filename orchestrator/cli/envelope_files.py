"""Sending a JSON Lines file of envelopes, of any length: all of it, or nothing."""

import codecs
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from io import IncrementalNewlineDecoder
from json import detect_encoding
from typing import BinaryIO

from rich.console import Console
from rich.progress import Progress

from orchestrator import arguments, values
from orchestrator.cli.options import opened, source_name
from orchestrator.client import Client, execute
from orchestrator.errors import InvalidInput
from orchestrator.service.messages import envelopes, spool
from orchestrator.service.messages.spool import Spool
from orchestrator.settings import Settings

CHUNK_BYTES = 2**20

_BLANK = "\ufeff \t"  # Concatenated files may have a byte order mark at the start of any line.

# Bytes that cannot be decoded become this marker, which valid text never has, so that the error can name their line.
_UNDECODABLE, _MARK_UNDECODABLE = "\udfff", "orchestrator.mark"
codecs.register_error(_MARK_UNDECODABLE, lambda error: (_UNDECODABLE, error.end))


@contextmanager
def sent_file(client: Client, path: str, defaults: Mapping[str, object]) -> Iterator[Spool]:
    """Send the file, and yield the messages that were sent."""
    settings, console = Settings.from_environment(), Console(stderr=True)
    console.quiet = not console.is_terminal  # Some releases of Rich write an empty line even for a disabled bar.
    with closing(Spool()) as checked:
        with Progress(console=console, transient=True) as progress:
            with opened(path) as stream:
                lines = _lines(stream, _longest_line(settings))
                for number, line in enumerate(progress.track(lines, description="Checking"), 1):
                    try:
                        if request := _request(line, defaults, settings):
                            checked.add(request, len(line) + len(values.encode(request.payload)))
                    except InvalidInput as error:
                        cause = str(error).replace("at line 1, column", "at column")
                        raise InvalidInput(f"{source_name(path)}, line {number}: {cause} Nothing was sent.") from None
            progress.add_task("Storing", total=None)
            if checked.count:
                execute(client, spool.command(checked))
        yield checked


def _longest_line(settings: Settings) -> int:
    return 8 * settings.limits.max_payload_bytes  # As for any JSON text.


def _lines(stream: BinaryIO, longest: int) -> Iterator[str]:
    """Lines end at CR, LF or both. At a line that is too long, yield its start and stop."""
    chunk, rest = stream.read(CHUNK_BYTES), ""
    characters = codecs.getincrementaldecoder(detect_encoding(chunk))(_MARK_UNDECODABLE)
    decoder = IncrementalNewlineDecoder(characters, translate=True)
    while chunk and len(rest) <= longest:
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        yield from lines
        chunk = stream.read(CHUNK_BYTES)
    yield from (rest + decoder.decode(b"", final=True)).split("\n")


def _request(line: str, defaults: Mapping[str, object], settings: Settings) -> envelopes.Request | None:
    """None for a blank line."""
    if len(line) > _longest_line(settings):
        raise InvalidInput(f"It is too long. A payload has {settings.limits.describe('max_payload_bytes')}.")
    if _UNDECODABLE in line:
        raise InvalidInput("It is not Unicode text. Save it as UTF-8.")
    if not line.strip(_BLANK):
        return None
    if not line.lstrip(_BLANK).startswith("{"):
        raise InvalidInput('Each line must be one JSON object, such as {"name": "confirm", "key": "b"}.')
    request = envelopes.request_of({**defaults, **values.parse(line, "The line", settings.limits)}, settings)
    if request.ttl is not None:
        arguments.shifted(datetime.now(UTC), request.ttl, "ttl", settings.zone)
    return request
