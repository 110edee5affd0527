"""What becomes of the completed steps that compensation may still undo."""

from dataclasses import replace

from orchestrator.bpmn.definitions import Activity, Node, Process, scopes_around
from orchestrator.engine.flow.compensation import undo_of
from orchestrator.engine.migration.context import Context
from orchestrator.engine.migration.scopes import Scopes
from orchestrator.engine.run import Run
from orchestrator.engine.state.element_state import Undo
from orchestrator.engine.state.entities import Record, Role, Shelf, Track
from orchestrator.engine.state.tree import PAGE


def carry_over(run: Run, scope: Track, context: Context, scopes: Scopes, owner: int) -> None:
    """`owner` is the scope itself, or one that has been dropped from inside it."""
    level = None if scope.role is Role.PROCESS else scope.element_id
    for record in _records(run, owner):
        if (found := _translate(run, context, record)) is None:
            continue
        undo, path = found[0], _below(context.new, found[1], level)
        heir = scope
        # A step belongs to a sub-process that has been added around it, if that is still running.
        while path[1:] and (heir.id, path[0]) in scopes.added:
            heir = run.track(scopes.added[heir.id, path.pop(0)])
        heir.state.compensation.has_records = True
        _replace(run, record, heir.id, replace(undo, activity_id=path[0]))


def carry_over_inner(run: Run, context: Context, owner: int, level: str | None) -> None:
    """For the records that only the compensation event sub-process of the scope `level` can undo."""
    for record in _records(run, owner):
        if found := _translate(run, context, record):
            _replace(run, record, owner, replace(found[0], activity_id=_below(context.new, found[1], level)[0]))


def _records(run: Run, owner: int) -> list[Record]:
    found: list[Record] = []
    while page := run.tree.newest_records(owner, Shelf.UNDO, PAGE, found[-1].position if found else None):
        found += page
    return found


def _replace(run: Run, record: Record, owner: int, undo: Undo) -> None:
    if (owner, undo) != (record.owner, record.undo):
        run.tree.remove_record(record)
        run.tree.add_record(replace(record, owner=owner, undo=undo))
    if undo.job and (job := run.tree.waiter(undo.job)) and (place := job.state.cancelled_job.undo_record):
        job.state.cancelled_job.undo_record = place._replace(owner=owner)


def _translate(run: Run, context: Context, record: Record) -> tuple[Undo, Node] | None:
    """The record with its new handler, and the step that it undoes. None if it is dropped, or is a problem."""
    undo, counterparts = undo_of(record), context.counterparts
    if undo.job and (job := run.tree.waiter(undo.job)):
        run.tree.rename_waiter(job, counterparts.new_id(job.element_id), job.name)
    old_step = _step_of(context.old, undo)
    step, handler = counterparts.node(old_step.id), counterparts.node(undo.handler_id)
    if undo.start_id:
        start = counterparts.node(undo.start_id)
        if not (step and handler and start and start.scope_id == handler.id and handler.scope_id == step.id):
            context.problem(old_step, f"has completed, and {context.target} lacks the sub-process that undoes it.")
            return None
        if undo.inner:
            carry_over_inner(run, context, undo.inner, step.id)
        return replace(undo, handler_id=handler.id, start_id=start.id), step
    if isinstance(step, Activity) and step.compensation_id:
        return replace(undo, handler_id=step.compensation_id), step
    if step:
        run.tree.remove_record(record)
        context.change(step, "has completed, and will not be undone, since it has no handler any more.")
        return None
    if handler and (step := _host_of(context.new, handler.id)):
        return replace(undo, handler_id=handler.id), step
    context.counterpart(old_step, "the means to undo it")
    return None


def _step_of(process: Process, undo: Undo) -> Node:
    handler = process.nodes[undo.handler_id]
    if undo.start_id and handler.scope_id:
        return process.nodes[handler.scope_id]
    named = process.nodes[undo.activity_id]
    is_host = isinstance(named, Activity) and named.compensation_id == handler.id
    return named if is_host else _host_of(process, handler.id) or named


def _host_of(process: Process, handler_id: str) -> Node | None:
    activities = (each for each in process.nodes.values() if isinstance(each, Activity))
    return next((each for each in activities if each.compensation_id == handler_id), None)


def _below(process: Process, step: Node, level: str | None) -> list[str]:
    """The way down to a step from the scope `level`: its sub-processes, and then itself."""
    path = [*scopes_around(process, step), step.id]
    return path[path.index(level) + 1 :] if level in path[:-1] else path[-1:] if level else path
