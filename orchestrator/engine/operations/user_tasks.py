"""Changes to a user task that stays open."""

from orchestrator.engine.flow import listeners
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Waiter, frame_of
from orchestrator.values import Document


def assign(run: Run, waiter: Waiter, user: str | None) -> None:
    waiter.state.user_task.assignee = user
    track = run.track(waiter.track)
    run.log(track, "assigned" if user else "released", user)
    listeners.note_assignment(run, track, waiter.state.user_task)


def save_draft(waiter: Waiter, answers: Document) -> None:
    waiter.frame = frame_of(answers)
