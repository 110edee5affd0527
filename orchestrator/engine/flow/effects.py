"""Evaluating a script that may change variables or its user task, as JUEL's `execution.setVariable` does."""

from dataclasses import replace

from orchestrator.bpmn.definitions import Phase
from orchestrator.engine import evaluation
from orchestrator.engine.events.keys import key_text
from orchestrator.engine.flow import listeners
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames
from orchestrator.engine.state.entities import Frame, Role, Track, Value
from orchestrator.expressions import Expression
from orchestrator.expressions.scope import Effect


def perform(run: Run, track: Track, script: Expression, *, required: bool) -> Value:
    """Nothing is changed unless all of it can be."""
    effects: list[Effect] = []
    plain, run.environment = run.environment, replace(run.environment, effects=effects)
    try:
        result = (evaluation.required if required else evaluation.compute)(run, track, script)
    finally:
        run.environment = plain
    if effects:
        _apply(run, track, script, effects)
    return result


def _apply(run: Run, track: Track, script: Expression, effects: list[Effect]) -> None:
    owner = run.parent(track) if track.role is Role.LISTENER else track
    state = replace(owner.state.listeners)
    outward: Frame = {}
    local: Frame = {}
    for name, (first, *rest) in effects:
        if rest:
            (local if name == "setVariableLocal" else outward)[first] = evaluation.bounded(run, script, rest[0])
        elif state.running not in (Phase.OFFER, Phase.ASSIGNED):
            raise evaluation.failure(
                script, f"calls {name}(), which works only in a task's create or assignment listener."
            )
        elif name == "setAssignee":
            state.assignee = key_text(first)
        elif (person := key_text(first)) is None:
            raise evaluation.failure(script, f"calls {name}() without a name.")
        elif name == "addCandidateUser":
            state.users = tuple(dict.fromkeys((*state.users, person)))
        else:
            state.groups = tuple(dict.fromkeys((*state.groups, person)))
    if track is not owner and state != owner.state.listeners:
        owner.state.listeners = state
        listeners.update_task(run, track)
    # In Camunda 7, an element with no frame of its own shares that of its scope.
    has_frame = owner.role is not Role.FLOW or run.contents(owner) or run.node(owner).inputs
    holder = owner if has_frame else run.scope(owner)
    (holder.own if holder.role is Role.ITERATION else holder.local).update(local)
    frames.announce(run, holder, set(local))
    frames.write(run, track, outward, named=True)
