"""Enqueuing the tasks of rows that are due, and again those that were lost.

Beat cannot tell a lost task from one that waits in a queue. So it sends a sweep through that same queue. When the sweep
arrives, everything sent before it has left the queue, and what is still undone was lost. A backlog is never copied.
"""

import logging
from datetime import timedelta

from orchestrator import arguments
from orchestrator.engine.moments import moment_at
from orchestrator.errors import InvalidInput
from orchestrator.models.scheduling import outbox, pulses
from orchestrator.models.scheduling.clock import time_of
from orchestrator.models.scheduling.wakeups import Prune, Sweep
from orchestrator.models.transaction import Transaction
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork

log = logging.getLogger("orchestrator")

PRUNE_EVERY = timedelta(hours=1)


def seconds_until_due(tx: Transaction) -> float | None:
    wakes = outbox.next_wakes(tx)
    return (min(wakes.values()) - tx.now).total_seconds() if wakes else None


def enqueue_due(work: UnitOfWork) -> None:
    for table, wake_at in outbox.next_wakes(work.tx).items():
        if wake_at <= work.tx.now:
            outbox.enqueue_due(work.tx, table)


def housekeeping(work: UnitOfWork) -> None:
    """Beat's slow round: leave a sign of life, send the sweeps that are needed, and begin pruning when it is time."""
    tx, settings = work.tx, work.tx.settings
    # Work that was enqueued only a moment ago may be running, or not even published yet.
    before = moment_at(tx.now - timedelta(seconds=settings.sweep_interval))
    engine_work, job_types = outbox.undone(tx, before.at)
    tx.wakeups += [Sweep(before.tick)] if engine_work else []
    tx.wakeups += [Sweep(before.tick, *each) for each in job_types]
    pulses.record(tx, pulses.BEAT)
    if settings.retention and pulses.record(tx, pulses.PRUNE, PRUNE_EVERY):
        try:
            kept = arguments.span(settings.retention, "ORCHESTRATOR_RETENTION")
            ended_by = arguments.shifted(tx.now, kept, "ORCHESTRATOR_RETENTION", settings.zone, -1)
            tx.wakeups.append(Prune(moment_at(ended_by).tick))
        except InvalidInput as error:  # It must not stop the timers.
            log.error("Nothing is pruned. %s", error)


def sweep(work: UnitOfWork, wakeup: Sweep) -> Outcome:
    if outbox.enqueue_again(work.tx, time_of(wakeup.before), wakeup.job_type, wakeup.route):
        work.tx.wakeups.append(wakeup)
    return None
