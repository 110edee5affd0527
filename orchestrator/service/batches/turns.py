"""One task's turn at a batch, and the rules that make each item count exactly once.

- An item takes effect in the transaction that counts it, under the batch's lock, and only if it is still pending.
- What has changed nothing, as a refusal or a dry run, is rolled back and then counted in a transaction of its own.
- Each task carries the number of its turn. Only the first to end that turn enqueues the next, so a task that was
  enqueued twice does not become two series of tasks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from orchestrator.errors import OrchestratorError
from orchestrator.models.batches import batches
from orchestrator.models.batches.batches import BatchState, Item, Result, StoredBatch
from orchestrator.models.scheduling.wakeups import RunBatch
from orchestrator.models.transaction import Transaction
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork

LONGEST = 0.2  # Seconds, after which a turn begins no further item.
LONGEST_WAIT = 1.0  # Seconds for which it does earlier work before an item is put off.


class TurnIsOver(OrchestratorError):
    """The batch has ended, or another task has ended this turn."""


class RolledBack(OrchestratorError):
    """Ends a transaction whose changes must not be stored. Its results have yet to be counted."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results


@dataclass(frozen=True, slots=True)
class Turn:
    """One that is not `timed` does not look at the clock, so that a sandbox's runs repeat."""

    dispatcher: Dispatcher
    wakeup: RunBatch
    timed: bool

    @property
    def longest(self) -> float:
        return LONGEST if self.timed else inf

    @property
    def longest_wait(self) -> float:
        return LONGEST_WAIT if self.timed else inf

    def current(self, batch: StoredBatch | None) -> StoredBatch:
        if batch is None or batch.state is not BatchState.RUNNING or batch.turn != self.wakeup.turn:
            raise TurnIsOver
        return batch

    def lock(self, tx: Transaction, items: Sequence[Item] = ()) -> tuple[StoredBatch, list[Item]]:
        """The batch, and those of the items that are still pending, as they are now."""
        batch, wanted = self.current(batches.lock(tx, self.wakeup.batch)), {each.position for each in items}
        found = batches.pending(tx, batch, min(wanted) - 1, batch.row.total, max(wanted)) if wanted else []
        return batch, [each for each in found if each.position in wanted]

    def count(self, results: Sequence[Result]) -> None:
        """For items that have changed nothing."""

        def count(work: UnitOfWork) -> None:
            batch, pending = self.lock(work.tx, [each.item for each in results])
            positions = {each.position for each in pending}
            batches.count(work.tx, batch, [each for each in results if each.item.position in positions])

        self.dispatcher.transact(count)
