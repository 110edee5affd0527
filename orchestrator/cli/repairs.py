"""The commands that change a running instance from outside. Each takes one id, or the filters of its list."""

from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.queries import INCIDENT_COLUMNS, INSTANCE_COLUMNS, WAITER_COLUMNS
from orchestrator.cli.selection import Repair, bulk
from orchestrator.settings import Settings

if TYPE_CHECKING:
    from orchestrator.client import Client


def _once(argument: str | None, option: str | None, name: str) -> str:
    """A value that follows the id, or is given as an option where filters stand for the id."""
    if argument is not None and option is None:
        return argument
    if option is not None and argument is None:
        return option
    raise click.UsageError(f"Give the value once: after the id, or as {name}.")


@click.command()
@click.argument("id", metavar="[INCIDENT_ID]", required=False)
@options.instance_filter
@bulk
@options.with_client
def retry(client: "Client", **selection: Any) -> None:
    """Resume the track that an incident has stopped."""
    Repair("Retried", "incident", INCIDENT_COLUMNS, client.incidents, client.retry).run(**selection)


@click.command("set")
@click.argument("id", metavar="[INSTANCE_ID]", required=False)
@click.argument("text", metavar="[VARIABLES]", required=False)
@click.option("--variables", metavar="JSON", help="A JSON object, @file, or - for standard input.")
@options.process_filter
@options.business_key_filter
@bulk
@options.with_client
def set_variables(client: "Client", text: str | None, variables: str | None, **selection: Any) -> None:
    """Set variables of an active instance."""
    values = options.json_object(_once(text, variables, "--variables"), "--variables")
    find, apply = partial(client.instances, state="active"), partial(client.set_variables, variables=values)
    Repair("Updated", "instance", INSTANCE_COLUMNS, find, apply).run(**selection)


@click.command()
@click.argument("id", metavar="[WAITER_ID]", required=False)
@click.argument("time", metavar="[DUE_AT]", required=False)
@click.option("--due-at", metavar="TIME", help="ISO 8601, such as 2030-03-04T12:00:00Z, or `now`.")
@options.instance_filter
@options.process_filter
@options.age_filter
@bulk
@options.with_client
def reschedule(client: "Client", time: str | None, due_at: str | None, **selection: Any) -> None:
    """Move a timer, or fire it with `now`."""
    from orchestrator.service.arguments import moment

    text = _once(time, due_at, "--due-at")
    due = datetime.now(UTC) if text == "now" else moment(text, "--due-at", Settings.from_environment().zone)
    find, apply = partial(client.waiters, kind="timer"), partial(client.reschedule, due_at=due)
    Repair("Moved", "timer", WAITER_COLUMNS, find, apply).run(**selection)


@click.command()
@click.argument("id", metavar="[INSTANCE_ID]", required=False)
@options.process_filter
@options.business_key_filter
@bulk
@options.with_client
def cancel(client: "Client", **selection: Any) -> None:
    """Cancel an instance, with every process that it has called."""
    find = partial(client.instances, state="active")
    Repair("Cancelled", "instance", INSTANCE_COLUMNS, find, client.cancel).run(**selection)
