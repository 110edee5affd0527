"""Applying a repair to one id, or to all that match a list's filters."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.group import REFUSED
from orchestrator.cli.output import acknowledge, complain, say, write_json, write_records
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.wording import counted

bulk = options.together(
    click.option("--all", "everything", is_flag=True, help="Every one, without a filter."),
    click.option("--dry-run", is_flag=True, help="List those that match, and change nothing."),
    options.as_json,
)


@dataclass(frozen=True, slots=True)
class Repair:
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
            acknowledge(made or id, as_json, None if made else f"{self.done} {self.noun} {id}.")
        elif not (given or everything):
            raise click.UsageError(f"Give the id of one {self.noun}, a filter, or --all.")
        elif dry_run:
            write_records(self.find(**given), self.columns, f"No {self.noun} matches.", as_json)
        else:
            self._run_many(given, as_json)

    def _run_many(self, filters: Mapping[str, object], as_json: bool) -> None:
        # Chosen beforehand, since a repair can make another match: a retry may fail again, and a copy may be held.
        ids = [record.id for record in self.find(**filters)]
        refused: list[str] = []
        results = self._apply_each(ids, refused)
        if as_json:
            write_json({"id": each} for each in results)
        else:
            say(f"{self.done} {counted(sum(1 for _ in results), self.noun)}.")
        if refused:
            raise SystemExit(REFUSED)

    def _apply_each(self, ids: list[str], refused: list[str]) -> Iterator[str]:
        for id in ids:
            try:
                yield self.apply(id) or id
            except NotFound:
                complain(f"{id} has gone since it was listed.")
            except InvalidInput as error:
                refused.append(id)
                complain(f"{id}: {error}")
