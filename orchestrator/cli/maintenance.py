"""The commands that look after the store."""

from contextlib import closing

import click

from orchestrator.cli import options
from orchestrator.cli.output import say, write_json
from orchestrator.settings import Settings


@click.group()
def db() -> None:
    """Create or migrate the tables, with `db upgrade`."""


@db.command()
@options.as_json
@options.database_url
def upgrade(database_url: str | None, as_json: bool) -> None:
    """Create the tables, or bring them up to date. SQLite does this by itself."""
    from orchestrator.models.schema import HEAD
    from orchestrator.models.store import Store

    with closing(Store(Settings.from_environment(database_url=database_url))) as store:
        previous = store.upgrade()
    if as_json:
        write_json({"schema": HEAD, "previous": previous})
    else:
        say(f"The database at {store.place} {'already has' if previous == HEAD else 'now has'} schema {HEAD}.")
