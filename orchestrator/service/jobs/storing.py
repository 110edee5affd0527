"""Storing the outcomes of attempts.

The plain case is a free tree with no earlier trigger. Any number of those are one transaction, which also claims the
next jobs. Every other outcome is stored alone, after whatever has to come before it.
"""

import logging
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tenacity import retry, retry_if_exception_type, retry_if_not_exception_type, stop_after_delay, wait_fixed

from orchestrator.engine.operations import jobs
from orchestrator.errors import NotFound, Unavailable
from orchestrator.logs import described
from orchestrator.models.instances import job_loading, trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.newer_data import NewerData
from orchestrator.models.schema import ReleaseTooOld
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.next_job import Candidate, NextJobs, opened_job
from orchestrator.service.jobs.reports import Report
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher, Halted
from orchestrator.service.runtime.outcomes import Overtook
from orchestrator.service.runtime.unit_of_work import UnitOfWork

log = logging.getLogger("orchestrator")

REPORT_TIMEOUT = 600.0  # Seconds for which a finished job's result waits for the database to come back.


class Finished(NamedTuple):
    attempt: Attempt
    report: Report


def store(dispatcher: Dispatcher, finished: list[Finished], next_jobs: NextJobs) -> None:
    left = finished
    try:
        left = dispatcher.transact(partial(_store_plain, finished, next_jobs), outwait_locks=False)
    except (Unavailable, Overtook):
        pass
    except Exception as error:
        log.error("The steps after some jobs crashed, so each is run alone. %s", described(error))
    for each in left:
        try:
            _store_alone(dispatcher, each, go_on=True)
        except NewerData as error:
            log.warning("A job of tree number %s will run again when its lease ends. %s", each.attempt.id.tree, error)
        except Unavailable:
            raise
        except Exception as error:
            # Losing the outcome would run the task again. The rest of the step gets a task, which counts crashes.
            log.error("The step after a job of tree number %s crashed. %s", each.attempt.id.tree, described(error))
            _store_alone(dispatcher, each, go_on=False)


def _store_plain(finished: list[Finished], next_jobs: NextJobs, work: UnitOfWork) -> list[Finished]:
    """Returns the outcomes that are not the plain case."""
    locked = {tree.id: work.add(tree) for tree in trees.lock_all(work.tx, {each.attempt.id.tree for each in finished})}
    places = [(locked[id.tree], id.waiter) for each in finished if (id := each.attempt.id).tree in locked]
    last = finished[-1].attempt
    wanted = next_jobs.room_for(last.job.type) if len(locked) == 1 else 0
    withheld = job_loading.load(work.tx, places, last.job.type, wanted)
    free = {tree.id for tree in locked.values() if not (tree.step or ordering.before_attempt(work, tree))}
    left, candidates = [], []
    for each in finished:
        tree = locked.get(each.attempt.id.tree)
        if tree is None or tree.id not in free or tree.step or work.budget <= 0:
            left.append(each)
        else:
            last_id = tree.last_id
            _apply(each, work, tree)
            candidates += opened_job(tree, after=last_id)
    if not left:  # Storing those may take long.
        next_jobs.choose(work, candidates + [Candidate(*each) for each in withheld])
    return left


@retry(
    retry=retry_if_exception_type(Unavailable) & retry_if_not_exception_type((NewerData, ReleaseTooOld)),
    stop=stop_after_delay(REPORT_TIMEOUT),
    wait=wait_fixed(0.5),
    reraise=True,
)
def _store_alone(dispatcher: Dispatcher, finished: Finished, *, go_on: bool) -> None:
    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        work.budget = work.budget if go_on else 0
        _apply(finished, work, tree)

    first = partial(ordering.before_result, waiter_id=finished.attempt.id.waiter, from_outside=False)
    with suppress(NotFound, Halted):  # In a halted tree the lease runs out, and the job runs again.
        dispatcher.on_tree(finished.attempt.id.tree, apply, "", first)


def _apply(finished: Finished, work: UnitOfWork, tree: StoredTree) -> None:
    attempt, report = finished
    waiter = tree.waiter(attempt.id.waiter)
    if waiter and jobs.is_current(waiter, attempt.fence):
        work.cautious = work.cautious or attempt.fence > 1  # A held message may have killed the last attempt's worker.
        work.step(tree, lambda run: report(run, waiter))
