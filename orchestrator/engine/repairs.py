"""What an operator can do to a tree. Each repair leaves a line in the history."""

from datetime import datetime

from orchestrator.engine import frames
from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.run import Run
from orchestrator.engine.state import ROOT, Frame, Incident, Track, Waiter

OPERATOR = "an operator"


def cancel(run: Run) -> None:
    """Cancel the whole tree. This overtakes an unfinished step, except for records that it is handing over."""
    step = run.step
    hand_overs = [operation for operation in step.lanes[Lane.NOW] if operation.verb is Verb.HAND_OVER]
    for operations in step.lanes.values():
        operations.clear()
    step.unoffered, step.offering, step.unreleased = [], None, None
    root = run.track(ROOT)
    root.active = True  # Also where no worker has started it yet, so that its history says how it ended.
    run.then(Verb.TERMINATE, root, OPERATOR)
    step.lanes[Lane.NOW].extendleft(reversed(hand_overs))


def set_variables(run: Run, track: Track, values: Frame) -> None:
    run.log(track, "variables_set", ", ".join(values)[:1000])
    frames.write(run, track, values, named=True)


def retry(run: Run, incident: Incident) -> None:
    track = run.track(incident.operation.track)
    track.incidents.remove(incident.id)
    run.tree.remove_incident(incident.id)
    run.log(track, "retried", incident.code.value, incident.element_id)
    run.step.add(Lane.READY, incident.operation)


def reschedule(run: Run, timer: Waiter, due_at: datetime) -> None:
    timer.due_at = due_at
    run.log(run.track(timer.track), "rescheduled", due_at.isoformat(), timer.element_id)
