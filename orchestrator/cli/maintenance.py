"""The subcommands that maintain the store."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from orchestrator import projects
from orchestrator.cli import options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.operations import plain_parameters, read_arguments
from orchestrator.cli.output import write_json, write_line
from orchestrator.commands.declaration import operation_of
from orchestrator.commands.operations import Operations
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.client import Client


@click.group()
def db() -> None:
    """Create or migrate the tables, with `db upgrade`."""


@db.command()
@options.as_json
@options.database_url
def upgrade(database_url: str | None, as_json: bool) -> None:
    """Create the tables, or bring them up to date."""
    from orchestrator.apps import settings_for_client
    from orchestrator.models.schema import HEAD, is_behind
    from orchestrator.models.store import Store

    settings, _ = settings_for_client(None, database_url, None)
    with closing(projects.store_in_use(Store(settings))) as store:
        previous = store.upgrade()
    now = HEAD if is_behind(previous) else previous
    if as_json:
        write_json({"schema": now, "previous": previous})
    else:
        write_line(f"The database at {store.place} {'already has' if previous == now else 'now has'} schema {now}.")


@click.command()
@plain_parameters(operation_of(Operations.prune))
@options.with_acting_client
def prune(client: "Client", as_json: bool, **given: Any) -> None:
    """Delete old instances, messages, signals and batches that are done with.

    An instance goes with its whole tree. The id of a deleted message counts as new if it is sent again.
    """
    arguments = read_arguments(operation_of(Operations.prune), client, given)
    pruned = client.prune(**arguments)
    if as_json:
        write_json(pruned)
    else:
        counts = [counted(pruned.trees, "tree"), counted(pruned.messages, "message"), counted(pruned.signals, "signal")]
        counts += [counted(pruned.batches, "batch")] if pruned.batches else []
        write_line(
            f"{'Would delete' if arguments['dry_run'] else 'Deleted'} {', '.join(counts[:-1])} and {counts[-1]}."
        )


@click.command()
@click.option("-A", "--app", "app_name", metavar="APP", help="Your Celery app, for its broker and its tasks' queues.")
@options.as_json
@options.database_url
@options.broker_url
def doctor(app_name: str | None, database_url: str | None, broker_url: str | None, as_json: bool) -> None:
    """Check the database, broker, workers, beat and backlog. Exits with 1 if any check fails."""
    from orchestrator.client import Client
    from orchestrator.tasks.doctor import examine
    from orchestrator.tasks.embedded import load_app
    from orchestrator.tasks.runtime import runtime_of

    app = load_app(app_name, (), database_url) if app_name or (projects.current and not database_url) else None
    with Client(runtime_of(app).database_url if app else database_url, broker_url) as client:
        findings = tuple(examine(client, app))
    healthy = all(finding.ok for finding in findings)
    if as_json:
        write_json({"ok": healthy, "findings": findings})
    else:
        for finding in findings:
            write_line(f"{'ok' if finding.ok else 'FAILED':6}  {finding.check:8}  {finding.detail}")
    if not healthy:
        raise SystemExit(EXIT_REFUSED)
