"""`orchestrator send`, which also sends a whole file."""

from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.operations import options_of, read_arguments
from orchestrator.cli.output import write_id, write_json, write_line
from orchestrator.commands.declaration import operation_of
from orchestrator.commands.operations import Operations
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.client import Client


@click.command()
@click.argument("name", required=False)
@options_of(Operations.send)
@click.option("--file", metavar="FILE", help="Send every line of a JSON Lines file, or of - for standard input.")
@options.as_json
@options.with_acting_client
def send(client: "Client", file: str | None, as_json: bool, **typed: Any) -> None:
    """Send a message to the one subscription that accepts it. Writes its id.

    With --file, each line is an object such as {"name": "confirm", "key": "b", "payload": {}}, and NAME and the options
    fill in what a line leaves out. All lines are sent, or none.
    """
    given = read_arguments(operation_of(Operations.send), client, typed)
    if file is None:
        if "name" not in given:
            raise click.UsageError("Give the message's NAME, or --file.")
        write_id(client.send(**given), as_json)
        return
    if "message_id" in given:
        raise click.UsageError("One --message-id cannot serve a whole file. Give each line its own message_id.")

    from orchestrator.cli.envelope_files import sent_file

    with sent_file(client, file, given) as sent:
        if as_json:
            write_json({"id": each} for each in sent.ids())
        else:
            write_line(f"Sent {counted(sent.count, 'message')}.")
