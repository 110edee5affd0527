"""Applying a repair to one id, or as a batch to all that match a list's filters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import batches, options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.output import write_error, write_id, write_json, write_line, write_records
from orchestrator.wording import GONE, counted

if TYPE_CHECKING:
    from orchestrator.client import Client

bulk_options = options.combine(
    click.option("--all", "everything", is_flag=True, help="Every one, without a filter."),
    click.option("--dry-run", is_flag=True, help="List those that match, and change nothing."),
    batches.detach,
    options.as_json,
)


@dataclass(frozen=True, slots=True)
class BulkRepair:
    """`apply` takes an id, and returns the id of what it has made, if anything. `find` and `start` take the filters."""

    client: "Client"
    done: str  # As in "Cancelled".
    noun: str
    columns: Sequence[str]
    find: Callable[..., Iterable[Any]]
    apply: Callable[[str], str | None]
    start: Callable[..., str]
    no_effect: Callable[[], str | None] = lambda: None  # Why `apply` has changed nothing.

    def run(self, id: str | None, everything: bool, dry_run: bool, detach: bool, as_json: bool, **filters: Any) -> None:
        given = {name: value for name, value in filters.items() if value is not None}
        if id is not None:
            if given or everything or dry_run or detach:
                raise click.UsageError(
                    "Filters, --all, --dry-run and --detach are for many at once. Leave out them or the id."
                )
            made = self.apply(id)
            write_id(made or id, as_json, None if made else self.no_effect() or f"{self.done} {self.noun} {id}.")
        elif not (given or everything):
            raise click.UsageError(f"Give the id of one {self.noun}, a filter, or --all.")
        elif dry_run:
            write_records(self.find(**given), self.columns, f"No {self.noun} matches.", as_json)
        elif detach:
            write_id(self.start(everything=everything, **given), as_json)
        else:
            self._run_batch(self.start(everything=everything, **given), as_json)

    def _run_batch(self, batch_id: str, as_json: bool) -> None:
        batch, refused = batches.run_to_end(self.client, batch_id), False
        for each in self.client.batch_items(batch_id, "failed") if batch.failed else ():
            write_error(f"{each.id}: {each.reason}")
            refused = refused or each.reason != GONE
        if as_json:
            write_json({"id": each.result_id or each.id} for each in self.client.batch_items(batch_id, "succeeded"))
        else:
            write_line(f"{self.done} {counted(batch.succeeded, self.noun)}.")
        if refused or batch.state != "done":
            raise SystemExit(EXIT_REFUSED)
