"""Giving a new version its start events. A timer whose definition is as it was carries on from the last version."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from orchestrator.bpmn.definitions import Message, Process, Signal, Timer, TimerKind, events_of
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.schedules import first_due, next_due, standard_cron
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.events.keys import key_text
from orchestrator.engine.state.entities import Kind
from orchestrator.errors import ModelError, Problem
from orchestrator.expressions import ExpressionError, to_json, to_schedule
from orchestrator.models.deployments import deployments
from orchestrator.models.deployments.deployments import StartEvent, StartTimer
from orchestrator.models.messages import messages
from orchestrator.models.transaction import Transaction
from orchestrator.service.deployment.checking import Checked


def replace(tx: Transaction, deployed: DeployedProcess, previous: int | None, file: Checked) -> None:
    process = deployed.process
    stored = deployments.lock_start_timers(tx, process.id)
    running = [row for row in stored if row.definition == previous]
    for row in stored:  # An overdue occurrence still starts the version of its time.
        deployments.end_start_timer(tx, row.seq, fires_once_more=row.due_at is not None and row.due_at <= tx.now)

    events = list(_declared(tx, process, file))
    # Those that have kept their id choose first, in case two have the same definition.
    ids = {row.element_id for row in running}
    for event in sorted(events, key=lambda each: each.element_id not in ids):
        if event.kind is Kind.TIMER and (same := _unchanged(tx, process, event, running)):
            running.remove(same)
            events[events.index(event)] = event._replace(
                cycle=same.cycle, armed_at=same.armed_at, due_at=_next_due(tx, same)
            )
    for event in events:
        deployments.add_start_event(tx, process.id, deployed.key, event)


def _unchanged(tx: Transaction, process: Process, event: StartEvent, running: list[StartTimer]) -> StartTimer | None:
    wanted = _definition(process, event.element_id, event.event)
    same = [
        row
        for row in running
        if _definition(tx.catalog.process(row.definition).process, row.element_id, row.event) == wanted
    ]
    return min(same, key=lambda row: row.element_id != event.element_id, default=None)


def _definition(process: Process, element_id: str, index: int) -> tuple[TimerKind, str]:
    timer = events_of(process.nodes[element_id])[index]
    assert isinstance(timer, Timer)
    return timer.kind, timer.expression.text.strip()


def _next_due(tx: Transaction, timer: StartTimer) -> datetime | None:
    if timer.due_at is None or timer.due_at > tx.now:
        return timer.due_at
    with suppress(ScheduleError):  # Past the end of the calendar.
        return next_due(timer.cycle, timer.armed_at, tx.settings.zone, tx.now) if timer.cycle else None
    return None


def _declared(tx: Transaction, process: Process, file: Checked) -> Iterator[StartEvent]:
    environment = messages.environment(tx, tx.now)
    for node in (process.nodes[each] for each in process.entry_ids):
        for index, event in enumerate(events_of(node)):
            if not isinstance(event, Message | Signal | Timer):
                continue
            try:
                source, convert = (event.expression, to_schedule) if isinstance(event, Timer) else (event.name, to_json)
                text = key_text(convert(source.evaluate({}, environment), environment.limits))
                if text is None:
                    raise ExpressionError(f"`{source.text}` gives no text, and a start event sees no variables.")
                if isinstance(event, Timer):
                    text = standard_cron(text, event.cron)
                    cycle = text if event.kind is TimerKind.CYCLE else None
                    due_at = first_due(event.kind, text, tx.now, environment.zone)
                    yield StartEvent(node.id, index, Kind.TIMER, None, cycle, due_at)
                else:
                    yield StartEvent(node.id, index, Kind.MESSAGE if isinstance(event, Message) else Kind.SIGNAL, text)
            except (ExpressionError, ScheduleError) as error:
                problem = Problem("error", node.id, node.line, f"{node.label}: {error}", file.document.file)
                raise ModelError(str(problem), [problem, *file.problems]) from None
