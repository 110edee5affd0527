"""A job that a task names, from its claim on, and the outcomes that clients report."""

from functools import partial

from orchestrator.engine.operations import jobs
from orchestrator.engine.state.entities import Code, Kind
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.instances import job_loading
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.scheduling import outbox, workers
from orchestrator.models.scheduling.wakeups import RunJob
from orchestrator.service import forms
from orchestrator.service.access import user_tasks
from orchestrator.service.jobs.batches import run_claimed
from orchestrator.service.jobs.handlers import Handler
from orchestrator.service.jobs.next_job import AtOnce, Candidate, NextJobs
from orchestrator.service.jobs.reports import Report
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork, next_recheck
from orchestrator.values import Document


def run_job(dispatcher: Dispatcher, wakeup: RunJob, handler: Handler | None, at_once: AtOnce | None = None) -> None:
    """Without a handler the job stays open, for a worker that has one."""
    next_jobs = NextJobs(dispatcher.store, at_once)
    if not dispatcher.try_in_turn(partial(_claim, wakeup, handler, next_jobs)):
        dispatcher.transact(
            lambda work: outbox.put_off_job(work.tx, wakeup.tree, wakeup.waiter, work.tx.now + PAUSE),
            outwait_locks=False,
        )
    run_claimed(dispatcher, next_jobs)


def _claim(wakeup: RunJob, handler: Handler | None, next_jobs: NextJobs, work: UnitOfWork) -> Outcome:
    tx, tree = work.tx, work.lock(wakeup.tree)
    if tree is None:
        return None
    job_loading.load(tx, [(tree, wakeup.waiter)])
    waiter = tree.waiter(wakeup.waiter)
    if waiter is None or (waiter.due_at and waiter.due_at > tx.now):  # Ended, leased, or backing off.
        return None
    if tree.suspended and not waiter.state.job.running:  # It is enqueued again when the tree is resumed.
        return None
    if tree.step:
        outbox.put_off_job(tx, tree.id, waiter.id, next_recheck(waiter.since, tx.now, 0.1, 2))
    elif waiter.state.job.running:
        work.step(tree, lambda run: jobs.lapse(run, waiter))
    elif handler is None:
        outbox.put_off_job(tx, tree.id, waiter.id, next_recheck(waiter.since, tx.now, 0.2, 600))
    elif waiting := ordering.before_attempt(work, tree):
        return waiting
    else:
        next_jobs.claim(Candidate(tree, waiter), handler)
    return None


def report_from_outside(
    dispatcher: Dispatcher,
    place: tuple[int, int],
    report: Report,
    kinds: tuple[Kind, ...],
    missing: str,
    answers: Document | None = None,
) -> None:
    """`complete`, `fail` or `throw`, from a client. It counts for whichever attempt is open.

    `complete` and `throw`, which end any kind of work, also take a `bad_result` incident in place of its job.
    `answers` are the variables of a `complete`. Of those, a user task takes what its form allows.
    """

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        waiter = tree.waiter(place[1])
        incident = tree.incident(place[1]) if waiter is None and Kind.USER_TASK in kinds else None
        if waiter or incident:
            user_tasks.require_may_do(dispatcher.identity, waiter, public_id(*place))
        if incident and incident.code is Code.BAD_RESULT:
            work.step(tree, partial(jobs.settle_rejected, incident=incident, report=report))
            return
        if waiter is None or waiter.kind is Kind.CANCELLED_JOB:
            raise NotFound(missing)
        if waiter.kind not in kinds:
            wanted = " or ".join(kind.replace("_", " ") for kind in kinds)
            raise InvalidInput(f"Waiter {public_id(*place)} is a {waiter.kind.replace('_', ' ')}, not a {wanted}.")
        if waiter.kind is Kind.JOB and not waiter.state.job.attempt:
            workers.note_done_by_client(work.tx, waiter.name or "")
        if answers is None:
            work.step(tree, lambda run: report(run, waiter))
        else:
            result = forms.task_result(work.tx, tree, waiter, answers, dispatcher.identity)
            work.step(tree, partial(jobs.complete, waiter=waiter, result=result))

    dispatcher.on_tree(place[0], apply, missing, partial(ordering.before_result, waiter_id=place[1], from_outside=True))
