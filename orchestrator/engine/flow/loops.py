"""Multi-instance activities and standard loops.

The track that enters the activity stands for the whole loop, and each iteration is a child of it. The loop's track
holds only counters, so a step costs the same among ten iterations or a million. The input collection is stored in
pages, and each output in a record of its own. The outputs are collected when the loop completes.
"""

from itertools import islice
from typing import Any

from orchestrator.bpmn.definitions import Activity, MultiInstance, Phase, Signal, StandardLoop
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.events import throwing
from orchestrator.engine.events.keys import describe
from orchestrator.engine.flow import compensation, detaching, listeners
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames, waiters
from orchestrator.engine.state.entities import Frame, Record, Role, Shelf, Track, Value, frame_of
from orchestrator.engine.state.frames import COUNTER
from orchestrator.engine.state.tree import PAGE

ITEMS_PER_PAGE = 50
RESULTS_ON_TRACK = 100  # More names than this move from the loop's track to a record.


def loop_of(run: Run, track: Track) -> MultiInstance | StandardLoop:
    node = run.node(track)
    assert isinstance(node, Activity)
    assert node.loop is not None
    return node.loop


def index_of(iteration: Track) -> int:
    index = iteration.state.iteration.index
    assert index is not None
    return index


def _total(track: Track) -> int:
    """The number of a multi-instance activity's iterations."""
    total = track.state.loop.total
    assert total is not None
    return total


def begin(run: Run, track: Track) -> None:
    loop, state = loop_of(run, track), track.state.loop
    if isinstance(loop, MultiInstance):
        runs = state.total = _lay_out(run, track, loop)
    else:
        runs = _repeats(run, track, loop, first=True)
    visit = state.visit = run.tree.next_id()
    state.begun = state.finished = 0
    if isinstance(loop, MultiInstance) and runs:
        _show_counts(run, track, loop)
        if loop.output_collection and runs <= loop.shows_outputs_up_to:
            track.local[loop.output_collection] = Value([None] * runs)
    if not runs:
        run.then(Verb.GATHER, track)
    elif len(run.agenda.lanes[Lane.READY]) < PAGE:
        run.then(Verb.SPAWN, track, visit)
    else:
        run.queue(Verb.SPAWN, track, visit, lane=Lane.SPAWNS)


def _lay_out(run: Run, track: Track, loop: MultiInstance) -> int:
    """Store the input collection as it is now, and return the number of iterations."""
    source = loop.collection or loop.cardinality
    assert source is not None
    items = evaluation.compute(run, track, source).get() if loop.collection else []
    if not isinstance(items, list):
        raise evaluation.failure(source, f"must be a list, but is {describe(items)}.")
    total = len(items) if loop.collection else evaluation.whole_number(run, track, source)
    if total > run.limits.max_iterations:
        raise evaluation.failure(source, f"asks for more iterations than {run.limits.describe('max_iterations')}.")
    if loop.item:
        run.tree.add_records(_page(track, items, first) for first in range(0, len(items), ITEMS_PER_PAGE))
    return total


def _page(track: Track, items: list[Any], first: int) -> Record:
    frame = {str(index): Value(item) for index, item in enumerate(items[first : first + ITEMS_PER_PAGE], first)}
    return Record(track.id, Shelf.ITEMS, first // ITEMS_PER_PAGE, frame)


def _repeats(run: Run, track: Track, loop: StandardLoop, *, first: bool) -> bool:
    """`track` is the loop's before the first iteration, and afterwards the iteration that has just finished."""
    done = 0 if first else index_of(track) + 1
    if loop.maximum is not None and done >= loop.maximum:
        return False
    if first and not loop.test_before:
        return True
    if loop.condition is None:
        return loop.maximum is not None
    return evaluation.holds(run, track, loop.condition, {COUNTER: Value(done)})


def spawn(run: Run, track: Track, visit: int) -> None:
    """Begin the next iteration, or the next page of them, unless that visit of the loop is over."""
    state = track.state.loop
    if state.visit != visit:
        return
    loop = loop_of(run, track)
    count = 1
    if isinstance(loop, MultiInstance):
        run.rewind(track)
        count = 1 if loop.sequential else min(PAGE, _total(track) - state.begun)
    for index in range(state.begun, state.begun + count):
        iteration = run.spawn(track, track.element_id, Role.ITERATION)
        iteration.state.iteration.index = index
        iteration.own = _locals(run, track, loop, index)
        run.queue(Verb.ENTER, iteration)
    state.begun += count
    if isinstance(loop, MultiInstance) and not loop.sequential and state.begun < _total(track):
        run.queue(Verb.SPAWN, track, visit, lane=Lane.SPAWNS)


def _locals(run: Run, track: Track, loop: MultiInstance | StandardLoop, index: int) -> Frame:
    if isinstance(loop, StandardLoop):
        return {COUNTER: Value(index + 1)}
    own = {COUNTER: Value(index + loop.first_counter)}
    if loop.index_variable:
        own[loop.index_variable] = Value(index)
    if loop.item and loop.collection:
        page = run.tree.record(track.id, Shelf.ITEMS, index // ITEMS_PER_PAGE)
        assert page is not None
        own[loop.item] = page.frame[str(index)]
        if index + 1 == _total(track) or (index + 1) % ITEMS_PER_PAGE == 0:
            run.tree.remove_record(page)
    if loop.output_element and loop.output_element.variable:
        own.setdefault(loop.output_element.variable, Value(None))
    return own


def iterated(run: Run, iteration: Track, may_signal: bool = False) -> None:
    """An iteration's activity has completed."""
    track, loop = run.parent(iteration), loop_of(run, iteration)
    if listeners.begin(run, iteration, Phase.END):
        return
    if isinstance(loop, StandardLoop):
        decided = not _repeats(run, iteration, loop, first=False)
        run.then(Verb.NEXT, iteration, decided)
        return
    if not may_signal and any(isinstance(each.event, Signal) for each in loop.events):
        run.queue(Verb.ITERATED, iteration, True, lane=Lane.SIGNALS)
        return

    counters = _counters(track, loop)
    output = evaluation.part(run, iteration, loop.output_element) if loop.output_element else None
    shown = _outputs_so_far(track, loop, index_of(iteration), output)
    counters |= shown
    decided = bool(loop.completion_condition and evaluation.holds(run, iteration, loop.completion_condition, counters))
    events = [
        index
        for index, event in enumerate(loop.events)
        if not (event.first_only and track.state.loop.finished)
        and (event.condition is None or evaluation.holds(run, iteration, event.condition, counters))
    ]

    if output and loop.output_collection:
        run.tree.add_record(Record(track.id, Shelf.OUTPUTS, index_of(iteration), {"": output}))
    track.local |= shown
    count_finished(run, iteration)
    after_events(run, iteration, events, decided, Lane.NOW)


def _outputs_so_far(track: Track, loop: MultiInstance, index: int, output: Value | None) -> Frame:
    """With this iteration's, if the loop shows them."""
    name = loop.output_collection
    outputs = track.local[name].get() if name in track.local and name and output else None
    if not (name and output and isinstance(outputs, list)):
        return {}
    return {name: Value([*outputs[:index], output.get(), *outputs[index + 1 :]])}


def _show_counts(run: Run, track: Track, loop: MultiInstance) -> None:
    if loop.shows_counts:
        total, state = _total(track), track.state.loop
        active = 1 if loop.sequential else total - state.finished - state.cancelled
        counts = {"nrOfInstances": total, "nrOfCompletedInstances": state.finished, "nrOfActiveInstances": active}
        track.local |= frame_of(counts)
        frames.announce(run, track, set(counts))


def count_finished(run: Run, iteration: Track) -> None:
    """Count a multi-instance iteration, and keep its results for when the loop completes."""
    track = run.parent(iteration)
    private = frames.private_names(run, iteration)
    track.result.update((name, value) for name, value in iteration.own.items() if name not in private)
    if len(track.result) > RESULTS_ON_TRACK:
        run.tree.add_record(Record(track.id, Shelf.RESULTS, run.tree.next_id(), track.result))
        track.result, track.state.loop.spilled = {}, True
    track.state.loop.finished += 1
    if isinstance(loop := loop_of(run, track), MultiInstance):
        _show_counts(run, track, loop)


def after_events(run: Run, iteration: Track, events: list[int], decided: bool, lane: Lane) -> None:
    # One operation at a time, so that an event which fails holds its iteration until `retry`.
    if events:
        run.queue(Verb.ANNOUNCE, iteration, events, decided, lane=lane)
    else:
        run.queue(Verb.NEXT, iteration, decided, lane=lane)


def _counters(track: Track, loop: MultiInstance) -> Frame:
    """What a completion condition can count, with the iteration that has just finished, under each engine's names."""
    total, finished = _total(track), track.state.loop.finished + 1
    cancelled = track.state.loop.cancelled
    active = 0 if loop.sequential else total - finished - cancelled
    counts = {"Instances": total, "CompletedInstances": finished, "ActiveInstances": active}
    names = {prefix + name: count for prefix in ("numberOf", "nrOf") for name, count in counts.items()}
    return frame_of(names | {"numberOfTerminatedInstances": cancelled})


def announce(run: Run, iteration: Track, events: list[int], decided: bool) -> None:
    """Throw the first of these events of the loop's `behavior`."""
    loop = loop_of(run, iteration)
    assert isinstance(loop, MultiInstance)
    throwing.emit(run, iteration, loop.events[events[0]].event)
    after_events(run, iteration, events[1:], decided, Lane.READY)  # After the tracks that the event has started.


def advance(run: Run, iteration: Track, decided: bool) -> None:
    """Take a finished iteration away, and go on with the next one or with the end of the loop."""
    track, loop = run.parent(iteration), loop_of(run, iteration)
    if detaching.is_needed(iteration):
        detaching.detach(run, iteration)
    else:
        run.remove(iteration)
    state = track.state.loop
    if iteration.state.iteration.index is None:  # It stands in for one that an operator has cancelled.
        state.cancelled += 1
    if decided or (state.begun == state.total and not track.children):
        state.visit = None
        run.then(Verb.GATHER, track)
        if track.children:
            run.then(Verb.CLEAR, track, track.element_id)
    elif isinstance(loop, StandardLoop) or loop.sequential:
        assert state.visit is not None
        run.then(Verb.SPAWN, track, state.visit)


def gather(run: Run, track: Track) -> None:
    """The loop completes: its iterations' results and its output collection are published."""
    loop = loop_of(run, track)
    waiters.settle(run, track, by=track.element_id)
    run.then(Verb.LEAVE, track)
    if isinstance(loop, MultiInstance):
        track.local, results = {}, Frame()
        if track.state.loop.spilled:
            for record in run.tree.take_records(track.id, Shelf.RESULTS):
                results |= record.frame
        frames.write(run, track, results | track.result, named=False)
        if loop.output_collection:
            outputs: list[Any] = [None] * _total(track)
            for record in run.tree.take_records(track.id, Shelf.OUTPUTS):
                outputs[record.position] = record.frame[""].get()
            frames.write(run, track, {loop.output_collection: Value(outputs)}, named=False)
        if track.state.loop.begun < _total(track):
            for _ in run.tree.take_records(track.id, Shelf.ITEMS):
                pass
    track.result = {}
    run.finished(track)
    compensation.pass_on(run, track, interrupted=False)


def discard_page(run: Run, track: Track) -> bool:
    """Drop some of a cancelled loop's records. True if more may remain."""
    if track.state.loop.total is None:
        return False
    shelves = (Shelf.ITEMS, Shelf.OUTPUTS, Shelf.RESULTS)
    records = list(islice((each for shelf in shelves for each in run.tree.newest_records(track.id, shelf, PAGE)), PAGE))
    run.budget -= len(records)
    for record in records:
        run.tree.remove_record(record)
    return len(records) == PAGE
