"""Claiming a job in the transaction before it, which saves the job its own claim and its trip through the broker.

A worker that has run a tree's first step, or has stored a job's outcome, goes on with:

1. The job that the step has opened, if it is the only one. Parallel jobs all go through the broker.
2. Otherwise a withheld job of the same tree and type, which no other worker can see yet.

It claims one job at a time and runs it at once. After `LONGEST_RUN` it claims no more, and other work gets its turn.
"""

from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from orchestrator.engine import driver
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.store import Store
from orchestrator.service.jobs.attempts import Attempt, claimed
from orchestrator.service.jobs.handlers import Handler
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.unit_of_work import UnitOfWork

LONGEST_RUN = 0.05  # Seconds.

AtOnce = Callable[[str], Handler | None]  # A job type's handler, if this worker may run it inside its current task.


class Claim(NamedTuple):
    handler: Handler
    attempt: Attempt


def claim(store: Store, tree: StoredTree, job: Waiter, handler: Handler) -> Claim:
    """Begin a job's next attempt. That is no trigger, so the tree keeps the moment of the step before."""
    run = Run(tree, tree.tx.moment, store.settings)
    jobs.claim(run, job)
    driver.advance(run, lambda: True)
    return Claim(handler, claimed(store, tree, job, handler.wanted, handler.decimals))


class NextJob:
    """For one Celery task. Without `at_once`, every job goes through the broker."""

    def __init__(self, store: Store, at_once: AtOnce | None) -> None:
        self._store = store
        self._at_once = at_once
        self._deadline = monotonic() + LONGEST_RUN

    @property
    def is_wanted(self) -> bool:
        return self._at_once is not None and monotonic() < self._deadline

    def after_start(self, work: UnitOfWork, tree: StoredTree) -> Claim | None:
        found = self._runnable(work, tree, None)
        return claim(self._store, tree, *found) if found and not ordering.before_attempt(work, tree) else None

    def after_outcome(self, work: UnitOfWork, tree: StoredTree, withheld: Waiter | None) -> Claim | None:
        """The outcome has already waited for the messages and signals that are on their way to the tree."""
        found = self._runnable(work, tree, withheld)
        return claim(self._store, tree, *found) if found else None

    def _runnable(self, work: UnitOfWork, tree: StoredTree, withheld: Waiter | None) -> tuple[Waiter, Handler] | None:
        if not (self._at_once and self.is_wanted) or tree.step or work.cautious:
            return None
        opened = [each for each in tree.waiters.added.values() if each.kind is Kind.JOB]
        candidates = opened if len(opened) == 1 else []
        candidates += [withheld] if withheld and tree.waiter(withheld.id) else []
        for job in candidates:
            if handler := self._at_once(job.name or ""):
                return None if _may_have_earlier_trigger(work, tree) else (job, handler)
        return None


def _may_have_earlier_trigger(work: UnitOfWork, tree: StoredTree) -> bool:
    """One that `ordering` cannot find, because the step that it concerns is not stored yet."""
    if tree.messages or tree.signals or tree.awaits_new_signal or work.left_held:
        return True
    if tree.may_have_timer_by(work.tx.now):
        return True
    return bool(tree.offered) and any(
        each.message for each in ordering.Earlier(work, tree.group, work.tx.moment).triggers
    )
