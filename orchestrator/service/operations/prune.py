"""Retention: deleting whole trees that have ended, and the messages, signals and batches that are done with."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from orchestrator import arguments
from orchestrator.engine.moments import moment_at
from orchestrator.models.access.audit import Subject
from orchestrator.models.queries import retention
from orchestrator.models.scheduling.clock import time_of
from orchestrator.models.scheduling.wakeups import Prune
from orchestrator.models.transaction import Transaction
from orchestrator.records import Pruned
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork

if TYPE_CHECKING:  # It imports this module, for `prune`.
    from orchestrator.service.runtime.dispatcher import Dispatcher

STAGES = {
    "trees": (retention.old_trees, retention.delete_trees),
    "messages": (retention.old_messages, retention.delete_messages),
    "signals": (retention.old_signals, retention.delete_signals),
    "batches": (retention.old_batches, retention.delete_batches),
}


def batch(tx: Transaction, place: Prune, *, dry_run: bool = False) -> tuple[int, Prune | None]:
    """How many were deleted, and where to go on."""
    find, delete = STAGES[place.stage]
    found = find(tx, time_of(place.before), place.after)
    chosen = [row.seq for row in found if row.prunable]
    if chosen and not dry_run and not delete(tx, chosen):
        return 0, place
    if len(found) == retention.BATCH and not all(row.recent for row in found):
        return len(chosen), replace(place, after=found[-1].seq)
    later = list(STAGES)[list(STAGES).index(place.stage) + 1 :]
    return len(chosen), Prune(place.before, later[0]) if later else None


def prune(work: UnitOfWork, wakeup: Prune) -> Outcome:
    if following := batch(work.tx, wakeup)[1]:
        work.tx.wakeups.append(following)
    return None


def prune_all(dispatcher: "Dispatcher", older_than: arguments.Span, dry_run: bool) -> Pruned:
    store = dispatcher.store
    before = arguments.shifted(store.peek(lambda tx: tx.now), older_than, "older_than", store.settings.zone, -1)
    counts: Counter[str] = Counter()
    place: Prune | None = Prune(moment_at(before).tick)
    while place:
        stage = place.stage
        if dry_run:
            count, place = store.read(partial(batch, place=place, dry_run=True))
        else:
            count, place = dispatcher.transact(partial(_delete, place=place, before=before))
        counts[stage] += count
    return Pruned(**counts)


def _delete(work: UnitOfWork, place: Prune, before: datetime) -> tuple[int, Prune | None]:
    count, following = batch(work.tx, place)
    has_deleted = count or following == place
    work.changed([Subject(f"before {before.isoformat(timespec='seconds')}")] if has_deleted else [])
    return count, following
