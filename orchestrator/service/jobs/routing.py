"""A job that has reached a worker and does not run yet: it is routed by its arguments, or waits for its rate limit."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

from orchestrator.engine.state.frames import Variables
from orchestrator.models.instances import trees
from orchestrator.models.scheduling import outbox
from orchestrator.models.scheduling.wakeups import RunJob
from orchestrator.models.transaction import Transaction
from orchestrator.service.jobs.signatures import SignatureJob, signature_job
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document

Inputs = Document | SignatureJob


def route_by_arguments(
    dispatcher: Dispatcher, job: RunJob, wanted: frozenset[str] | None, route_for: Callable[[Inputs], str]
) -> None:
    """Publish the job again, to where `route_for` sends these variables. That runs outside a transaction."""

    def read(tx: Transaction) -> Inputs | None:
        tree = trees.view(tx, [job.tree]).get(job.tree)
        if tree is None or (waiter := tree.waiter(job.waiter)) is None:
            return None
        track = None if waiter.state.job.attempt else tree.track(waiter.track)
        frame = Variables(tree, track).snapshot() if track else waiter.frame
        if signature := signature_job(dispatcher.store, tree, waiter, frame):
            return signature
        return {name: value.get() for name, value in frame.items() if wanted is None or name in wanted}

    if (variables := dispatcher.store.read(read)) is not None:
        route = route_for(variables)
        dispatcher.transact(partial(_store_route, job, route))
        dispatcher.wakeups.append(replace(job, route=route))


def _store_route(job: RunJob, route: str, work: UnitOfWork) -> None:
    """The job leaves its tree's window, so that a slow queue holds up no job for another."""
    if tree := work.lock(job.tree):
        outbox.route_job(work.tx, job.tree, job.waiter, route)
        tree.waiters.job_window.note_room_for(job.type)


def put_off(dispatcher: Dispatcher, job: RunJob, seconds: float) -> bool:
    pause = timedelta(seconds=seconds)
    return dispatcher.transact(lambda work: outbox.put_off_job(work.tx, job.tree, job.waiter, work.tx.now + pause))
