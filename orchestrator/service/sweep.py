"""Ringing for rows that are due, and ringing again for those whose task was lost.

Beat does not ring again itself. It sends a sweep through the very queue that the undone work was sent to. When the
sweep arrives, everything sent before it has left the queue, so what is still undone is lost and not merely waiting.
However long a backlog is, it is never copied.
"""

from datetime import timedelta

from orchestrator.models import bells
from orchestrator.models.clock import moment_at, time_of
from orchestrator.models.transaction import Transaction
from orchestrator.models.wakeups import Sweep, Wakeup
from orchestrator.service.work import Outcome, Work


def seconds_until_due(tx: Transaction) -> float | None:
    wakes = bells.next_wakes(tx)
    return (min(wakes.values()) - tx.now).total_seconds() if wakes else None


def ring_due(work: Work) -> None:
    for table, wake_at in bells.next_wakes(work.tx).items():
        if wake_at <= work.tx.now:
            bells.ring_due(work.tx, table)


def sweeps_needed(tx: Transaction) -> list[Wakeup]:
    # Work that was rung only a moment ago may be running, or not even published yet.
    before = moment_at(tx.now - timedelta(seconds=tx.settings.sweep_interval))
    engine_work, job_types = bells.undone(tx, before.at)
    return [*([Sweep(before.tick)] if engine_work else []), *(Sweep(before.tick, each) for each in job_types)]


def sweep(work: Work, wakeup: Sweep) -> Outcome:
    if bells.ring_again(work.tx, time_of(wakeup.before), wakeup.job_type):
        work.tx.wakeups.append(wakeup)
    return None
