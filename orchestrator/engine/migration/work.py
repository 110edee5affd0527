"""What becomes of an open job or user task."""

from functools import partial

from orchestrator.bpmn.definitions import JobDefinition, Node, UserTask
from orchestrator.engine import evaluation
from orchestrator.engine.elements import tasks
from orchestrator.engine.migration.context import Context
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Track, Waiter
from orchestrator.engine.state.frames import Variables

_USER_TASK_FIELDS = ("assignee", "form_key", "candidate_users", "candidate_groups", "due", "priority")


def carry_over(run: Run, context: Context, track: Track, waiter: Waiter, old: Node, new_inputs: frozenset[str]) -> None:
    new = run.node(track)
    name = (new.name or new.id) if isinstance(new, UserTask) else waiter.name
    if (new.id, name) != (waiter.element_id, waiter.name):
        run.tree.rename_waiter(waiter, new.id, name)
    if isinstance(new, UserTask):
        fields = {each for each in _USER_TASK_FIELDS if getattr(old, each) != getattr(new, each)}
        fields |= {each for each in _USER_TASK_FIELDS if new_inputs & getattr(getattr(new, each), "names", frozenset())}
        fields |= {"form"} if _named_form(old) != _named_form(new) else set()
        if fields:
            context.then(track, new, partial(_update_user_task, waiter_id=waiter.id, node=new, fields=fields))
            context.change(new, f"gets a new {', '.join(sorted(fields)).replace('_', ' ')}.")
        return
    before, after = jobs.job_at(old), jobs.job_at(new)
    if before and after and (new_inputs or (before.type, *_limits(before)) != (after.type, *_limits(after))):
        update = partial(_update_job, context=context, waiter_id=waiter.id, before=before, after=after)
        context.then(track, new, partial(update, new_inputs=new_inputs))


def _named_form(node: Node) -> object:
    reference = getattr(node, "form_reference", None)
    return reference and vars(reference)


def _limits(job: JobDefinition) -> tuple[object, ...]:
    return job.attempts, job.retry_cycle


def _update_user_task(run: Run, track: Track, waiter_id: int, node: UserTask, fields: set[str]) -> None:
    waiter = run.tree.waiter(waiter_id)
    assert waiter is not None
    state, due_at = tasks.describe_user_task(run, track, node, waiter.since)
    for field in fields - {"due"}:
        setattr(waiter.state.user_task, field, getattr(state, field))
    if "due" in fields:
        waiter.due_at = due_at


def _update_job(
    run: Run,
    track: Track,
    context: Context,
    waiter_id: int,
    before: JobDefinition,
    after: JobDefinition,
    new_inputs: frozenset[str],
) -> None:
    waiter, node = run.tree.waiter(waiter_id), run.node(track)
    assert waiter is not None
    state = waiter.state.job
    may_differ = before.type != after.type or new_inputs & after.type.names
    if may_differ and (job_type := evaluation.text(run, track, after.type)) != waiter.name:
        if state.running:
            state.outdated = True
            context.change(node, f'finishes its running attempt. Any further one is a job of the type "{job_type}".')
        else:
            jobs.reopen(run, waiter)
            context.change(node, f'is offered as a job of the type "{job_type}".')
        return
    state.outdated = state.outdated and not may_differ
    if _limits(before) != _limits(after):
        state.attempts = max(jobs.attempts_of(run, track, after), state.counted + (not state.running) - state.granted)
        context.change(node, "gets its new number of attempts.")
    if state.attempt and not state.running:  # Its variables were fixed by its first attempt.
        visible = Variables(run.tree, track).snapshot()
        waiter.frame = waiter.frame | {name: visible[name] for name in new_inputs}
