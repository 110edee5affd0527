"""Running a tree's first step, or the next chunk of a long one."""

from orchestrator.models import bells
from orchestrator.models.wakeups import Advance
from orchestrator.service import halting, ordering
from orchestrator.service.work import PAUSE, Again, Busy, Outcome, Work


def advance(work: Work, wakeup: Advance) -> Outcome:
    tree = work.lock(wakeup.tree)
    if tree is None or tree.step is None:
        return None
    if tree.halted:
        return Busy(None)
    if waiting := ordering.before_start(work, tree):
        return waiting
    if halting.counted(work, tree, again=wakeup.again):
        return Again()
    work.step(tree)
    return None


def put_off(work: Work, wakeup: Advance) -> None:
    bells.put_off_start(work.tx, wakeup.tree, work.tx.now + PAUSE)
