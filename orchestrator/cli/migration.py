"""The subcommand that moves one instance, or a batch of them, to another version."""

from typing import TYPE_CHECKING, Any

import click

from orchestrator import records
from orchestrator.cli import batches, options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.operations import options_of, read_arguments
from orchestrator.cli.output import write_heading, write_id, write_json, write_line
from orchestrator.commands.declaration import operation_of
from orchestrator.commands.operations import Operations
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.client import Client


@click.command()
@click.argument("instance_id", required=False)
@options_of(Operations.migrate)
@click.option("--process-id", help="Instead of one instance, all active ones of this process, as a batch.")
@click.option("--from-version", metavar="NUMBER", help="Only of this version.")
@options.filters("business_key")
@batches.detach
@options.as_json
@options.with_acting_client
def migrate(client: "Client", detach: bool, as_json: bool, **given: Any) -> None:
    """Move active instances to another version of their process. A dry run that finds a problem exits with 1."""
    arguments = read_arguments(operation_of(Operations.migrate), client, given)
    filters = {name: value for name, value in given.items() if value is not None}
    if "instance_id" in arguments:
        if filters or detach:
            raise click.UsageError("Filters and --detach are for many at once. Leave out them or the id.")
        _migrate_one(client, arguments, as_json)
    elif "process_id" not in filters:
        raise click.UsageError("Give the id of one instance, or --process-id.")
    elif detach:
        write_id(client.migrate_all(**filters, **arguments), as_json)
    else:
        _report(batches.run_to_end(client, client.migrate_all(**filters, **arguments)), as_json)


def _report(batch: records.Batch, as_json: bool) -> None:
    if as_json:
        write_json(batch)
    else:
        verb, instances = "Would migrate" if batch.dry_run else "Migrated", counted(batch.total, "instance")
        write_line(f"{verb} {batch.succeeded:,} of {instances} to version {batch.arguments['version']}.")
        batches.write_findings(batch)
    if batch.succeeded < batch.total:
        raise SystemExit(EXIT_REFUSED)


def _migrate_one(client: "Client", arguments: dict[str, Any], as_json: bool) -> None:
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
