"""Running a job: claim an attempt, call its handler while renewing the lease, store the outcome."""

import logging
from contextlib import suppress
from functools import partial

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from orchestrator.engine.operations import jobs
from orchestrator.engine.state.entities import Code, Kind, Waiter
from orchestrator.errors import InvalidInput, NotFound, Unavailable
from orchestrator.logs import described
from orchestrator.models.instances import job_loading
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.scheduling import outbox, workers
from orchestrator.models.scheduling.wakeups import Advance, RunJob
from orchestrator.models.store import Store
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.handlers import Handler
from orchestrator.service.jobs.leases import Lease
from orchestrator.service.jobs.next_job import AtOnce, Claim, NextJob, claim
from orchestrator.service.jobs.reports import Report
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher, Halted
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork, next_recheck

log = logging.getLogger("orchestrator")

REPORT_TIMEOUT = 600.0  # Seconds for which a finished job's result waits for the database to come back.


def run_job(dispatcher: Dispatcher, wakeup: RunJob, handler: Handler | None, at_once: AtOnce | None = None) -> None:
    """Without a handler the job stays open, for a worker that has one."""
    next_job = NextJob(dispatcher.store, at_once)
    claims: list[Claim] = []
    if not dispatcher.try_in_turn(partial(_claim, dispatcher.store, wakeup, handler, claims)):
        dispatcher.transact(
            lambda work: outbox.put_off_job(work.tx, wakeup.tree, wakeup.waiter, work.tx.now + PAUSE),
            outwait_locks=False,
        )
    _run(dispatcher, claims, next_job)


def advance_and_run(dispatcher: Dispatcher, wakeup: Advance, at_once: AtOnce) -> None:
    """Perform a tree's step, and run the job that it ends at."""
    next_job = NextJob(dispatcher.store, at_once)
    claims: list[Claim] = []

    def claim_opened(work: UnitOfWork) -> None:
        tree = work.trees.get(wakeup.tree)
        # A worker that has found a backlog goes on to drain it, and the job would wait for that.
        if tree and tree.stepped and len(work.trees) == 1 and not (claims or wakeup.again or work.permit.backlog):
            _keep(work, next_job.after_start(work, tree), claims)

    dispatcher.before_flush = claim_opened
    dispatcher.perform(wakeup)
    dispatcher.before_flush = None
    _run(dispatcher, claims, next_job)


def _claim(store: Store, wakeup: RunJob, handler: Handler | None, claims: list[Claim], work: UnitOfWork) -> Outcome:
    tx, tree = work.tx, work.lock(wakeup.tree)
    if tree is None:
        return None
    job_loading.load(tree, wakeup.waiter)
    waiter = tree.waiter(wakeup.waiter)
    if waiter is None or (waiter.due_at and waiter.due_at > tx.now):  # Ended, leased, or backing off.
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
        _keep(work, claim(store, tree, waiter, handler), claims)
    return None


def _keep(work: UnitOfWork, claimed: Claim | None, claims: list[Claim]) -> None:
    if claimed:
        work.tx.after_commit.append(partial(claims.append, claimed))


def _run(dispatcher: Dispatcher, claims: list[Claim], next_job: NextJob) -> None:
    """`claims` has at most one. Storing its outcome may add the next."""
    if not claims:
        return
    store = dispatcher.store
    with Lease(store, claims[0].attempt.id) as lease:
        while claims:
            handler, attempt = claims.pop()
            lease.attempt = attempt.id
            dispatcher.publish()
            report = handler.run(attempt, store.settings.limits)
            try:
                _store_outcome(dispatcher, attempt, report, next_job, claims)
            except Unavailable:
                raise
            except Exception as error:
                # Losing the outcome would run the task again. The rest of the step gets a task, which counts crashes.
                log.error("The step after a job of tree number %s crashed. %s", attempt.id.tree, described(error))
                _store_outcome(dispatcher, attempt, report, None, claims)


@retry(
    retry=retry_if_exception_type(Unavailable),
    stop=stop_after_delay(REPORT_TIMEOUT),
    wait=wait_fixed(0.5),
    reraise=True,
)
def _store_outcome(
    dispatcher: Dispatcher, attempt: Attempt, report: Report, next_job: NextJob | None, claims: list[Claim]
) -> None:
    """Without `next_job`, the step goes no further than the outcome."""
    withheld: Waiter | None = None

    def first(work: UnitOfWork, tree: StoredTree) -> Outcome:
        nonlocal withheld
        withheld = job_loading.load(
            tree, attempt.id.waiter, attempt.job.type if next_job and next_job.is_wanted else None
        )
        return ordering.before_result(work, tree, attempt.id.waiter, from_outside=False)

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        waiter = tree.waiter(attempt.id.waiter)
        if waiter and jobs.is_current(waiter, attempt.fence):
            work.budget = work.budget if next_job else 0
            work.cautious = work.cautious or attempt.fence > 1  # A held message may have killed the last worker.
            work.step(tree, lambda run: report(run, waiter))
            _keep(work, next_job.after_outcome(work, tree, withheld) if next_job else None, claims)

    with suppress(NotFound, Halted):  # In a halted tree the lease runs out, and the job runs again.
        dispatcher.on_tree(attempt.id.tree, apply, "", first)


def report_from_outside(
    dispatcher: Dispatcher, place: tuple[int, int], report: Report, kinds: tuple[Kind, ...], missing: str
) -> None:
    """`complete`, `fail` or `throw`, from a client. It counts for whichever attempt is open.

    `complete` and `throw`, which end any kind of work, also take a `bad_result` incident in place of its job.
    """

    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        waiter = tree.waiter(place[1])
        incident = tree.incident(place[1]) if waiter is None and Kind.USER_TASK in kinds else None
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
        work.step(tree, lambda run: report(run, waiter))

    dispatcher.on_tree(place[0], apply, missing, partial(ordering.before_result, waiter_id=place[1], from_outside=True))
