"""The beginning and the end of an instance."""

from orchestrator.engine.agenda import Agenda, Lane, Operation, Verb
from orchestrator.engine.events import subscriptions
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.outcomes import is_error_end
from orchestrator.engine.run import Run
from orchestrator.engine.state.element_state import StartTrigger, TrackState
from orchestrator.engine.state.entities import ROOT, Frame, Instance, InstanceState, Role, Track, frame_of
from orchestrator.engine.state.tree import Tree


def process_track(instance: Instance, variables: Frame, caller: Track | None = None) -> Track:
    parent, depth = (caller.id, caller.depth + 1) if caller else (None, 0)
    process_id = instance.deployed.process.id
    return Track(instance.number, instance.number, parent, Role.PROCESS, process_id, depth, local=variables)


def add_first_step(
    tree: Tree, variables: Frame, entry: tuple[str, int] | None = None, payload: Frame | None = None
) -> None:
    """Give a new tree its first step, without running it. `entry` is the element and event that started it."""
    track = process_track(tree.instance(ROOT), variables)
    if entry:
        track.state.scope.trigger, track.result = StartTrigger(*entry), payload or {}
    tree.add_track(track)
    tree.step = Agenda()
    tree.step.add(Lane.READY, Operation(Verb.ENTER, track.id))


def start_by_message(run: Run, envelope: Envelope) -> None:
    """Hand the starting message to a tree that has just been created."""
    process = run.track(ROOT)
    process.result = frame_of(envelope.payload)
    trigger = process.state.scope.trigger
    assert trigger is not None
    run.log(process, "received", envelope.id, trigger.element_id)
    subscriptions.learn_from_envelope(run, process, envelope)


def close(run: Run, process: Track, state: InstanceState) -> None:
    instance = run.instance(process)
    instance.state, instance.ended_at = state, run.now
    if state is InstanceState.CANCELLED and not is_error_end(
        instance.deployed.process.nodes.get(instance.outcome or "")
    ):
        instance.outcome = None
    if process.parent is not None:
        run.parent(process).children -= 1
    process.role, process.parent, process.state, process.result = Role.ENDED, None, TrackState(), {}
    process.own = {}
