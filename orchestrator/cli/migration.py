"""The subcommand that moves an instance to another version."""

from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.operations import plain_parameters, read_arguments
from orchestrator.cli.output import write_heading, write_json, write_line
from orchestrator.commands.declaration import operation_of
from orchestrator.commands.operations import Operations

if TYPE_CHECKING:
    from orchestrator.client import Client


@click.command()
@plain_parameters(operation_of(Operations.migrate))
@options.with_client
def migrate(client: "Client", as_json: bool, **given: Any) -> None:
    """Move an active instance to another version of its process. A dry run that finds a problem exits with 1."""
    arguments = read_arguments(operation_of(Operations.migrate), client, given)
    outcome = client.migrate(**arguments)
    if as_json:
        write_json(outcome)
    else:
        verb = "Cannot migrate" if not outcome.ok else "Would migrate" if arguments["dry_run"] else "Migrated"
        write_line(f"{verb} {outcome.instance_id} from version {outcome.from_version} to {outcome.version}.")
        for heading, findings in (("Problems", outcome.problems), ("Changes", outcome.changes)):
            if findings:
                write_line()
                write_heading(heading)
            for each in findings:
                write_line(f"  {each.message}{f' ({each.count:,} times)' if each.count > 1 else ''}")
    if not outcome.ok:
        raise SystemExit(EXIT_REFUSED)
