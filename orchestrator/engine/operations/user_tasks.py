"""Changes to a user task that stays open."""

from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Waiter, frame_of
from orchestrator.values import Document


def assign(run: Run, waiter: Waiter, user: str | None) -> None:
    waiter.state.user_task.assignee = user
    run.log(run.track(waiter.track), "assigned" if user else "released", user)


def save_draft(waiter: Waiter, answers: Document) -> None:
    waiter.frame = frame_of(answers)
