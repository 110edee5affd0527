"""Reporting on an attempt from outside the code that runs it, which has been killed or is about to be."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from orchestrator.engine.operations import jobs
from orchestrator.errors import NotFound
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.transaction import Transaction
from orchestrator.service.jobs.attempts import Attempt, AttemptId, claimed
from orchestrator.service.jobs.reports import Report
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher, Halted
from orchestrator.service.runtime.unit_of_work import UnitOfWork


def end_lost(
    dispatcher: Dispatcher, lost: AttemptId, wanted: frozenset[str] | None, report: Callable[[Attempt], Report]
) -> None:
    """If the attempt is still the current one, ask for its report, outside any transaction, and store that."""

    def read(tx: Transaction) -> Attempt | None:
        tree = trees.view(tx, [lost.tree]).get(lost.tree)
        waiter = tree.waiter(lost.waiter) if tree else None
        if tree and waiter and jobs.is_current(waiter, lost.fence):
            return claimed(dispatcher.store, tree, waiter, wanted, decimals=False)
        return None

    if attempt := dispatcher.store.read(read):
        with attempt.span():  # The killed process has not exported its own.
            outcome = report(attempt)
        report_on(dispatcher, lost, outcome)


def report_on(dispatcher: Dispatcher, attempt: AttemptId, report: Report) -> None:
    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        waiter = tree.waiter(attempt.waiter)
        if waiter and jobs.is_current(waiter, attempt.fence):
            work.cautious = True  # A held message may be what killed the attempt's process.
            work.step(tree, lambda run: report(run, waiter))

    first = partial(ordering.before_result, waiter_id=attempt.waiter, from_outside=False)
    with suppress(NotFound, Halted):
        dispatcher.on_tree(attempt.tree, apply, "", first)
