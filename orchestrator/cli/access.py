"""The subcommands for tokens and the audit trail."""

from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.output import write_csv, write_error, write_json, write_line, write_records
from orchestrator.identity import Role

if TYPE_CHECKING:
    from orchestrator.client import Client

TOKEN_COLUMNS = ("name", "role", "groups", "created_at")
AUDIT_COLUMNS = ("at", "actor", "action", "instance_id", "target", "element_id", "batch_id", "reason")


@click.group()
def tokens() -> None:
    """Create, list and revoke the named tokens of the API and the console."""


@tokens.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([each.value for each in Role]), help="What it may do.")
@click.option("--group", "groups", multiple=True, help="A group whose user tasks are its own. May be repeated.")
@options.as_json
@options.with_acting_client
def create(client: "Client", name: str, role: str, groups: tuple[str, ...], as_json: bool) -> None:
    """Create a token, and write its secret this once. From then on, the server lets nobody in without one."""
    made = client.create_token(name, role, groups)
    if as_json:
        write_json(made)
    else:
        write_error("Keep this secret now. Only its hash is stored.")
        write_line(made.token)


@tokens.command("list")
@options.as_json
@options.with_client
def list_tokens(client: "Client", as_json: bool) -> None:
    """List the tokens that are not revoked."""
    write_records(client.tokens(), TOKEN_COLUMNS, "No tokens.", as_json)


@tokens.command()
@click.argument("name")
@options.as_json
@options.with_acting_client
def revoke(client: "Client", name: str, as_json: bool) -> None:
    """Stop a token, and its console sessions, at once."""
    client.revoke_token(name)
    if as_json:
        write_json({"name": name})
    else:
        write_line(f"Revoked token {name}.")


@click.command()
@options.filters("instance_id")
@click.option("--actor", help="Only by this user, token or program.")
@click.option("--action", help="Only this operation, such as cancel or set_variables.")
@click.option("--target", help="Only to this waiter, incident, message, batch, process or token.")
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV that is safe to open in a spreadsheet.")
@options.as_json
@options.with_client
def audit(client: "Client", as_csv: bool, as_json: bool, **filters: Any) -> None:
    """List who has changed what, oldest first."""
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    if as_csv:
        write_csv(client.audit(**filters), AUDIT_COLUMNS)
    else:
        write_records(client.audit(**filters), AUDIT_COLUMNS, "No entries.", as_json)
