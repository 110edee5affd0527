"""Many items of a batch in one transaction, at a few statements for all of them.

Only plain cases are served here: one item for each small tree that nobody holds, and that has no step and no earlier
trigger. Every other item is left as it was, for `alone`.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from time import monotonic

from orchestrator.engine.state.entities import ROOT
from orchestrator.errors import OrchestratorError, Unavailable
from orchestrator.logs import described
from orchestrator.models.batches import batches
from orchestrator.models.batches.batches import Item, Result, StoredBatch
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import messages
from orchestrator.models.scheduling.earlier import NARROW_TREE
from orchestrator.service.batches.kinds import OnFreeTree
from orchestrator.service.batches.turns import RolledBack, Turn, TurnIsOver
from orchestrator.service.runtime.ordering import Earlier, caused_by
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork

log = logging.getLogger("orchestrator")


class _HalfWritten(OrchestratorError):
    """An item has failed after part of its tree was written, which only a rollback undoes."""


def serve(turn: Turn, items: Sequence[Item], action: OnFreeTree) -> set[int] | None:
    """The positions of the items that are counted now. None if earlier work cannot be done soon."""
    results: list[Result] = []

    def run(work: UnitOfWork) -> Outcome:
        results.clear()
        if work.cautious:  # A step has crashed, so each item goes alone.
            return None
        batch, pending = turn.lock(work.tx, items)
        locked = trees.lock_free(work.tx, {each.tree for each in pending})
        by_group: dict[Group, list[StoredTree]] = defaultdict(list)
        for tree in locked:
            if tree.step is None and not tree.attempts and tree.last_id <= NARROW_TREE:
                by_group[tree.group].append(tree)
        orders = {group: Earlier(work, group, work.tx.moment) for group in by_group}
        if waiting := next(filter(None, (each.in_group() for each in orders.values())), None):
            return waiting
        small = [tree for each in by_group.values() for tree in each]
        trees.load_waiting(work.tx, [(tree, ROOT) for tree in small], whole=small)
        free = {tree.id: tree for group, order in orders.items() for tree in order.without_any(by_group[group])}
        results.extend(_act(work, batch, pending, free, action, monotonic() + turn.longest))
        if batch.arguments.get("dry_run"):
            raise RolledBack(results)
        batches.count(work.tx, batch, results)
        batches.record(work.tx, batch, [each for each in results if _has_changed(work, each.item)])
        return None

    try:
        if not turn.dispatcher.soon(run, turn.longest_wait):
            return None
    except RolledBack:
        turn.count(results)
    except _HalfWritten:
        return set()
    except (Unavailable, TurnIsOver):
        raise
    except Exception as error:
        log.error("A chunk of a batch crashed, so each of its items goes alone. %s", described(error))
        return set()
    return {each.item.position for each in results}


def _act(
    work: UnitOfWork,
    batch: StoredBatch,
    items: list[Item],
    free: dict[int, StoredTree],
    action: OnFreeTree,
    deadline: float,
) -> list[Result]:
    tx, results = work.tx, []
    tx.batch_id = batch.id
    work.none_held = not (free and messages.any_held(tx))  # The look after the commit finds any that is held meanwhile.
    for item in items:
        if (tree := free.pop(item.tree, None)) is None:
            continue
        work.budget = tx.settings.chunk_size
        result = action(work, batch, work.add(tree), item)
        results += [result] if result else []
        if result is None or result.reason is not None:
            if work.trees.pop(tree.id) is not tree:
                raise _HalfWritten
        elif tree.group.throws_to_itself and (caused := caused_by(work.trees[tree.id])) and caused[0] < tx.moment:
            break  # A timer that is overdue now may throw to the other trees, and so goes before their items.
        if monotonic() > deadline:
            break
    return results


def _has_changed(work: UnitOfWork, item: Item) -> bool:
    """An item also succeeds if there was nothing to do, as for an instance that has ended since the batch began."""
    return item.tree in work.trees and work.trees[item.tree].stepped
