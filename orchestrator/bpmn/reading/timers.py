"""Timer definitions. A schedule that is written out is tried here, so that a wrong one stops the deployment."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from orchestrator.bpmn.definitions import Timer, TimerKind
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, text_or_expression
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.bpmn.schedules import first_due
from orchestrator.expressions import constant

# A stored source must read the same at any time and under any settings, so trials use a fixed moment and zone.
TRIAL_TIME = datetime(2030, 1, 1, tzinfo=UTC)
TRIAL_ZONE = ZoneInfo("UTC")

_WEEKDAY = re.compile(r"(?<![#/\d])\d+")  # Not the week after a #, nor the step after a slash.
_KINDS = {"timeDuration": TimerKind.DURATION, "timeDate": TimerKind.DATE, "timeCycle": TimerKind.CYCLE}


def timer(definition: Tag) -> Timer:
    timer_id = definition.bounded("the id of its timer", definition.id) or definition.at(definition.owner).id
    written = [child for child in definition.children() if child.kind in _KINDS and child.text]
    if len(written) != 1:
        amount = "more than one" if written else "none"
        definition.error(f"it has {amount} of a duration, a date and a cycle. Give it one, such as the duration PT15M.")
        return Timer(id=timer_id, kind=TimerKind.DURATION, expression=NULL)
    kind = _KINDS[written[0].kind]
    schedule = text_or_expression(definition, f"its {kind}", written[0].text) or NULL
    if schedule.literal is not None and kind is TimerKind.CYCLE and definition.source.is_classic:
        schedule = constant(_from_quartz(schedule.literal))
    if schedule.literal is not None:
        try_schedule(definition, kind, schedule.literal)
    return Timer(id=timer_id, kind=kind, expression=schedule)


def _from_quartz(cycle: str) -> str:
    """Camunda 7 and Flowable number the weekdays from Sunday as 1. A 0 shows that the author did not."""
    fields = cycle.split()
    if len(fields) < 6 or not all("1" <= day <= "7" and len(day) == 1 for day in _WEEKDAY.findall(fields[5])):
        return cycle
    fields[5] = _WEEKDAY.sub(lambda day: str(int(day[0]) - 1), fields[5])
    return " ".join(fields)


def try_schedule(tag: Tag, kind: TimerKind, text: str) -> None:
    try:
        due = first_due(kind, text, TRIAL_TIME, TRIAL_ZONE)
    except ScheduleError as error:
        tag.error(str(error))
        return
    if due is None and re.match(r"R0+/", text, re.IGNORECASE):
        tag.warn(f"{quoted(text)} never fires. Give it at least one repetition.")
