"""Starts, timers and signals that crash their step. After a few attempts the tree is halted, with an incident.

A message can be set aside as `failed`, but none of these can be skipped. A halted tree has a step that no worker runs,
so its timers, signals and jobs wait as they do for any step, until the incident is retried or the instance cancelled.
"""

from datetime import timedelta

from orchestrator.engine import repairs
from orchestrator.models.tree import StoredTree
from orchestrator.service.suspects import MAX_ATTEMPTS
from orchestrator.service.work import Work

SHORTEST_ROUND = 1.0  # Seconds; ample for going from the count to the attempt.


def counted(work: Work, tree: StoredTree, *, again: bool) -> bool:
    """A worker that is killed counts nothing, so an attempt that follows a lost task is counted before it is made.

    True if that has just been done, and has to be committed first.
    """
    now = work.tx.now
    # One attempt per sweep, however many of its tasks lead to this tree.
    last_round = now - timedelta(seconds=max(work.tx.settings.sweep_interval, SHORTEST_ROUND))
    if not again or (tree.attempted_at and tree.attempted_at > last_round):
        work.cautious = work.cautious or tree.attempts > 0
        tree.attempts, tree.attempted_at = 0, None  # Stored only if the step succeeds.
        return False
    if tree.attempts < MAX_ATTEMPTS:
        tree.attempts, tree.attempted_at = tree.attempts + 1, now
    else:
        _halt(work, tree, f"its worker died during each of {MAX_ATTEMPTS} attempts at its next step.")
    return True


def count_crash(work: Work, tree_id: int, error: Exception) -> None:
    tree = work.lock(tree_id)
    if tree is None or tree.halted:
        return
    tree.attempts += 1
    if tree.attempts >= MAX_ATTEMPTS:
        kind = type(error).__name__
        _halt(work, tree, f"each of {MAX_ATTEMPTS} attempts at its next step raised {kind}; see the worker's log.")


def _halt(work: Work, tree: StoredTree, reason: str) -> None:
    began = tree.step.began if tree.step else None
    tree.attempts, tree.attempted_at = 0, None
    work.step(tree, lambda run: repairs.halt(run, reason))
    assert tree.step is not None
    tree.step.began = began  # The timers of a step that has yet to begin count from when it does.
