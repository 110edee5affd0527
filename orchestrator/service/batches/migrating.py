"""What a batch of migrations adds to the single one: it has instances of several versions, and one target for all."""

from collections.abc import Iterable, Mapping

from orchestrator import records
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.migration.counterparts import Counterparts
from orchestrator.errors import InvalidInput
from orchestrator.models.batches import selections
from orchestrator.models.batches.batches import Item, Result, StoredBatch
from orchestrator.models.batches.findings import Note
from orchestrator.models.batches.selections import Selection
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.transaction import Transaction
from orchestrator.service.operations.migrate import counterparts_of, migrate_locked, refusal, target_of
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document


def settle_target(tx: Transaction, filters: Document, arguments: Document) -> DeployedProcess:
    """The version to go to, which a later deployment must not change. Raises if the mapping does not fit."""
    process_id, mapping = filters["process_id"], arguments["mapping"]
    new = target_of(tx, process_id, arguments.get("version"))
    others = (each for each in range(1, target_of(tx, process_id, None).version + 1) if each != new.version)
    versions = [filters["from_version"]] if "from_version" in filters else others if mapping else []
    unknown = set(mapping)
    for old in (target_of(tx, process_id, each) for each in versions):
        unknown_old, unknown_new = counterparts_of(tx, old, new, mapping).unknown_ids()
        if unknown_new:
            raise InvalidInput(
                f'mapping names "{unknown_new[0]}", which is no element or flow of version {new.version}.'
            )
        unknown &= set(unknown_old)
    if unknown:
        source = f"version {filters['from_version']}" if "from_version" in filters else "another version"
        raise InvalidInput(
            f'mapping names "{min(unknown)}", which is no element or flow of {source}. '
            f"It goes from the ids of the instances' versions to those of version {new.version}."
        )
    return new


def select(
    tx: Transaction, *, target: int, process_id: str, from_version: int | None = None, business_key: str | None = None
) -> Selection:
    return selections.active_instances(
        tx, but_definition=target, process_id=process_id, version=from_version, business_key=business_key
    )


def migrate(work: UnitOfWork, batch: StoredBatch, tree: StoredTree, item: Item) -> Result:
    old, arguments = tree.instance(item.number).deployed, batch.arguments
    new = target_of(work.tx, old.process.id, arguments["version"])
    if old.key == new.key:
        return Result(item)
    if old.version != batch.filters.get("from_version", old.version):
        reason = f"It has been migrated to version {old.version} since the batch began."
        return Result(item, reason, [(None, reason)])
    counterparts = _counterparts(work.tx, old, new, arguments["mapping"])
    outcome = migrate_locked(work, tree, item.number, counterparts, arguments["variables"])
    if outcome.ok:
        return Result(item, changes=_notes(outcome.changes))
    return Result(item, refusal(outcome), _notes(outcome.problems))


def _counterparts(
    tx: Transaction, old: DeployedProcess, new: DeployedProcess, mapping: Mapping[str, str]
) -> Counterparts:
    """An entry for another version must not take its new id from an element that has it already in this one."""
    counterparts = counterparts_of(tx, old, new, mapping)
    if mapping and (unknown := counterparts.unknown_ids()[0]):
        return counterparts_of(tx, old, new, {one: other for one, other in mapping.items() if one not in unknown})
    return counterparts


def _notes(findings: Iterable[records.Finding]) -> list[Note]:
    return [(each.element_id, each.message[0].upper() + each.message[1:]) for each in findings]
