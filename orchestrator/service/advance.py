"""Running a tree's first step, or the next chunk of a long one."""

from orchestrator.models.wakeups import Advance
from orchestrator.service.work import Outcome, Work


def advance(work: Work, wakeup: Advance) -> Outcome:
    work.cautious = work.cautious or wakeup.again
    tree = work.lock(wakeup.tree)
    if tree and tree.step:
        work.step(tree)
    return None
