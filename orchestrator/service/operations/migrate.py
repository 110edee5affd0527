"""Moving an instance to another version of its process, in one transaction or not at all."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from orchestrator import records
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.migration.context import Note
from orchestrator.engine.migration.counterparts import Counterparts
from orchestrator.engine.migration.migration import Migration
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import InstanceState, frame_of
from orchestrator.errors import InvalidInput, NotFound, OrchestratorError
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.transaction import Transaction
from orchestrator.service.operations.repair import locate, no_instance
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document

_NAMED = 5  # Problems in the text of an error.


class _RolledBack(OrchestratorError):
    def __init__(self, outcome: records.Migration) -> None:
        self.outcome = outcome


def migrate(
    dispatcher: Dispatcher,
    instance_id: str,
    version: int | None,
    mapping: dict[str, str],
    variables: Document,
    dry_run: bool,
) -> records.Migration:
    tree_id, number = locate(dispatcher.store, instance_id)

    def apply(work: UnitOfWork, tree: StoredTree) -> records.Migration:
        old = tree.instance(number).deployed
        counterparts = counterparts_of(work.tx, old, target_of(work.tx, old.process.id, version), mapping)
        _require_known_ids(counterparts)
        outcome = migrate_locked(work, tree, number, counterparts, variables)
        if dry_run or not outcome.ok:
            raise _RolledBack(outcome)
        return outcome

    try:
        return dispatcher.on_tree(tree_id, apply, no_instance(instance_id))
    except _RolledBack as rolled_back:
        if dry_run:
            return rolled_back.outcome
        raise InvalidInput(refusal(rolled_back.outcome)) from None


def target_of(tx: Transaction, process_id: str, version: int | None) -> DeployedProcess:
    if (found := tx.catalog.find_process(process_id, version)) is None:
        latest = tx.catalog.find_process(process_id)
        if latest is None:
            raise NotFound(f'Process "{process_id}" is not deployed.')
        raise NotFound(f'Process "{process_id}" has no version {version}. Its latest is {latest.version}.')
    return found


def counterparts_of(
    tx: Transaction, old: DeployedProcess, new: DeployedProcess, mapping: Mapping[str, str]
) -> Counterparts:
    built = all(tx.catalog.is_built(each) for each in (old, new))
    return _counterparts(old, new, frozenset(mapping.items()), built)


@lru_cache(maxsize=32)
def _counterparts(
    old: DeployedProcess, new: DeployedProcess, mapping: frozenset[tuple[str, str]], built: bool
) -> Counterparts:
    return Counterparts(old, new, dict(mapping), built=built)


def _require_known_ids(counterparts: Counterparts) -> None:
    for unknown, deployed in zip(counterparts.unknown_ids(), (counterparts.old, counterparts.new), strict=True):
        if unknown:
            raise InvalidInput(
                f'mapping names "{unknown[0]}", which is no element or flow of version {deployed.version}. '
                "It goes from the ids of the instance's version to those of the new one."
            )


def migrate_locked(
    work: UnitOfWork, tree: StoredTree, number: int, counterparts: Counterparts, variables: Document
) -> records.Migration:
    """For a tree that has no step. If the outcome is not `ok`, the tree is half changed and must not be stored.

    A small tree has then written nothing yet, so it is enough to drop it from `work.trees`. One of more than a page of
    tracks has, and so needs a rollback.
    """
    instance, migration = tree.instance(number), Migration(number, counterparts, frame_of(variables))
    context, more = migration.context, True

    def proceed(run: Run) -> None:
        nonlocal more
        more = migration.proceed(run)
        if more or context.problems:  # What it has set going waits until all is in place.
            run.budget = 0

    if instance.state is not InstanceState.ACTIVE:
        context.problems[Note(context.old.id, f"The instance is {instance.state}.")] += 1
    while more and instance.state is InstanceState.ACTIVE:
        work.budget = work.tx.settings.chunk_size
        work.step(tree, proceed)
        tree = work.reload(tree) if more else tree
    return records.Migration(
        instance_id=instance.id,
        from_version=counterparts.old.version,
        version=counterparts.new.version,
        ok=not context.problems,
        changes=_findings(context.changes),
        problems=_findings(context.problems),
    )


def _findings(notes: Counter[Note]) -> tuple[records.Finding, ...]:
    return tuple(
        records.Finding(element_id=each.element_id, message=each.message, count=n) for each, n in notes.items()
    )


def refusal(outcome: records.Migration) -> str:
    named = [each.message[0].upper() + each.message[1:] for each in outcome.problems[:_NAMED]]
    more = [f"A dry run lists {len(outcome.problems) - _NAMED} more."] if outcome.problems[_NAMED:] else []
    return " ".join([f'Instance "{outcome.instance_id}" stays at version {outcome.from_version}.', *named, *more])
