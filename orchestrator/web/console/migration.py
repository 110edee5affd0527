"""The preview of a migration: both diagrams, the mapping, a dry run, and then the real one."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from orchestrator import records
from orchestrator.engine.migration.counterparts import Counterparts, kind_of
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.models.queries import versions
from orchestrator.service.batches import starting
from orchestrator.service.operations.migrate import counterparts_of
from orchestrator.web.access.roles import needs
from orchestrator.web.console.formatting import link
from orchestrator.web.console.pages import View, ViewDep
from orchestrator.web.console.processes import diagram_of, version_named
from orchestrator.web.serialization import as_json

router = APIRouter()

MOST_CHOICES = 40  # A form has at most 50 fields. Other elements are mapped as JSON.


@dataclass(frozen=True, slots=True)
class Choice:
    """An element that has no counterpart by itself, and the new ones that it could be mapped to."""

    element_id: str
    kind: str
    candidates: list[str]
    likely: str | None


@router.get("/migration")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    backend, key = view.backend, view.query.get("business_key")
    old, new = version_named(view, "from"), version_named(view, "to")
    filters = {"process_id": view.id, "from_version": old.version} | ({"business_key": key} if key else {})
    dry_run = _dry_run(view, filters, new.version)
    mapping: dict[str, str] = dry_run.arguments["mapping"] if dry_run else {}
    unmapped, mapped = (backend.read(partial(counterparts_of, old=old, new=new, mapping=m)) for m in ({}, mapping))
    positions = backend.read(lambda tx: versions.positions(tx, view.id, old.version, key))
    standing = Counter(positions.waiting) + Counter(positions.incidents)
    choices = _choices(unmapped, standing)
    problems: Counter[str] = Counter()
    for cause in dry_run.causes if dry_run else ():
        problems[cause.element_id or ""] = max(problems[cause.element_id or ""], cause.count)
    arriving: Counter[str] = Counter()
    for element_id, count in standing.items():
        if node := mapped.node(element_id):
            arriving[node.id] += count
    total = backend.read(lambda tx: starting.count(tx, "migrate", filters, {"version": new.version, "mapping": {}}))
    return view.show(
        "migration.html",
        old=old,
        new=new,
        total=total,
        versions=backend.read(lambda tx: versions.of_processes(tx, [view.id])),
        old_diagram=diagram_of(view, old, standing, problems),
        new_diagram=diagram_of(view, new, arriving, {}),
        old_names=backend.element_names(view.id, old.version),
        new_names=backend.element_names(view.id, new.version),
        standing=standing,
        choices=choices,
        dry_run=dry_run,
        typed=view.form or _as_typed(dry_run, choices),
    )


@router.post("/migration")
@needs(Role.ADMIN)
def start(view: ViewDep) -> Response:
    return view.run_action(
        {
            "dry_run": lambda _: view.url(dry_run=_start(view, dry_run=True)) + "#dry-run",
            "migrate": lambda _: link("/batch", id=_start(view, dry_run=False)),
        },
        page,
    )


def _start(view: View, *, dry_run: bool) -> str:
    further = view.json_field("mapping") or {}
    if not isinstance(further, dict):
        raise InvalidInput('The mapping field must be an object, as in {"old_id": "new_id"}.')
    chosen = {name.removeprefix("map:"): value for name, value in view.form.items() if name.startswith("map:")}
    # The form names the versions that it has shown, because the latest may be another by now.
    return view.backend.client.migrate_all(
        view.id,
        **view.fields("from_version", "version"),
        business_key=view.query.get("business_key"),
        mapping=chosen | further,
        variables=view.json_field("variables"),
        dry_run=dry_run,
        batch_id=view.form_id(),
    )


def _dry_run(view: View, filters: dict[str, Any], version: int) -> records.Batch | None:
    if "dry_run" not in view.query:
        return None
    batch = view.backend.client.batch(view.query["dry_run"])
    return batch if batch.dry_run and (batch.filters, batch.arguments["version"]) == (filters, version) else None


def _choices(counterparts: Counterparts, standing: Counter[str]) -> list[Choice]:
    """Those at which instances stand come first."""
    before, after = counterparts.old.process.nodes, counterparts.new.process.nodes
    taken = {node.id for each in before if (node := counterparts.node(each))}
    free = [(each.id, kind_of(each)) for each in after.values() if each.id not in taken]
    lacking = [each for each in before.values() if counterparts.node(each.id) is None]
    choices = [
        Choice(old.id, kind_of(old), [id for id, kind in free if kind == kind_of(old)], counterparts.likely(old))
        for old in sorted(lacking, key=lambda each: -standing[each.id])[:MOST_CHOICES]
    ]
    return [each for each in choices if each.candidates or standing[each.element_id]]


def _as_typed(dry_run: records.Batch | None, choices: list[Choice]) -> dict[str, str]:
    """The form's fields for what the dry run was given."""
    if dry_run is None:
        return {}
    further, variables = dict(dry_run.arguments["mapping"]), dry_run.arguments["variables"]
    listed = (each.element_id for each in choices if further.get(each.element_id) in each.candidates)
    typed = {f"map:{element_id}": further.pop(element_id) for element_id in listed}
    return typed | {name: as_json(value) for name, value in (("mapping", further), ("variables", variables)) if value}
