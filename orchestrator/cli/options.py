"""The kinds of option that several commands have."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from typing import Any, BinaryIO

import click

from orchestrator import values
from orchestrator.errors import InvalidInput
from orchestrator.settings import Limits
from orchestrator.wording import typed_duration

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """A file, or for `-` standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb") as stream:
            yield stream
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def read_bytes(path: str, at_most: int) -> bytes:
    with opened(path) as stream:
        return stream.read(at_most)


def source_name(path: str) -> str:
    return "Standard input" if path == "-" else path


def json_object(text: str, what: str) -> values.Document:
    """From the text itself, from a file for `@path`, or from standard input for `-`."""
    limits = Limits.from_environment()
    source: str | bytes = text
    if text == "-" or text.startswith("@"):
        path = text.removeprefix("@")
        # One byte more than `parse` takes, so that an endless file is refused too.
        what, source = source_name(path), read_bytes(path, 8 * limits.max_payload_bytes + 1)
    elif text.lower().endswith(".json"):
        raise InvalidInput(f"{what} is not JSON. To read that file, write @{text}.")
    return values.checked(values.parse(source, what, limits), what, limits)


def json_option(name: str, what: str) -> Decorator:
    def read(text: str) -> values.Document:
        return json_object(text, name)

    return click.option(name, type=read, metavar="JSON", help=f"{what}: a JSON object, @file, or - for standard input.")


def duration_option(name: str, what: str, *, required: bool = False) -> Decorator:
    help = f"{what}: seconds, or ISO 8601 such as PT15M or P2D."
    return click.option(name, type=typed_duration, metavar="DURATION", required=required, help=help)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


as_json: Decorator = click.option("--json", "as_json", is_flag=True, help="Write one JSON document.")
database_url: Decorator = click.option("--database-url", metavar="URL", help="Instead of ORCHESTRATOR_DATABASE_URL.")
broker_url: Decorator = click.option("--broker-url", metavar="URL", help="Instead of ORCHESTRATOR_BROKER_URL.")


def with_client(command: Command) -> Command:
    """Give the command a client, with exact numbers, as its first argument."""

    @wraps(command)
    def connected(database_url: str | None, broker_url: str | None, **arguments: Any) -> None:
        from orchestrator.client import Client

        with Client(database_url, broker_url, decimals=True) as client:
            command(client, **arguments)

    return together(database_url, broker_url)(connected)


# The filters of the lists, which the repairs take too.

process_filter: Decorator = click.option("--process-id", help="Only of this process.")
instance_filter: Decorator = click.option("--instance-id", help="Only of this instance.")
business_key_filter: Decorator = click.option("--business-key", help="Only with this business key.")
name_filter: Decorator = click.option("--name", help="Only with this name.")
key_filter: Decorator = click.option("--key", help="Only with this key.")
element_filter: Decorator = click.option("--element-id", help="Only at this element.")
code_filter: Decorator = click.option("--code", help="Only with this code, such as job_failed.")
age_filter = duration_option("--older-than", "Only those open for longer")
