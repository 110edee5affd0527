"""Running a tree's first step together with the job that it ends at.

If that job is quick, the starts of the same process that wait behind it come along, and their jobs make a batch. Only a
process that has no messages or signals does this, because its trees need no order among them.
"""

from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.scheduling.wakeups import Advance
from orchestrator.models.store import Store
from orchestrator.service.jobs.batches import run_claimed
from orchestrator.service.jobs.next_job import AtOnce, Candidate, NextJobs, opened_job
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork

REACH = 100  # How many trees behind its own a task looks. Other workers' batches may hold the nearest.
TIME_PER_START = 0.01  # Seconds that each further start adds to the time for which the task may claim jobs.


@dataclass(slots=True)
class _Backlog:
    """What a worker has learned from its starts. Threads may race on it, which costs only time."""

    exists: bool = False
    begun: set[int] = field(default_factory=set)  # Trees whose first task, when it comes, has nothing left to do.


_BACKLOGS: WeakKeyDictionary[Store, _Backlog] = WeakKeyDictionary()


def advance_and_run(dispatcher: Dispatcher, wakeup: Advance, at_once: AtOnce) -> None:
    store = dispatcher.store
    backlog = _BACKLOGS.setdefault(store, _Backlog())
    if wakeup.first and backlog.exists:
        if wakeup.tree not in backlog.begun:
            backlog.begun = store.peek(lambda tx: trees.begun(tx, wakeup.tree, wakeup.tree + REACH))
        if wakeup.tree in backlog.begun:
            return
    next_jobs = NextJobs(store, at_once)
    dispatcher.before_flush = partial(_claim_opened, wakeup, next_jobs, backlog)
    dispatcher.perform(wakeup)
    dispatcher.before_flush = None
    run_claimed(dispatcher, next_jobs)


def _claim_opened(wakeup: Advance, next_jobs: NextJobs, backlog: _Backlog, work: UnitOfWork) -> None:
    tree = work.trees.get(wakeup.tree)
    if not (tree and tree.stepped and len(work.trees) == 1) or tree.step or next_jobs.claims:
        return
    # A worker that has found a backlog in the group goes on to drain it, and the job would wait for that.
    if wakeup.again or work.cautious or work.permit.backlog:
        return
    candidates, others = opened_job(tree), []
    if candidates and next_jobs.room_for(candidates[0].job.name or "") and not ordering.before_attempt(work, tree):
        if wakeup.first and tree.group.isolated:
            others = _started_behind(work, tree, next_jobs.batch_size(candidates[0]) - 1)
        next_jobs.deadline += TIME_PER_START * len(others)
        next_jobs.choose(work, candidates + others)
    backlog.exists = bool(others)


def _started_behind(work: UnitOfWork, tree: StoredTree, most: int) -> list[Candidate]:
    """Run the first steps of some more trees, and return the jobs that they end at."""
    behind = trees.lock_unstarted(work.tx, tree, tree.id + REACH, most) if most else []
    trees.load_tracks(work.tx, [(each, each.root.number) for each in behind])
    candidates = []
    for each in behind:
        if work.budget > 0:
            work.step(work.add(each))
            candidates += opened_job(each)
    return candidates
