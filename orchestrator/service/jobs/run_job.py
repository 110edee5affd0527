"""Running one attempt of a job: claim it, call its handler while renewing the lease, report the outcome."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from orchestrator.engine.operations import jobs
from orchestrator.engine.state.entities import Code, Kind
from orchestrator.errors import InvalidInput, NotFound, Unavailable
from orchestrator.logs import described
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.scheduling import outbox, workers
from orchestrator.models.scheduling.wakeups import RunJob
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.jobs.attempts import Attempt, claimed
from orchestrator.service.jobs.handlers import Handler
from orchestrator.service.jobs.reports import Report
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher, Halted
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork, next_recheck

log = logging.getLogger("orchestrator")

REPORT_TIMEOUT = 600.0  # Seconds for which a finished job's result waits for the database to come back.


def run_job(dispatcher: Dispatcher, wakeup: RunJob, handler: Handler | None) -> None:
    """Without a handler the job stays open, for a worker that has one."""
    claims: list[Attempt] = []
    if not dispatcher.try_in_turn(
        partial(_claim, wakeup=wakeup, handler=handler, store=dispatcher.store, claims=claims)
    ):
        dispatcher.transact(
            lambda work: outbox.put_off_job(work.tx, wakeup.tree, wakeup.waiter, work.tx.now + PAUSE),
            outwait_locks=False,
        )
        return
    if not claims or handler is None:
        return
    [claim] = claims
    dispatcher.publish()
    with _leased(dispatcher.store, wakeup, claim.fence):
        report = handler.run(claim, dispatcher.store.settings.limits)
        _report(dispatcher, wakeup, claim.fence, report)


def _claim(work: UnitOfWork, wakeup: RunJob, handler: Handler | None, store: Store, claims: list[Attempt]) -> Outcome:
    claims.clear()  # The transaction may be running for the second time.
    tx, tree = work.tx, work.lock(wakeup.tree)
    waiter = tree.waiter(wakeup.waiter) if tree else None
    if tree is None or waiter is None:
        return None
    if waiter.due_at and waiter.due_at > tx.now:  # Leased, or backing off.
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
        work.step(tree, lambda run: jobs.claim(run, waiter))
        claims.append(claimed(store, tree, waiter, handler.wanted, handler.decimals))
    return None


@contextmanager
def _leased(store: Store, wakeup: RunJob, attempt: int) -> Iterator[None]:
    lease, done = store.settings.job_lease, Event()

    def renew(tx: Transaction) -> bool:
        return outbox.renew_lease(tx, wakeup.tree, wakeup.waiter, attempt, jobs.leased_until(tx.now, lease))

    def keep() -> None:
        while not done.wait(lease / 6):
            with suppress(Unavailable):
                if not store.write(renew):
                    return

    Thread(target=keep, name="orchestrator-lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _report(dispatcher: Dispatcher, wakeup: RunJob, attempt: int, report: Report) -> None:
    try:
        _store_outcome(dispatcher, wakeup, attempt, report, go_on=True)
    except Unavailable:
        raise
    except Exception as error:
        # Losing the outcome would run the task again. The rest of the step gets its own task, which counts crashes.
        log.error("The step after a job of tree number %s crashed. %s", wakeup.tree, described(error))
        _store_outcome(dispatcher, wakeup, attempt, report, go_on=False)


@retry(
    retry=retry_if_exception_type(Unavailable),
    stop=stop_after_delay(REPORT_TIMEOUT),
    wait=wait_fixed(0.5),
    reraise=True,
)
def _store_outcome(dispatcher: Dispatcher, wakeup: RunJob, attempt: int, report: Report, *, go_on: bool) -> None:
    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        waiter = tree.waiter(wakeup.waiter)
        if waiter and jobs.is_current(waiter, attempt):
            work.budget = work.budget if go_on else 0
            work.cautious = work.cautious or attempt > 1  # A held message may have killed the last attempt's worker.
            work.step(tree, lambda run: report(run, waiter))

    first = partial(ordering.before_result, waiter_id=wakeup.waiter, from_outside=False)
    with suppress(NotFound, Halted):  # In a halted tree the lease runs out, and the job runs again.
        dispatcher.on_tree(wakeup.tree, apply, "", first)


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
