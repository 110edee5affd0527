"""Running a tree's first step, or the next chunk of a long one."""

from orchestrator.models.wakeups import Advance
from orchestrator.service import halting
from orchestrator.service.work import Again, Busy, Outcome, Work


def advance(work: Work, wakeup: Advance) -> Outcome:
    tree = work.lock(wakeup.tree)
    if tree is None or tree.step is None:
        return None
    if tree.halted:
        return Busy(None)
    if halting.counted(work, tree, again=wakeup.again):
        return Again()
    work.step(tree)
    return None
