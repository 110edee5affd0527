"""Following a batch to its end, for a caller who must not depend on workers."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from time import monotonic, sleep

from orchestrator.models.batches.batches import BatchState
from orchestrator.models.scheduling import workers
from orchestrator.models.scheduling.wakeups import RunBatch
from orchestrator.models.store import Locked
from orchestrator.service.batches.running import run_batch
from orchestrator.service.batches.starting import find
from orchestrator.service.runtime.dispatcher import Dispatcher

POLL_INTERVAL = 0.1  # Seconds.
STALLED_AFTER = 5.0  # Seconds without a turn, after which the caller takes the turns itself.


def follow(dispatcher: Dispatcher, batch_id: str, *, helping: bool) -> Iterator[int]:
    """Yields how many items are counted, until the batch has ended. One who is `helping` stands in for workers."""
    store = dispatcher.store
    takes_turns = helping and store.peek(workers.served_types) is None
    turn, since = -1, monotonic()
    while True:
        batch = store.peek(partial(find, batch_id=batch_id))
        yield batch.row.succeeded + batch.row.failed
        if batch.state is not BatchState.RUNNING:
            return
        if batch.turn != turn:
            turn, since = batch.turn, monotonic()
        takes_turns = takes_turns or (helping and monotonic() > since + STALLED_AFTER)
        if takes_turns:
            with suppress(Locked):
                run_batch(dispatcher, RunBatch(batch.seq, batch.turn))
            dispatcher.publish()
        if not takes_turns or store.peek(partial(find, batch_id=batch_id)).row.cursor == 0:
            sleep(POLL_INTERVAL)
