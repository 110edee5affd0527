"""The commands that change a running instance from outside. Each takes one id, or the filters of its list."""

from collections.abc import Iterator
from functools import partial
from heapq import merge
from typing import TYPE_CHECKING, Any

import click

from orchestrator import records
from orchestrator.cli import options
from orchestrator.cli.output import acknowledge
from orchestrator.cli.queries import INCIDENT_COLUMNS, INSTANCE_COLUMNS, MESSAGE_COLUMNS, WAITER_COLUMNS
from orchestrator.cli.requests import envelope_options
from orchestrator.cli.selection import Repair, bulk
from orchestrator.settings import Settings

if TYPE_CHECKING:
    from orchestrator.client import Client

STRANDED = ("held", "ambiguous", "expired", "failed", "rejected")


def _once(argument: str | None, option: str | None, name: str) -> str:
    """A value that follows the id, or is given as an option where filters stand for the id."""
    if argument is not None and option is None:
        return argument
    if option is not None and argument is None:
        return option
    raise click.UsageError(f"Give the value once: after the id, or as {name}.")


@click.command()
@click.argument("id", metavar="[MESSAGE_ID]", required=False)
@click.option("--name", help="The copy's name.")
@envelope_options
@click.option("--sent-as", metavar="NAME", help="Only those with this name.")
@click.option("--sent-with", metavar="KEY", help="Only those with this key.")
@click.option("--state", type=click.Choice(STRANDED), help="Only those in this state.")
@bulk
@options.with_client
def replay(client: "Client", **given: Any) -> None:
    """Send a corrected copy of a message that did not arrive. Writes the copy's id.

    The options of `send` change the copy, and empty text takes away a key or an address.
    """
    from orchestrator.service.envelopes import ARGUMENTS

    changes = {name: None if value == "" else value for name in ARGUMENTS if (value := given.pop(name)) is not None}
    if given["id"] is None and "message_id" in changes:
        raise click.UsageError("One --message-id cannot serve many copies.")

    def find(
        sent_as: str | None = None, sent_with: str | None = None, state: str | None = None
    ) -> Iterator[records.Message]:
        # A message that was rejected needs a correction of its own, so it is taken only when asked for.
        states = [state] if state else [each for each in STRANDED if each != "rejected"]
        found = [client.messages(sent_as, each, key=sent_with) for each in states]
        return merge(*found, key=lambda message: message.accepted_at)

    Repair("Replayed", "message", MESSAGE_COLUMNS, find, partial(client.replay, **changes)).run(**given)


@click.command()
@click.argument("id", metavar="[WAITER_ID]", required=False)
@options.instance_filter
@options.process_filter
@options.name_filter
@options.key_filter
@options.element_filter
@options.age_filter
@bulk
@options.with_client
def rekey(client: "Client", **selection: Any) -> None:
    """Evaluate a subscription's key again, over today's variables."""
    find = partial(client.waiters, kind="message")
    Repair("Rekeyed", "subscription", WAITER_COLUMNS, find, client.rekey).run(**selection)


@click.command()
@click.argument("id", metavar="[INCIDENT_ID]", required=False)
@options.instance_filter
@options.code_filter
@bulk
@options.with_client
def retry(client: "Client", **selection: Any) -> None:
    """Resume the track that an incident has stopped."""
    Repair("Retried", "incident", INCIDENT_COLUMNS, client.incidents, client.retry).run(**selection)


@click.command("set")
@click.argument("id", metavar="[INSTANCE_ID]", required=False)
@click.argument("text", metavar="[VARIABLES]", required=False)
@click.option("--variables", metavar="JSON", help="A JSON object, @file, or - for standard input.")
@click.option("--track-id", help="Write them as this track would write a payload, so inside its iteration.")
@options.process_filter
@options.business_key_filter
@bulk
@options.with_client
def set_variables(
    client: "Client", text: str | None, variables: str | None, track_id: str | None, **selection: Any
) -> None:
    """Set variables of an active instance."""
    if track_id is not None and selection["id"] is None:
        raise click.UsageError("--track-id needs the id of its instance.")
    values = options.json_object(_once(text, variables, "--variables"), "--variables")
    find = partial(client.instances, state="active")
    apply = partial(client.set_variables, variables=values, track_id=track_id)
    Repair("Updated", "instance", INSTANCE_COLUMNS, find, apply).run(**selection)


@click.command()
@click.argument("id", metavar="[WAITER_ID]", required=False)
@click.argument("time", metavar="[DUE_AT]", required=False)
@click.option("--due-at", metavar="TIME", help="ISO 8601, such as 2030-03-04T12:00:00Z, or `now`.")
@options.instance_filter
@options.process_filter
@options.element_filter
@options.age_filter
@bulk
@options.with_client
def reschedule(client: "Client", time: str | None, due_at: str | None, **selection: Any) -> None:
    """Move a timer, or fire it with `now`."""
    from orchestrator.service.arguments import moment

    text = _once(time, due_at, "--due-at")
    # "now" is the database's, which is the clock that timers go by.
    due = (
        client._store.peek(lambda tx: tx.now)
        if text == "now"
        else moment(text, "--due-at", Settings.from_environment().zone)
    )
    find, apply = partial(client.waiters, kind="timer"), partial(client.reschedule, due_at=due)
    Repair("Moved", "timer", WAITER_COLUMNS, find, apply).run(**selection)


@click.command()
@click.argument("id", metavar="[INSTANCE_ID]", required=False)
@click.option("--track-id", help="Instead of an instance, the multi-instance iteration that this track is in.")
@options.process_filter
@options.business_key_filter
@bulk
@options.with_client
def cancel(client: "Client", track_id: str | None, **selection: Any) -> None:
    """Cancel an instance, or one iteration. An instance takes the processes that it has called with it."""
    if track_id is not None:
        if any(value not in (None, False) for name, value in selection.items() if name != "as_json"):
            raise click.UsageError("--track-id names the iteration by itself. Leave out the id, filters and flags.")
        client.cancel_iteration(track_id)
        acknowledge(track_id, selection["as_json"], f"Cancelled the iteration of track {track_id}.")
        return
    find = partial(client.instances, state="active")
    Repair("Cancelled", "instance", INSTANCE_COLUMNS, find, client.cancel).run(**selection)
