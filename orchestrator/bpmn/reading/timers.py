"""Timer definitions. A schedule that is written out is tried here, so that a wrong one stops the deployment."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from orchestrator.bpmn.definitions import CronDialect, Timer, TimerKind
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, text_or_expression
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.bpmn.schedules import first_due, standard_cron
from orchestrator.expressions import constant

# A stored source must read the same at any time and under any settings, so trials use a fixed moment and zone.
TRIAL_TIME = datetime(2030, 1, 1, tzinfo=UTC)
TRIAL_ZONE = ZoneInfo("UTC")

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
    dialect = _cron_dialect(definition) if kind is TimerKind.CYCLE else None
    if schedule.literal is None:
        return Timer(id=timer_id, kind=kind, expression=schedule, cron=dialect)
    if (standard := standard_cron(schedule.literal, dialect)) != schedule.literal:
        schedule = constant(standard)
    try_schedule(definition, kind, standard)
    return Timer(id=timer_id, kind=kind, expression=schedule)


def _cron_dialect(tag: Tag) -> CronDialect | None:
    return CronDialect.QUARTZ if tag.source.is_classic else CronDialect.SPRING if tag.source.is_zeebe else None


def try_schedule(tag: Tag, kind: TimerKind, text: str) -> None:
    try:
        due = first_due(kind, text, TRIAL_TIME, TRIAL_ZONE)
    except ScheduleError as error:
        tag.error(str(error))
        return
    if due is None and re.match(r"R0+/", text, re.IGNORECASE):
        tag.warn(f"{quoted(text)} never fires. Give it at least one repetition.")
