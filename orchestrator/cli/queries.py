"""The subcommands that only read."""

from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.output import (
    cell,
    fields_of,
    json_text,
    write_csv,
    write_heading,
    write_json,
    write_line,
    write_pairs,
    write_records,
)
from orchestrator.wording import typed_duration

if TYPE_CHECKING:
    from orchestrator.client import Client

INSTANCE_COLUMNS = (
    "id",
    "process_id",
    "version",
    "business_key",
    "state",
    "outcome",
    "suspended",
    "started_at",
    "ended_at",
)
DURATION_COLUMNS = ("element_id", "count", "median", "p95")
WAITER_COLUMNS = ("id", "instance_id", "element_id", "kind", "name", "key", "since", "due_at")
WAITER_CSV_COLUMNS = (
    *WAITER_COLUMNS,
    "process_id",
    "track_id",
    "timer_definition_id",
    "attempt",
    "assignee",
    "version",
)
TASK_COLUMNS = ("id", "name", "process_id", "instance_id", "assignee", "candidate_groups", "priority", "due_at")
COUNT_COLUMNS = ("process_id", "element_id", "kind", "count", "oldest")
MESSAGE_COLUMNS = ("id", "name", "key", "business_key", "state", "accepted_at", "receivers")
INCIDENT_COLUMNS = ("id", "instance_id", "business_key", "element_id", "code", "since", "message")
HISTORY_COLUMNS = ("at", "track_id", "element_id", "event", "detail", "batch_id")
COLUMNS = {  # By the name of the client's query.
    "instances": INSTANCE_COLUMNS,
    "waiters": WAITER_COLUMNS,
    "messages": MESSAGE_COLUMNS,
    "incidents": INCIDENT_COLUMNS,
}


@click.command()
@options.filters("process_id", "version")
@options.filters("state", "outcome", "business_key", "key", "where")
@click.option("--suspended/--not-suspended", default=None, help="Only those that are suspended, or are not.")
@click.option("--count", is_flag=True, help="Count them by process, state and outcome.")
@click.option("--by", metavar="NAME", help="Count them by this conversation key or searchable variable too.")
@options.as_json
@options.with_client
def instances(client: "Client", count: bool, by: str | None, as_json: bool, **filters: Any) -> None:
    """List instances, oldest first."""
    if count or by:
        columns = ["process_id", *(["value"] if by else []), "state", "outcome", "count", "oldest"]
        write_records(client.count_instances(**filters, by=by), columns, "No instances.", as_json)
    else:
        write_records(client.instances(**filters), INSTANCE_COLUMNS, "No instances.", as_json)


@click.command()
@click.argument("process_id")
@options.filters("version")
@click.option("--newest", metavar="NUMBER", help="Only that many of its instances.")
@options.as_json
@options.with_client
def durations(client: "Client", process_id: str, as_json: bool, **filters: Any) -> None:
    """List how many seconds each element of a process takes."""
    write_records(client.durations(process_id, **filters), DURATION_COLUMNS, "Nothing has completed yet.", as_json)


@click.command()
@click.argument("instance_id")
@options.as_json
@options.with_client
def show(client: "Client", instance_id: str, as_json: bool) -> None:
    """Show one instance, with its variables, waiters and incidents."""
    instance = client.instance(instance_id)
    open_waiters, open_incidents = client.waiters(instance_id), client.incidents(instance_id)
    if as_json:
        write_json(fields_of(instance) | {"waiters": open_waiters, "incidents": open_incidents})
        return
    facts = {name: getattr(instance, name) for name in (*INSTANCE_COLUMNS, "caller_id", "conversation")}
    write_pairs({name: cell(value) for name, value in facts.items() if value})
    write_line()
    write_heading("Variables")
    write_pairs({name: json_text(value) for name, value in instance.variables.items()})
    if not instance.variables:
        write_line("None.")
    for title, records, columns in (
        ("Waiters", open_waiters, WAITER_COLUMNS),
        ("Incidents", open_incidents, INCIDENT_COLUMNS),
    ):
        write_line()
        write_heading(title)
        write_records(records, [name for name in columns if name != "instance_id"], "None.")


@click.command()
@click.argument("instance_id")
@click.option("--timeout", type=typed_duration, metavar="DURATION", help=f"Give up after: {options.DURATION_FORMAT}.")
@options.with_client
def result(client: "Client", instance_id: str, timeout: Any) -> None:
    """Wait for the result of a canvas, and write it as JSON."""
    from orchestrator.queries import result_as_json

    write_json(result_as_json(client, instance_id, timeout))


@click.command()
@options.filters("instance_id", "process_id")
@click.option("--kind", help="Only of this kind: message, signal, timer, condition, job, user_task or join.")
@options.filters("name", "key", "element_id", "older_than", "business_key")
@click.option("--count", is_flag=True, help="Count them by process, element and kind.")
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV that is safe to open in a spreadsheet.")
@options.as_json
@options.with_client
def waiters(client: "Client", count: bool, as_csv: bool, as_json: bool, **filters: Any) -> None:
    """List what tracks are waiting for, oldest first."""
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    found = client.count_waiters(**filters) if count else client.waiters(**filters)
    if as_csv:
        write_csv(found, COUNT_COLUMNS if count else WAITER_CSV_COLUMNS)
    else:
        write_records(found, COUNT_COLUMNS if count else WAITER_COLUMNS, "No waiters.", as_json)


@click.command()
@click.option("--assignee", help="Only those that this user has.")
@click.option("--candidate-user", help="Only those that name this user as a candidate.")
@click.option("--candidate-group", help="Only those that name this group as a candidate.")
@options.filters("process_id", "business_key")
@click.option("--overdue/--not-overdue", default=None, help="Only those that are past their due date, or are not.")
@options.as_json
@options.with_client
def tasks(client: "Client", as_json: bool, **filters: Any) -> None:
    """List open user tasks, by due date and then by priority."""
    write_records(client.tasks(**filters), TASK_COLUMNS, "No tasks.", as_json)


@click.command()
@options.filters("name")
@click.option(
    "--state", help="Only pending, held, delivered, ambiguous, expired, rejected, failed, replayed or erased."
)
@options.filters("key", "business_key", "instance_id")
@options.as_json
@options.with_client
def messages(client: "Client", as_json: bool, **filters: Any) -> None:
    """List messages and their fates, oldest first."""
    write_records(client.messages(**filters), MESSAGE_COLUMNS, "No messages.", as_json)


@click.command()
@options.filters("instance_id", "process_id", "element_id", "code", "business_key")
@options.as_json
@options.with_client
def incidents(client: "Client", as_json: bool, **filters: Any) -> None:
    """List open incidents, oldest first."""
    write_records(client.incidents(**filters), INCIDENT_COLUMNS, "No incidents.", as_json)


@click.command()
@click.argument("instance_id")
@options.as_json
@options.with_client
def history(client: "Client", instance_id: str, as_json: bool) -> None:
    """List what has happened in an instance."""
    write_records(client.history(instance_id), HISTORY_COLUMNS, "Nothing yet. Is a worker running?", as_json)


@click.command()
@options.as_json
@options.with_client
def hooks(client: "Client", as_json: bool) -> None:
    """List the hooks, with the calls that are still owed to each."""
    columns = ("event", "task", "process_id", "pending", "failing", "oldest", "error")
    write_records(client.hooks(), columns, "No hooks.", as_json)
