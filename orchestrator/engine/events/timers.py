"""Arming timers. Every arming is a clone of the model's template with a fresh id, so a firing resumes one track."""

import re
from contextlib import suppress
from datetime import datetime

from orchestrator.bpmn.definitions import Timer, TimerKind
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.schedules import first_due, next_due, single_due, standard_cron
from orchestrator.engine import evaluation
from orchestrator.engine.events.keys import describe
from orchestrator.engine.moments import opening
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.element_state import Cycle, Schedule
from orchestrator.engine.state.entities import Fault, Kind, Track, Waiter
from orchestrator.expressions import Expression


def clone_id(tree: int, waiter_id: int) -> str:
    return f"timer-{tree}-{waiter_id}"


def arm(run: Run, track: Track, element_id: str, template: Timer) -> Waiter:
    waiter = waiters.new(run, track, Kind.TIMER, element_id)
    timer = template.clone(clone_id(run.tree.id, waiter.id))
    state = waiter.state.timer
    state.clone_id = timer.id
    waiter.due_at, state.cycle = schedule(run, track, timer)
    if run.now > run.began.at and run.is_guard(waiter):
        with suppress(Fault), run.as_of(run.now):
            due_at, cycle = schedule(run, track, timer)
            if due_at and due_at != waiter.due_at:
                state.if_offered = Schedule(due_at, cycle)
    return waiter


def schedule(run: Run, track: Track, timer: Timer) -> tuple[datetime | None, Cycle | None]:
    """The first due time, and for a cycle what its later ones follow from."""
    text, now = evaluation.schedule(run, track, timer.expression), run.environment.now
    if not isinstance(text, str):
        raise evaluation.failure(timer.expression, f"must be an ISO 8601 {timer.kind}, but is {describe(text)}.")
    text = standard_cron(text, timer.cron)
    try:
        due_at = first_due(timer.kind, text, now, run.environment.zone)
    except ScheduleError as error:
        raise unusable(timer.expression, error) from None
    return due_at, Cycle(text, now) if timer.kind is TimerKind.CYCLE else None


def count_from_offer(run: Run, track: Track) -> None:
    """A job or user task is being opened. The timers that this step has armed around it count from the real time.

    Otherwise an outage would use up the time for work that nobody could have begun.
    """
    if run.now <= run.began.at:
        return
    for around in run.lineage(track):
        for timer in run.tree.waiters_of(around) if around.waiters else ():
            state = timer.state.timer
            if (offered := state.if_offered) and opening(timer) == run.began:
                state.cycle, state.if_offered = offered.cycle, None
                run.tree.move_timer(timer, offered.due_at)


def unusable(expression: Expression, error: ScheduleError) -> Fault:
    """The error quotes the text that it could not read, which here may come from a payload."""
    cause = re.sub(r'".*"', "its value", str(error), count=1)
    return evaluation.failure(expression, f"cannot be used: {cause}")


def successor(run: Run, track: Track, fired: Waiter) -> Waiter | None:
    """The clone for a cycle's next occurrence. Those missed while workers were down count as used."""
    if (cycle := fired.state.timer.cycle) is None:
        return None
    planned = fired.state.timer.planned  # An occurrence that was moved forward is used too.
    used_until = max(run.now, planned) if planned else run.now
    try:
        due_at = next_due(cycle.text, cycle.armed_at, run.environment.zone, used_until)
    except ScheduleError:  # Past the end of the calendar.
        return None
    if due_at is None:
        return None
    waiter = waiters.new(run, track, Kind.TIMER, fired.element_id)
    waiter.event, waiter.due_at = fired.event, due_at
    waiter.state.timer.clone_id, waiter.state.timer.cycle = clone_id(run.tree.id, waiter.id), cycle
    return waiter


def fire_if_cycle_is_over(run: Run, waiter: Waiter) -> None:
    """For an event that fires only once. A cycle whose occurrences have all passed is then like a date in the past."""
    if waiter.due_at is None and (cycle := waiter.state.timer.cycle):
        waiter.due_at = single_due(TimerKind.CYCLE, cycle.text, cycle.armed_at, run.environment.zone)
