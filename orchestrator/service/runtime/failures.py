"""The failure policy: what becomes of a trigger whose step keeps raising an exception or killing its worker.

Each gets `MAX_ATTEMPTS`. Then a poison message becomes `failed`, so that those behind it can go on. A start, timer or
signal cannot be skipped, so its tree is halted with an incident. A halted tree has a step that no worker runs, and its
timers, signals and jobs wait until the incident is retried or the instance is cancelled.

A worker that is killed cannot count its attempt. So once the sweep has found a task lost, the next attempt is counted,
and committed, before it is made.
"""

import logging
from dataclasses import replace
from datetime import timedelta

from orchestrator.engine.operations import repairs
from orchestrator.logs import described
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import messages
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.scheduling.wakeups import Advance, Deliver, Fire, Notify, Wakeup
from orchestrator.service.runtime.unit_of_work import UnitOfWork

log = logging.getLogger("orchestrator")

MAX_ATTEMPTS = 4
SHORTEST_ROUND = 1.0  # Seconds; ample for going from the count to the attempt.

Trigger = Advance | Deliver | Fire | Notify


def counted_first(work: UnitOfWork, subject: StoredMessage | StoredTree, *, lost: bool = False) -> bool:
    """Call this before a step. True if its attempt has just been counted, which has to be committed first."""
    if not (subject.was_lost if isinstance(subject, StoredMessage) else lost and not _counted_lately(work, subject)):
        work.cautious = work.cautious or subject.attempts > 0
        if isinstance(subject, StoredTree):
            subject.attempts, subject.attempted_at = 0, None  # Stored only if the step succeeds.
        return False
    if subject.attempts >= MAX_ATTEMPTS:
        _give_up(work, subject, f"its worker died during each of {MAX_ATTEMPTS} attempts {_task(subject)}.")
    elif isinstance(subject, StoredMessage):
        messages.count_lost_attempt(work.tx, subject)
    else:
        subject.attempts, subject.attempted_at = subject.attempts + 1, work.tx.now
    return True


def log_crash(wakeup: Trigger, error: Exception) -> None:
    if isinstance(wakeup, Deliver):
        log.error("The delivery of message number %s crashed. %s", wakeup.message, described(error))
    else:
        log.error("A step of tree number %s crashed. %s", wakeup.tree, described(error))


def count_crash(work: UnitOfWork, wakeup: Trigger, error: Exception) -> None:
    """Call this, in a new transaction, after a step has raised an exception."""
    subject = (
        messages.load_unsettled(work.tx, wakeup.message) if isinstance(wakeup, Deliver) else work.lock(wakeup.tree)
    )
    if subject is None or (isinstance(subject, StoredTree) and subject.halted):
        return
    if subject.attempts + 1 >= MAX_ATTEMPTS:
        cause = f"each of {MAX_ATTEMPTS} attempts {_task(subject)} raised {type(error).__name__}; see the worker's log."
        _give_up(work, subject, cause)
    elif isinstance(subject, StoredMessage):
        messages.change(work.tx, subject, attempts=subject.attempts + 1)
    else:
        subject.attempts += 1


def on_behalf_of(task: object, earlier: Wakeup) -> Wakeup:
    """A lost task may have died in the earlier work that it did first. So that work counts as lost too."""
    if getattr(task, "again", False) and isinstance(earlier, Advance | Fire | Notify):
        return replace(earlier, again=True)
    return earlier


def _counted_lately(work: UnitOfWork, tree: StoredTree) -> bool:
    """One attempt is counted per sweep, however many of its tasks lead to this tree."""
    one_sweep = timedelta(seconds=max(work.tx.settings.sweep_interval, SHORTEST_ROUND))
    return tree.attempted_at is not None and tree.attempted_at > work.tx.now - one_sweep


def _task(subject: StoredMessage | StoredTree) -> str:
    return "to deliver it" if isinstance(subject, StoredMessage) else "at its next step"


def _give_up(work: UnitOfWork, subject: StoredMessage | StoredTree, cause: str) -> None:
    if isinstance(subject, StoredMessage):
        messages.settle(work.tx, subject, State.FAILED, reason=cause[0].upper() + cause[1:])
        return
    began = subject.step.began if subject.step else None
    subject.attempts, subject.attempted_at = 0, None
    work.step(subject, lambda run: repairs.halt(run, cause))
    assert subject.step is not None
    subject.step.began = began  # A step that has yet to begin works at the moment of its retry.
