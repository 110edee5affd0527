"""Variables that an operator sets, and how they combine with what a track has copied or will publish.

- A value that is set from a track goes where a payload would. Inside an iteration it stays there until the loop ends.
- The latest correction wins: setting a name on the instance withdraws the tracks' earlier corrections of that name.
- A retry evaluates the element's input mappings again, except for the locals that were corrected from its track.
"""

from collections.abc import Set

from orchestrator.bpmn.definitions import EventSubProcess
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames
from orchestrator.engine.state.entities import Frame, Record, Role, Shelf, Track

_AFTER_INPUTS = (Verb.ARM, Verb.BEGIN, Verb.THROW)


def set_variables(run: Run, track: Track, values: Frame) -> None:
    run.log(track, "variables_set", ", ".join(values)[:1000])
    # A payload whose output mapping has failed is still on the track, and may be what needs correcting.
    unwritten = {name: value for name, value in values.items() if name in track.result and not run.is_loop(track)}
    track.result |= unwritten
    written = {name: value for name, value in values.items() if name not in unwritten}
    frames.write(run, track, written, named=False)

    process, around = run.track(track.instance), list(frames.outward(run.tree, track))
    _withdraw(run, process, {name for name, value in written.items() if process.local.get(name) is value})
    for name, value in written.items():
        for depth, holder in enumerate(around[:-1]):
            if holder.local.get(name) is value:
                _note(process, holder, name)
            elif holder.own.get(name) is value and _publishes(run, holder, name):
                for each in around[depth:-1]:  # It passes through each of these on its way to the instance.
                    if run.is_loop(each) or _publishes(run, each, name):
                        _note(process, each, name)


def _publishes(run: Run, track: Track, name: str) -> bool:
    return track.role is Role.ITERATION and name not in frames.private_names(run, track)


def _note(process: Track, track: Track, name: str) -> None:
    ours, all_tracks = track.state.variables, process.state.variables
    ours.corrected = tuple(dict.fromkeys((*ours.corrected, name)))
    all_tracks.corrected_tracks = tuple(dict.fromkeys((*all_tracks.corrected_tracks, track.id)))


def _withdraw(run: Run, process: Track, names: Set[str]) -> None:
    if not names:
        return
    tracks = list(filter(None, map(run.tree.track, process.state.variables.corrected_tracks)))
    for track in tracks:
        state = track.state.variables
        if not (outdated := names & set(state.corrected)):
            continue
        state.corrected = tuple(name for name in state.corrected if name not in outdated)
        if run.is_loop(track):
            _drop_results(run, track, outdated)
        track.own = _without(track.own, {name for name in outdated if _publishes(run, track, name)})
    process.state.variables.corrected_tracks = tuple(each.id for each in tracks if each.state.variables.corrected)


def _drop_results(run: Run, loop: Track, names: Set[str]) -> None:
    loop.result = _without(loop.result, names)
    if loop.state.loop.spilled:
        for old in list(run.tree.take_records(loop.id, Shelf.RESULTS)):
            run.tree.add_record(Record(loop.id, Shelf.RESULTS, run.tree.next_id(), _without(old.frame, names)))


def _without(frame: Frame, names: Set[str]) -> Frame:
    return {name: value for name, value in frame.items() if name not in names}


def map_inputs_again(run: Run, track: Track, retried: Operation) -> None:
    """For an element that has stopped after its input mappings, and before it could do its work. May raise `Fault`."""
    if retried.verb not in _AFTER_INPUTS or retried.arguments or track.children or run.is_loop(track):
        return
    if track.role not in (Role.FLOW, Role.ITERATION, Role.UNDO) or isinstance(node := run.node(track), EventSubProcess):
        return
    before, corrected = track.local, set(track.state.variables.corrected)
    assignments = [each for each in node.inputs if each.target[0] not in corrected]
    # A mapping such as amount = amount must read the variable outside, and not its own earlier result.
    track.local = _without(before, {each.target[0] for each in assignments})
    try:
        fresh = evaluation.inputs(run, track, assignments)
    finally:
        track.local = before
    track.local = before | fresh
