"""What comes out of a called process when it completes, and out of activities that an error or escalation leaves."""

from dataclasses import replace

from orchestrator.bpmn.definitions import CANVAS_RESULT, CallActivity, JobTask
from orchestrator.engine import evaluation
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames
from orchestrator.engine.state.entities import Frame, Role, Track, Value
from orchestrator.engine.state.frames import Variables
from orchestrator.values import encode


def hand_back(run: Run, process: Track) -> None:
    """A called process has completed. Output mappings can read all its variables, but only its changes are written."""
    caller = run.parent(process)
    node = run.node(caller)
    if isinstance(node, JobTask):  # Its task has replaced itself with a canvas.
        result = process.local.get(CANVAS_RESULT, Value(None))
        caller.result = {node.job.result_variable: result} if node.job.result_variable else {}
        return
    assert isinstance(node, CallActivity)
    if not (node.outputs or node.into or node.returns_all):
        return
    before = process.own or Variables(run.tree, caller).snapshot()  # Without arguments, compare with the caller's.
    changed = {name: value for name, value in process.local.items() if not _same(value, before.get(name))}
    caller.result = dict(process.local) if node.outputs else changed
    if node.outputs and node.keeps_result:
        caller.state.variables.unchanged = tuple(name for name in process.local if name not in changed)


def _same(new: Value, old: Value | None) -> bool:
    return new is old or (old is not None and encode(new.get()) == encode(old.get()))  # To Python, true equals 1.


def map_early(run: Run, thrower: Track, guarded: Track, payload: Frame, *, leaves_guarded: bool, ends: bool) -> None:
    """Apply the outputs of the activities between a throw and its catch, innermost first, where the model asks for it.

    Unless the event `ends` them, only called processes hand back their variables.
    """
    inner = None
    for track in run.lineage(thrower):
        if track is guarded and not leaves_guarded:
            return
        node = run.node(track) if track.role in (Role.FLOW, Role.ITERATION) and not run.is_loop(track) else None
        called = inner if inner and inner.role is Role.PROCESS else None
        if node and node.maps_when_left and track.active and (ends or called):
            own_result, track.result = track.result, payload if track is thrower else {}
            try:
                if called:
                    hand_back(run, called)
                applying = tuple(each for each in node.outputs if ends or each.of_result)
                unnamed, named = evaluation.outputs(run, track, replace(node, outputs=applying), outside=True)
            finally:
                track.result = own_result
            if isinstance(node, CallActivity) and called and node.returns_all:
                frames.write(run, track, unnamed, named=False)
            frames.write(run, track, named, named=True, outside=True)
        if track is guarded:
            return
        inner = track
