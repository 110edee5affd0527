"""Running a tree's first step, or the next chunk of a long one."""

from orchestrator.models.scheduling import outbox
from orchestrator.models.scheduling.wakeups import Advance
from orchestrator.service.runtime import failures, ordering
from orchestrator.service.runtime.outcomes import Again, Busy, Outcome
from orchestrator.service.runtime.unit_of_work import PAUSE, UnitOfWork


def advance(work: UnitOfWork, wakeup: Advance) -> Outcome:
    tree = work.lock(wakeup.tree)
    if tree is None or tree.step is None:
        return None
    if tree.halted:
        return Busy(None)
    if waiting := ordering.before_start(work, tree):
        return waiting
    if failures.counted_first(work, tree, lost=wakeup.again):
        return Again()
    work.step(tree)
    return None


def put_off(work: UnitOfWork, wakeup: Advance) -> None:
    outbox.put_off_start(work.tx, wakeup.tree, work.tx.now + PAUSE)
