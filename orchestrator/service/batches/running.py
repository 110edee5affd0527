"""Running a batch: each task serves one chunk of its items, and then goes to the back of the queue."""

from contextlib import suppress
from functools import partial
from time import monotonic

from orchestrator.models.batches import batches
from orchestrator.models.batches.batches import Item, StoredBatch
from orchestrator.models.newer_data import NewerData
from orchestrator.models.scheduling.wakeups import RunBatch
from orchestrator.models.transaction import Transaction
from orchestrator.service.batches import alone, together
from orchestrator.service.batches.kinds import KINDS, operation_named
from orchestrator.service.batches.turns import Turn, TurnIsOver
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork

CHUNK = 100


def run_batch(dispatcher: Dispatcher, wakeup: RunBatch, *, timed: bool = True) -> None:
    turn = Turn(dispatcher, wakeup, timed)
    with suppress(TurnIsOver):
        batch, items = dispatcher.store.read(partial(_chunk, turn))
        if wakeup.again:
            items = dispatcher.transact(partial(_single_out, turn, items))
        left, blocked = _serve(turn, batch, items)
        # Items that were put off lie behind the cursor. After the last chunk it returns to them.
        at_end = not left and len(items) < CHUNK
        cursor = 0 if at_end else left[0].position - 1 if left else items[-1].position
        dispatcher.transact(partial(_end, turn, cursor, at_end or blocked))


def _chunk(turn: Turn, tx: Transaction) -> tuple[StoredBatch, list[Item]]:
    batch = turn.current(batches.load(tx, turn.wakeup.batch))
    if batch.operation not in KINDS or batch.arguments.keys() - operation_named(batch.operation).parameters.keys():
        raise NewerData(f'a kind of "{batch.operation}" batch')
    return batch, batches.pending(tx, batch, batch.cursor, CHUNK)


def _single_out(turn: Turn, items: list[Item], work: UnitOfWork) -> list[Item]:
    """One of them may have killed the worker whose task was lost. So each goes alone, and its attempts are counted."""
    batch, pending = turn.lock(work.tx, items)
    batches.set_attempts(work.tx, batch, [each._replace(attempts=0) for each in pending if each.attempts is None])
    return [each._replace(attempts=each.attempts or 0) for each in pending]


def _serve(turn: Turn, batch: StoredBatch, items: list[Item]) -> tuple[list[Item], bool]:
    """The items that it has not got to, and whether that is because they have to wait."""
    kind, deadline, left = KINDS[batch.operation], monotonic() + turn.longest, items
    if kind.on_free_tree and (plain := [each for each in items if each.attempts is None]):
        if (counted := together.serve(turn, plain, kind.on_free_tree)) is None:
            return items, True
        left = [each for each in items if each.position not in counted]
    for index, item in enumerate(left):
        if monotonic() > deadline and (index or len(left) < len(items)):
            return left[index:], False
        if not alone.serve(turn, batch, item) and kind.in_order:
            return left[index:], True
    return [], False


def _end(turn: Turn, cursor: int, pause: bool, work: UnitOfWork) -> None:
    batches.next_turn(work.tx, turn.lock(work.tx)[0], cursor, work.tx.now + PAUSE if pause else None)
