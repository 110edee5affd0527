"""A timer whose definition has changed. It counts from its first arming, and a cycle keeps its count."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from orchestrator.bpmn.definitions import BoundaryEvent, StartEvent, Timer, TimerKind, events_of
from orchestrator.bpmn.schedules import first_due, next_due
from orchestrator.engine.events import arming, timers
from orchestrator.engine.migration.context import BY, Context
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.element_state import Cycle
from orchestrator.engine.state.entities import Track

_COUNT = re.compile(r"\s*R(\d+)/", re.IGNORECASE)


def reschedule(run: Run, track: Track, context: Context, timer_id: int) -> None:
    timer, zone = run.tree.waiter(timer_id), run.environment.zone
    assert timer is not None
    node, state = run.node(track, timer.element_id), timer.state.timer
    template = events_of(node)[timer.event]
    assert isinstance(template, Timer)
    armed_at = state.cycle.armed_at if state.cycle else timer.since
    with run.as_of(armed_at), arming.as_arm(run, track, node):
        due_at, cycle = timers.schedule(run, track, template)

    limit = _COUNT.match(cycle.text) if cycle else None
    most = int(limit[1]) if limit else 1
    fired = _occurrences_before(state.cycle, state.planned or timer.due_at, zone, most) if state.cycle else 0
    if fired and cycle and not limit:
        due_at = next_due(cycle.text, armed_at, zone, run.now)
    elif fired:
        for _ in range(fired):
            due_at = next_due(cycle.text, armed_at, zone, due_at) if cycle and due_at else None
    state.cycle, state.planned, state.if_offered, timer.due_at = cycle, None, None, due_at
    if not isinstance(node, BoundaryEvent | StartEvent) or node.interrupting:
        timers.fire_if_cycle_is_over(run, timer)

    if timer.due_at is None:
        waiters.close(run, track, timer, BY)
        context.change(node, "has fired as often as it now may, and no longer waits.")
    else:
        run.tree.move_timer(timer, max(timer.due_at, run.now))  # In the past it would overtake earlier triggers.
        overdue = "" if timer.due_at > run.now else ", and is due at once"
        context.change(node, f"gets its new schedule, counted from its arming{overdue}.")


def _occurrences_before(cycle: Cycle, due_at: datetime | None, zone: ZoneInfo, most: int) -> int:
    count, at = 0, first_due(TimerKind.CYCLE, cycle.text, cycle.armed_at, zone)
    while at and (due_at is None or at < due_at) and count < max(most, 1):
        count, at = count + 1, next_due(cycle.text, cycle.armed_at, zone, at)
    return count
