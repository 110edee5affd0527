"""Tasks."""

from contextlib import suppress
from datetime import datetime

from orchestrator.bpmn.definitions import DecisionTask, JobTask, Phase, ResultShape, ScriptTask, SendTask, UserTask
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.schedules import due_date_kind, first_due
from orchestrator.dmn.evaluation import decide
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.events import throwing, timers
from orchestrator.engine.events.keys import describe, key_text
from orchestrator.engine.flow import effects, listeners
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.element_state import UserTaskState
from orchestrator.engine.state.entities import Code, Fault, Kind, Track, Value, frame_of
from orchestrator.engine.state.frames import Variables
from orchestrator.expressions import Expression, ExpressionError, to_json


def begin_job(run: Run, track: Track, node: JobTask) -> None:
    jobs.open_job(run, track, node.job)


def begin_send(run: Run, track: Track, node: SendTask) -> None:
    throwing.emit(run, track, node.message)
    run.then(Verb.COMPLETE, track)


def begin_script(run: Run, track: Track, node: ScriptTask) -> None:
    result = effects.perform(run, track, node.expression, required=node.required)
    track.result = {node.result_variable: result} if node.result_variable else {}
    run.then(Verb.COMPLETE, track)


def begin_decision(run: Run, track: Track, node: DecisionTask) -> None:
    decision_id = evaluation.text(run, track, node.decision_id)
    resource = run.deployed(track).resource if node.same_deployment else None
    version = evaluation.whole_number(run, track, node.computed_version) if node.computed_version else node.version
    if (decision := run.tree.find_decision(decision_id, version, resource)) is None:
        which = f" in version {version}" if version else ""
        raise Fault(Code.UNKNOWN_DECISION, f'decision "{decision_id}" is not deployed{which}. Deploy it, then retry.')
    lists = node.lists_hits and decision.table and decision.table.gives_list
    shape = ResultShape.RESULT_LIST if lists else node.result_shape
    try:
        result = to_json(decide(decision, Variables(run.tree, track), run.environment, shape), run.limits)
    except ExpressionError as error:
        raise Fault(Code.EXPRESSION_FAILED, f'decision "{decision_id}" failed: {error}') from None
    if node.result_variable:
        track.result = {node.result_variable: Value(result)}
    else:
        track.result = frame_of(result) if isinstance(result, dict) else {decision_id: Value(result)}
    run.then(Verb.COMPLETE, track)


def begin_user_task(run: Run, track: Track, node: UserTask) -> None:
    if node.listeners and _waits_for_listeners(run, track, node):
        return
    waiter = waiters.new(run, track, Kind.USER_TASK)
    waiter.name = node.name or node.id
    waiter.state.user_task, waiter.due_at = describe_user_task(run, track, node, run.now)
    if node.listeners and Phase.OFFER in track.state.listeners.done:
        waiter.state.user_task = listeners.assigned(track, waiter.state.user_task)
    waiters.add(run, track, waiter)
    timers.count_from_offer(run, track)


def _waits_for_listeners(run: Run, track: Track, node: UserTask) -> bool:
    state = track.state.listeners
    if Phase.OFFER not in state.done:
        listeners.remember_task(track, describe_user_task(run, track, node, run.now)[0])
        if listeners.begin(run, track, Phase.OFFER):
            return True
        state.done += (Phase.OFFER.value,)
    return bool(state.assignee) and listeners.begin(run, track, Phase.ASSIGNED)


def describe_user_task(
    run: Run, track: Track, node: UserTask, offered: datetime
) -> tuple[UserTaskState, datetime | None]:
    """Who it is for, and when it is due."""
    due_at = _due(run, track, node.due, offered) if node.due else None
    state = UserTaskState(
        assignee=evaluation.optional_text(run, track, node.assignee),
        form_key=evaluation.optional_text(run, track, node.form_key),
        candidate_users=tuple(_names(run, track, node.candidate_users)),
        candidate_groups=tuple(_names(run, track, node.candidate_groups)),
    )
    if (priority := _priority(run, track, node.priority)) is not None:
        state.priority = priority
    if (reference := node.form_reference) and (form_id := evaluation.optional_text(run, track, reference.form_id)):
        state.form = run.tree.find_form(form_id, reference, run.deployed(track).resource)
    return state, due_at


def _priority(run: Run, track: Track, expression: Expression | None) -> int | None:
    """It only orders a list, so a value that is no number stops nothing. Camunda 7 allows any range."""
    with suppress(Fault, TypeError, ValueError):
        if expression:
            return max(0, min(int(evaluation.compute(run, track, expression).get()), 100))
    return None


def _names(run: Run, track: Track, expression: Expression | None) -> list[str]:
    if expression is None or (value := evaluation.compute(run, track, expression).get()) is None:
        return []
    items = [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value
    names = [key_text(item) or "" for item in items] if isinstance(items, list) else [""]
    if not all(names):
        raise evaluation.failure(expression, "must be a list of names, or names with commas between them.")
    return names


def _due(run: Run, track: Track, expression: Expression, offered: datetime) -> datetime | None:
    if (text := evaluation.schedule(run, track, expression)) in (None, ""):
        return None
    if not isinstance(text, str):
        raise evaluation.failure(expression, f"must be an ISO 8601 date or duration, but is {describe(text)}.")
    try:
        return first_due(due_date_kind(text), text, offered, run.environment.zone)
    except ScheduleError as error:
        raise timers.unusable(expression, error) from None
