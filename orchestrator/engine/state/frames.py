"""Reading and writing variables.

- Reads go outward through the frames, up to the process.
- A write goes to the nearest frame that has the name, else to the process.
- Parallel iterations never see each other's data. A payload or result stops at the iteration's frame, and so does any
  new name. Only a *named* write, by a mapping or script, reaches an existing outer variable. A loop that
  `shares_variables` has no such rule.
- A compensation handler reads a snapshot, and its writes pass through that, except to an ended iteration's locals.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from orchestrator.bpmn.definitions import Activity, MultiInstance, isolates_iterations
from orchestrator.engine.agenda import Verb
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Frame, Role, Track, Value
from orchestrator.engine.state.tree import Tree

COUNTER = "loopCounter"


def outward(tree: Tree, track: Track | None) -> Iterator[Track]:
    """The track and those around it in its instance."""
    current = track
    while current is not None:
        yield current
        current = None if current.id == current.instance or current.parent is None else tree.track(current.parent)


class Variables(Mapping[str, Any]):
    """What a track sees, under any number of further frames. A value is loaded only when it is read."""

    def __init__(self, tree: Tree, track: Track | None, *overlays: Frame) -> None:
        self._frames = [*overlays, *(frame for each in outward(tree, track) for frame in (each.local, each.own))]

    def without(self, skipped: Frame | None) -> Self:
        self._frames = [frame for frame in self._frames if frame is not skipped]
        return self

    def value(self, name: str) -> Value | None:
        for frame in self._frames:
            if name in frame:
                return frame[name]
        return None

    def snapshot(self) -> Frame:
        return {name: value for frame in reversed(self._frames) for name, value in frame.items()}

    def __getitem__(self, name: str) -> Any:
        if (value := self.value(name)) is None:
            raise KeyError(name)
        return value.get()

    def __contains__(self, name: object) -> bool:
        return any(name in frame for frame in self._frames)

    def __iter__(self) -> Iterator[str]:
        return iter(self.snapshot())

    def __len__(self) -> int:
        return len(self.snapshot())


def write(run: Run, track: Track, values: Frame, *, named: bool, outside: bool = False) -> None:
    """Write outward from a track. `outside` skips the frame of its current activity."""
    changed: dict[Track, set[str]] = {}
    for name, value in values.items():
        owner, frame = _home(run, track, name, value, named, outside)
        frame[name] = value
        changed.setdefault(owner, set()).add(name)
    for owner, names in changed.items():
        announce(run, owner, names)


def _home(run: Run, start: Track, name: str, value: Value, named: bool, outside: bool) -> tuple[Track, Frame]:
    iteration = None
    for track in outward(run.tree, start):
        if name in track.local and not (outside and track is start):
            return track, track.local
        if name in track.own:
            if track.role is not Role.UNDO or name in track.state.variables.private:
                return track, track.own
            track.own[name] = value
        if iteration is None and track.role in (Role.ITERATION, Role.DETACHED) and isolates_iterations(run.node(track)):
            iteration = track
            if not named:
                break
    if iteration:
        return iteration, iteration.own
    process = run.track(start.instance)
    return process, process.local


def private_names(run: Run, track: Track) -> set[str]:
    """The locals that a loop gives to each iteration. They are never published."""
    if track.role is Role.DETACHED:
        return set(track.state.variables.private)
    if track.role is not Role.ITERATION:
        return set()
    node = run.node(track)
    assert isinstance(node, Activity)
    if not isinstance(loop := node.loop, MultiInstance):
        return {COUNTER}
    output = loop.output_element.variable if loop.output_element else None
    return {name for name in (COUNTER, loop.item, loop.index_variable, output) if name}


def announce(run: Run, owner: Track, names: set[str]) -> None:
    """Let conversation keys and conditional events react to changed variables."""
    instance = run.instance(owner)
    deployed = instance.deployed
    for element_id, read in deployed.conditions.items():
        if names.isdisjoint(read):
            continue
        # A change in one iteration concerns only that iteration's conditions, however many siblings it has.
        iterations, depth = iterations_around(run, owner), deployed.loops_around(element_id)
        if depth >= len(iterations):
            within = [condition_key(iterations)] if depth == len(iterations) else []
            run.then(Verb.RETEST, run.track(instance.number), element_id, 0, *within)
    if owner.role is Role.PROCESS and any(rule.key not in instance.conversation for rule in deployed.process.data_keys):
        run.then(Verb.LEARN, owner)


def iterations_around(run: Run, track: Track) -> list[Track]:
    return [each for each in outward(run.tree, track) if each.role is Role.ITERATION]


def condition_key(iterations: list[Track]) -> str:
    return str(iterations[0].id if iterations else 0)
