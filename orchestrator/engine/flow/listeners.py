"""Listeners: scripts and jobs that run at a phase of an element, while its track waits.

They run on a child of that track, so they see its variables, and whatever cancels it cancels them. When the child ends,
the operation that had begun the phase runs again.
"""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.bpmn.definitions import CatchEvent, Phase, ReceiveTask, UserTask, flow_of_phase
from orchestrator.engine.agenda import Verb
from orchestrator.engine.run import Run
from orchestrator.engine.state.element_state import UserTaskState
from orchestrator.engine.state.entities import Kind, Role, Track, Value

_BEGUN_BY: dict[str, Verb] = {
    Phase.START: Verb.ARM,
    Phase.OFFER: Verb.BEGIN,
    Phase.ASSIGNED: Verb.BEGIN,
    Phase.RESULT: Verb.COMPLETE,
}


def _of(run: Run, track: Track) -> Mapping[str, str]:
    return run.deployed(track).process.listeners if track.role is Role.PROCESS else run.node(track).listeners


def are_due(run: Run, track: Track, phase: str) -> bool:
    """Those of a loop run for each iteration, except those of the flow into it."""
    if phase not in _of(run, track) or phase in track.state.listeners.done:
        return False
    return bool(flow_of_phase(phase)) or not run.is_loop(track)


def begin(run: Run, track: Track, phase: str) -> bool:
    """True if the phase has listeners to wait for."""
    if not are_due(run, track, phase):
        return False
    state = track.state.listeners
    state.done = (*state.done, phase)
    _spawn(run, track, phase)
    return True


def _spawn(run: Run, track: Track, phase: str) -> None:
    track.state.listeners.running = phase
    child = run.spawn(track, _of(run, track)[phase], Role.LISTENER)
    show_task(run, child)
    run.then(Verb.ENTER, child)


def note_assignment(run: Run, track: Track, task: UserTaskState) -> None:
    """An open task has a new assignee, or none. It stays open while its listeners run, for one change at a time."""
    if Phase.ASSIGNED in run.node(track).listeners:
        state = track.state.listeners
        remember_task(track, task)
        state.assignments += (task.assignee or "",)
        if not state.running:
            _spawn(run, track, Phase.ASSIGNED)


def _after_assignment(run: Run, track: Track) -> None:
    state = track.state.listeners
    state.assignments = state.assignments[1:]
    if state.assignments:
        _spawn(run, track, Phase.ASSIGNED)
    elif state.has_caught:  # The task was completed meanwhile.
        run.then(Verb.COMPLETE, track)


def go_on(run: Run, track: Track) -> None:
    """The last listener of the running phase has ended."""
    phase, track.state.listeners.running = track.state.listeners.running, None
    assert phase is not None
    if track.state.listeners.assignments:
        _after_assignment(run, track)
    elif flow_id := flow_of_phase(phase):
        run.then(Verb.ENTER, track, flow_id)
    elif phase == Phase.END:
        run.then({Role.PROCESS: Verb.DRAINED, Role.ITERATION: Verb.ITERATED}.get(track.role, Verb.LEAVE), track)
    else:
        run.then(Verb.COMPLETE if track.state.listeners.has_caught else _BEGUN_BY[phase], track)


def forget(run: Run, cancelled: Track) -> None:
    """If a listener is cancelled and its element is not, the element must not go on as if that had ended."""
    if cancelled.role is Role.LISTENER:
        state = run.parent(cancelled).state.listeners
        state.running, state.assignments = None, ()


def pass_start(run: Run, track: Track) -> None:
    """For a track that has migrated. One that waits for its event is past any start listeners that were added."""
    if isinstance(run.node(track), CatchEvent | ReceiveTask) and track.waiters and are_due(run, track, Phase.START):
        track.state.listeners.done += (Phase.START.value,)


def remember_task(track: Track, task: UserTaskState) -> None:
    state = track.state.listeners
    state.assignee, state.users, state.groups = task.assignee, task.candidate_users, task.candidate_groups


def assigned(track: Track, task: UserTaskState) -> UserTaskState:
    """With what its listeners have made of its people."""
    state = track.state.listeners
    return replace(task, assignee=state.assignee, candidate_users=state.users, candidate_groups=state.groups)


def update_task(run: Run, listener: Track) -> None:
    """A listener has changed the people of its task."""
    owner = run.parent(listener)
    state = owner.state.listeners
    if len(state.assignments) == 1:
        state.assignments = (state.assignee or "",)
    for waiter in run.tree.waiters_of(owner):
        if waiter.kind is Kind.USER_TASK:
            waiter.state.user_task = assigned(owner, waiter.state.user_task)
    show_task(run, listener)


def show_task(run: Run, listener: Track) -> None:
    """A user task's own listeners get it as the variable `task`."""
    owner = run.parent(listener)
    state = owner.state.listeners
    if state.running in (Phase.OFFER, Phase.ASSIGNED, Phase.RESULT) and isinstance(node := run.node(owner), UserTask):
        assignee = (state.assignments[0] or None) if state.assignments else state.assignee
        people = {"assignee": assignee, "candidateUsers": [*state.users], "candidateGroups": [*state.groups]}
        listener.own["task"] = Value({"name": node.name, "taskDefinitionKey": node.id, **people})
