"""Claiming jobs in the transaction before them, which saves each its own claim and its trip through the broker.

A worker that has run a tree's first step, or has stored a job's outcome, goes on with:

1. The job that the step has opened, if it is the only one. Parallel jobs all go through the broker.
2. Withheld jobs of the same tree and type, which no other worker can see yet.

It claims one job, or a batch if they are all quick; see `pace` and `batches`. After `LONGEST_RUN` it claims no more,
and other work gets its turn.
"""

from collections.abc import Callable, Iterable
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
from orchestrator.service.jobs.pace import pace_of
from orchestrator.service.runtime import ordering, spans
from orchestrator.service.runtime.unit_of_work import UnitOfWork

LONGEST_RUN = 0.05  # Seconds.

AtOnce = Callable[[str], Handler | None]  # A job type's handler, if this worker may run it inside its current task.


class Claim(NamedTuple):
    handler: Handler
    attempt: Attempt


class Candidate(NamedTuple):
    tree: StoredTree
    job: Waiter


def opened_job(tree: StoredTree, after: int = 0) -> list[Candidate]:
    """The job that this transaction has opened with an id after this one, if there is exactly one."""
    opened = [each for each in tree.waiters.added.values() if each.kind is Kind.JOB and each.id > after]
    return [Candidate(tree, *opened)] if len(opened) == 1 else []


class NextJobs:
    """The claims of one Celery task. Without `at_once`, every job goes through the broker."""

    def __init__(self, store: Store, at_once: AtOnce | None) -> None:
        self.claims: list[Claim] = []  # Committed, and not run yet.
        self.deadline = monotonic() + LONGEST_RUN
        self._store = store
        self._at_once = at_once

    def room_for(self, job_type: str) -> int:
        """How many such jobs the next transaction may claim."""
        if self._at_once and monotonic() < self.deadline and self._at_once(job_type):
            return pace_of(self._store).batch_size(job_type)
        return 0

    def batch_size(self, candidate: Candidate) -> int:
        """A job whose attempt must not be made twice, or whose mere beginning may be compensated, is claimed alone."""
        tree, job = candidate
        state, deployed = job.state.job, tree.instance(job.instance).deployed
        alone = state.attempt or state.attempts == 1 or deployed.compensates_interrupted
        return 1 if alone else pace_of(self._store).batch_size(job.name or "")

    def choose(self, work: UnitOfWork, candidates: Iterable[Candidate]) -> None:
        """Claim what this worker can run next. The earlier triggers of the stored waiters have had their turn."""
        if self._at_once is None or monotonic() >= self.deadline or work.cautious or work.left_held:
            return
        chosen: list[tuple[Candidate, Handler]] = []
        size = None
        for candidate in candidates:
            tree, job = candidate
            fits = min(self.batch_size(candidate), size or self.batch_size(candidate))
            if len(chosen) >= fits or tree.step or tree.suspended or job.id not in tree.waiters.loaded:
                continue
            if job.state.job.route:  # Its priority and its signature's options apply only to a message.
                continue
            if (handler := self._at_once(job.name or "")) and not _may_have_earlier_trigger(work, tree):
                chosen.append((candidate, handler))
                size = fits
        for candidate, handler in chosen:
            self.claim(candidate, handler, in_batch=len(chosen) > 1)

    def claim(self, candidate: Candidate, handler: Handler, *, in_batch: bool = False) -> None:
        """Begin a job's next attempt. That is no trigger, so the tree keeps the moment of the step before."""
        tree, job = candidate
        run = Run(tree, tree.tx.moment, self._store.settings)
        jobs.claim(run, job)
        if in_batch:  # If the worker dies, another job may have killed it.
            jobs.excuse(run, job)
        driver.advance(run, lambda: True)
        spans.context_of(tree, tree.instance(job.instance))
        claim = Claim(handler, claimed(self._store, tree, job, handler.wanted, handler.decimals))
        tree.tx.after_commit.append(lambda: self.claims.append(claim))


def _may_have_earlier_trigger(work: UnitOfWork, tree: StoredTree) -> bool:
    """One that `ordering` cannot find, because the step that it concerns is not stored yet."""
    if tree.messages or tree.signals or tree.awaits_new_signal or tree.may_have_timer_by(work.tx.now):
        return True
    return bool(tree.offered) and any(
        each.message for each in ordering.Earlier(work, tree.group, work.tx.moment).triggers
    )
