"""Applying a repair to one id, or to all that match a list's filters."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.output import write_error, write_id, write_json, write_line, write_records
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.wording import counted

bulk_options = options.combine(
    click.option("--all", "everything", is_flag=True, help="Every one, without a filter."),
    click.option("--dry-run", is_flag=True, help="List those that match, and change nothing."),
    options.as_json,
)


@dataclass(frozen=True, slots=True)
class BulkRepair:
    """`apply` takes an id, and returns the id of what it has made, if anything."""

    done: str  # As in "Cancelled".
    noun: str
    columns: Sequence[str]
    find: Callable[..., Iterable[Any]]
    apply: Callable[[str], str | None]

    def run(self, id: str | None, everything: bool, dry_run: bool, as_json: bool, **filters: object) -> None:
        given = {name: value for name, value in filters.items() if value is not None}
        if id is not None:
            if given or everything or dry_run:
                raise click.UsageError("Filters, --all and --dry-run are for many at once. Leave out them or the id.")
            made = self.apply(id)
            write_id(made or id, as_json, None if made else f"{self.done} {self.noun} {id}.")
        elif not (given or everything):
            raise click.UsageError(f"Give the id of one {self.noun}, a filter, or --all.")
        elif dry_run:
            write_records(self.find(**given), self.columns, f"No {self.noun} matches.", as_json)
        else:
            self._run_many(given, as_json)

    def _run_many(self, filters: Mapping[str, object], as_json: bool) -> None:
        # The ids are listed first, because a repair can create new matches: a retry may fail again, for example.
        ids = [record.id for record in self.find(**filters)]
        refused: list[str] = []
        results = self._apply_each(ids, refused)
        if as_json:
            write_json({"id": each} for each in results)
        else:
            write_line(f"{self.done} {counted(sum(1 for _ in results), self.noun)}.")
        if refused:
            raise SystemExit(EXIT_REFUSED)

    def _apply_each(self, ids: list[str], refused: list[str]) -> Iterator[str]:
        for id in ids:
            try:
                yield self.apply(id) or id
            except NotFound:
                write_error(f"{id} has gone since it was listed.")
            except InvalidInput as error:
                refused.append(id)
                write_error(f"{id}: {error}")
