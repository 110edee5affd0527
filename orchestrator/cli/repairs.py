"""The two repairs whose subcommands do more than their declarations say: `replay` and `cancel`."""

from collections.abc import Iterator
from functools import partial
from heapq import merge
from typing import TYPE_CHECKING, Any, get_args

import click

from orchestrator import records
from orchestrator.cli import options
from orchestrator.cli.bulk import BulkRepair, bulk_options
from orchestrator.cli.operations import bulk_parameters, options_of, read_arguments, run_bulk
from orchestrator.cli.output import write_id
from orchestrator.cli.queries import MESSAGE_COLUMNS
from orchestrator.commands.batches import Undelivered
from orchestrator.commands.declaration import operation_of
from orchestrator.commands.operations import ACTIVE_INSTANCES, Operations

if TYPE_CHECKING:
    from orchestrator.client import Client

UNDELIVERED = get_args(Undelivered)


@click.command()
@click.argument("id", metavar="[MESSAGE_ID]", required=False)
@click.option("--name", help="The copy's name.")
@options_of(Operations.send)
@click.option("--sent-as", metavar="NAME", help="Only those with this name.")
@click.option("--sent-with", metavar="KEY", help="Only those with this key.")
@click.option("--state", type=click.Choice(UNDELIVERED), help="Only those in this state.")
@bulk_options
@options.with_acting_client
def replay(client: "Client", **given: Any) -> None:
    """Send a corrected copy of a message that did not arrive. Writes the copy's id.

    The options of `send` change the copy, and empty text takes away a key or an address.
    """
    typed = read_arguments(operation_of(Operations.send), client, given)
    changes = {name: None if value == "" else value for name, value in typed.items()}
    if given["id"] is None and "message_id" in changes:
        raise click.UsageError("One --message-id cannot serve many copies.")

    def find(
        sent_as: str | None = None, sent_with: str | None = None, state: records.MessageState | None = None
    ) -> Iterator[records.Message]:
        # A message that was rejected needs a correction of its own, so it is taken only when asked for.
        states = [state] if state else [each for each in UNDELIVERED if each != "rejected"]
        found = [client.messages(sent_as, each, key=sent_with) for each in states]
        return merge(*found, key=lambda message: message.accepted_at)

    def start(sent_as: str | None = None, sent_with: str | None = None, **others: Any) -> str:
        return client.replay_all(sent_as, key=sent_with, changes=changes, **others)

    apply = partial(client.replay, **changes)
    BulkRepair(client, "Replayed", "message", MESSAGE_COLUMNS, find, apply, start).run(**given)


@click.command()
@click.option("--track-id", help="Instead of an instance, the multi-instance iteration that this track is in.")
@bulk_parameters(operation_of(Operations.cancel), ACTIVE_INSTANCES)
@options.with_acting_client
def cancel(client: "Client", track_id: str | None, **given: Any) -> None:
    """Cancel an instance, or one iteration. An instance takes the processes that it has called with it."""
    if track_id is None:
        run_bulk(operation_of(Operations.cancel), client, given)
        return
    if any(value not in (None, False) for name, value in given.items() if name != "as_json"):
        raise click.UsageError("--track-id names the iteration by itself. Leave out the id, filters and flags.")
    client.cancel_iteration(track_id)
    write_id(track_id, given["as_json"], f"Cancelled the iteration of track {track_id}.")
