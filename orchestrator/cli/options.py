"""The kinds of option that several commands have."""

import getpass
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from typing import Any, BinaryIO

import click

from orchestrator import values
from orchestrator.commands.argument_types import NamedValues
from orchestrator.errors import InvalidInput
from orchestrator.settings import Limits, Settings
from orchestrator.wording import typed_duration

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]

JSON_FORMAT = "a JSON object, @file, or - for standard input"
DURATION_FORMAT = "seconds, or ISO 8601 such as PT15M or P2D"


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


def combine(*decorators: Decorator) -> Decorator:
    def decorate(command: Callback) -> Callback:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


as_json: Decorator = click.option("--json", "as_json", is_flag=True, help="Write one JSON document.")
database_url: Decorator = click.option("--database-url", metavar="URL", help="Instead of ORCHESTRATOR_DATABASE_URL.")
broker_url: Decorator = click.option("--broker-url", metavar="URL", help="Instead of ORCHESTRATOR_BROKER_URL.")


def with_client(command: Callback) -> Callback:
    """Give the command a client, with exact numbers, as its first argument."""

    @wraps(command)
    def connected(database_url: str | None, broker_url: str | None, **arguments: Any) -> None:
        from orchestrator.client import Client

        with Client(database_url, broker_url, decimals=True) as client:
            command(client, **arguments)

    return combine(database_url, broker_url)(connected)


def with_acting_client(command: Callback) -> Callback:
    """The same for a command that changes something, which the audit trail then records."""

    @wraps(command)
    def acting(client: Any, actor: str | None, reason: str | None, **arguments: Any) -> None:
        command(client.acting_as(actor or _system_user(), reason=reason), **arguments)

    actor_help = "Who the audit trail names, instead of ORCHESTRATOR_ACTOR or your user name."
    return combine(
        click.option("--actor", envvar="ORCHESTRATOR_ACTOR", metavar="NAME", help=actor_help),
        click.option("--reason", help="Why, for the audit trail."),
    )(with_client(acting))


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return f"uid {os.getuid()}"


def _named_values(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    found: dict[str, str] = {}
    for text in given:
        named = NamedValues().check(text, "--where", Settings.from_environment())
        if twice := found.keys() & named.keys():
            raise InvalidInput(f'--where gives "{min(twice)}" twice. Give each name once.')
        found |= named
    return found or None


# The filters of the lists and of the bulk repairs, by the name of the query's argument.
FILTERS: dict[str, Decorator] = {
    "process_id": click.option("--process-id", help="Only of this process."),
    "version": click.option("--version", metavar="NUMBER", help="Only of this version of the process."),
    "instance_id": click.option("--instance-id", help="Only of this instance."),
    "business_key": click.option("--business-key", help="Only with this business key."),
    "state": click.option("--state", help="Only active, completed or cancelled ones."),
    "outcome": click.option("--outcome", metavar="ELEMENT_ID", help="Only those that have ended at this end event."),
    "where": click.option(
        "--where",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_named_values,
        help="Only with this value of a conversation key or searchable variable. It may be repeated.",
    ),
    "name": click.option("--name", help="Only with this name."),
    "key": click.option("--key", help="Only with this key."),
    "element_id": click.option("--element-id", help="Only at this element."),
    "code": click.option("--code", help="Only with this code, such as job_failed."),
    "older_than": click.option(
        "--older-than", type=typed_duration, metavar="DURATION", help=f"Only those open for longer: {DURATION_FORMAT}."
    ),
}


def filters(*names: str) -> Decorator:
    return combine(*(FILTERS[name] for name in names))
