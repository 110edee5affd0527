"""The commands that start instances, send to them, and answer their jobs."""

from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.output import acknowledge, say, write_json
from orchestrator.values import Document
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.client import Client

envelope_options = options.together(
    options.json_option("--payload", "What the message carries"),
    click.option("--key", help="The key of the subscription that is meant."),
    click.option("--business-key", help="Only for the instance with this business key."),
    click.option("--instance-id", help="Only for this instance."),
    click.option("--message-id", help="The id to give it. One id counts once."),
    options.duration_option("--ttl", "How long it is held"),
    click.option("--on-many", type=click.Choice(["refuse", "oldest", "each"]), help="If several instances accept it."),
)


@click.command()
@click.argument("process_id")
@options.json_option("--variables", "The first variables")
@click.option("--business-key", help="Your own name for the instance, by which messages can address it.")
@click.option("--instance-id", help="The id to give it. Starting twice with one id starts once.")
@options.as_json
@options.with_client
def start(client: "Client", as_json: bool, **arguments: Any) -> None:
    """Start the latest version of a process. Writes the instance's id."""
    acknowledge(client.start(**arguments), as_json)


@click.command()
@click.argument("name", required=False)
@envelope_options
@click.option("--file", metavar="FILE", help="Send every line of a JSON Lines file, or of - for standard input.")
@options.as_json
@options.with_client
def send(client: "Client", file: str | None, as_json: bool, **arguments: Any) -> None:
    """Send a message to the one subscription that accepts it. Writes its id.

    With --file, each line is an object such as {"name": "confirm", "key": "b", "payload": {}}, and NAME and the options
    fill in what a line leaves out. All lines are sent, or none.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    if file is None:
        if "name" not in given:
            raise click.UsageError("Give the message's NAME, or --file.")
        acknowledge(client.send(**given), as_json)
        return
    if "message_id" in given:
        raise click.UsageError("One --message-id cannot serve a whole file. Give each line its own message_id.")

    from orchestrator.cli.envelope_files import sent_file

    with sent_file(client, file, given) as sent:
        if as_json:
            write_json({"id": each} for each in sent.ids())
        else:
            say(f"Sent {counted(sent.count, 'message')}.")


@click.command()
@click.argument("name")
@options.json_option("--payload", "What the signal carries")
@click.option("--signal-id", help="The id to give it. One id counts once.")
@options.as_json
@options.with_client
def signal(client: "Client", as_json: bool, **arguments: Any) -> None:
    """Wake every waiter and start event of a signal. Writes its id."""
    acknowledge(client.signal(**arguments), as_json)


@click.command()
@click.argument("waiter_id")
@options.json_option("--variables", "The result")
@options.as_json
@options.with_client
def complete(client: "Client", waiter_id: str, variables: Document | None, as_json: bool) -> None:
    """Complete a job or user task."""
    client.complete(waiter_id, variables)
    acknowledge(waiter_id, as_json, f"Completed {waiter_id}.")


@click.command()
@click.argument("waiter_id")
@click.argument("message")
@options.as_json
@options.with_client
def fail(client: "Client", waiter_id: str, message: str, as_json: bool) -> None:
    """Use up one attempt of a job."""
    client.fail(waiter_id, message)
    acknowledge(waiter_id, as_json, f"Used up one attempt of {waiter_id}.")


@click.command()
@click.argument("waiter_id")
@click.argument("code")
@click.option("--message", default="", help="What went wrong.")
@options.json_option("--variables", "What is bound where the error is caught")
@options.as_json
@options.with_client
def throw(client: "Client", waiter_id: str, code: str, message: str, variables: Document | None, as_json: bool) -> None:
    """End a job or user task with a BPMN error."""
    client.throw(waiter_id, code, message, variables)
    acknowledge(waiter_id, as_json, f"Ended {waiter_id} with the error {code}.")
