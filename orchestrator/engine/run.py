"""One transaction's work on one tree: the context that every operation gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from orchestrator.bpmn.definitions import Activity, BoundaryEvent, Contents, Node, StartEvent, SubProcess
from orchestrator.engine.agenda import Agenda, Lane, Operation, Verb
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.element_state import TrackState
from orchestrator.engine.state.entities import Code, Entry, Incident, Instance, Role, Track, Waiter
from orchestrator.engine.state.tree import Tree
from orchestrator.expressions import Environment
from orchestrator.settings import Settings


class Run:
    """Runs one chunk. It begins a step at its trigger's `moment`, or continues the tree's unfinished step.

    `now` is the real time, which is later than `moment` if workers are behind. Only jobs, user tasks and cycles use it.
    """

    def __init__(
        self, tree: Tree, moment: Moment, settings: Settings, budget: int | None = None, now: datetime | None = None
    ) -> None:
        self.tree = tree
        self.agenda = tree.step = tree.step or Agenda()
        self.began = self.agenda.began = self.agenda.began or moment
        self.now: datetime = now or moment.at
        self.settings = settings
        self.limits = settings.limits
        # A chunked step acts as one, so all its expressions and timers see the time at which it began.
        self.environment = Environment(now=self.began.at, zone=settings.zone, limits=settings.limits)
        self.budget = settings.chunk_size if budget is None else budget
        self.steps = 0
        self.left_held = False  # A held message has a subscription, but must wait for an earlier trigger.

    @contextmanager
    def as_of(self, time: datetime) -> Iterator[None]:
        """Have expressions see another time than the step's."""
        environment, self.environment = self.environment, replace(self.environment, now=time)
        try:
            yield
        finally:
            self.environment = environment

    # The agenda

    def then(self, verb: Verb, track: Track, *arguments: Any) -> None:
        """Do this next. Of several calls, the last runs first."""
        self.agenda.add(Lane.NOW, Operation(verb, track.id, arguments, self.steps))

    def queue(self, verb: Verb, track: Track, *arguments: Any, lane: Lane = Lane.READY) -> None:
        self.agenda.add(lane, Operation(verb, track.id, arguments, self.steps))

    def rewind(self, track: Track) -> None:
        """Reset the count towards `max_steps` for the next round, because a long but finite series is no runaway."""
        series = track.state.series
        if series.first_steps is not None:
            self.steps = min(self.steps, series.first_steps)
        series.first_steps = self.steps

    # Finding things

    def track(self, track_id: int | None) -> Track:
        track = None if track_id is None else self.tree.track(track_id)
        if track is None:
            raise LookupError(f"tree {self.tree.id} has no track {track_id}")
        return track

    def parent(self, track: Track) -> Track:
        return self.track(track.parent)

    def lineage(self, track: Track) -> Iterator[Track]:
        """The track and those around it, up to the tree's root."""
        yield track
        while track.parent is not None:
            track = self.parent(track)
            yield track

    def scope(self, track: Track) -> Track:
        """The track of the process, sub-process or loop that a track runs in."""
        parent = self.parent(track)
        return self.parent(parent) if parent.role is Role.BOUNDARY_PATH else parent

    def instance(self, track: Track) -> Instance:
        return self.tree.instance(track.instance)

    def deployed(self, track: Track) -> DeployedProcess:
        return self.tree.instance(track.instance).deployed

    def node(self, track: Track, element_id: str | None = None) -> Node:
        return self.tree.instance(track.instance).deployed.process.nodes[element_id or track.element_id]

    def is_loop(self, track: Track) -> bool:
        """Whether the track stands for a whole loop, as the parent of its iterations."""
        if track.role is not Role.FLOW and track.role is not Role.UNDO:
            return False
        node = self.node(track)
        return isinstance(node, Activity) and node.loop is not None

    def is_guard(self, waiter: Waiter) -> bool:
        """Whether the waiter belongs to a boundary event or event sub-process, and not to its track's own element."""
        track = self.track(waiter.track)
        node = self.node(track, waiter.element_id)
        return isinstance(node, BoundaryEvent | StartEvent) and node.id != track.element_id

    def contents(self, track: Track) -> Contents | None:
        """What lies in the track's scope, if it is a process or a sub-process (for a loop: one iteration)."""
        if track.role is Role.PROCESS:
            return self.deployed(track).process.contents
        node = self.node(track)
        return node.contents if isinstance(node, SubProcess) and not self.is_loop(track) else None

    def label(self, track: Track) -> str:
        return f'process "{track.element_id}"' if track.role is Role.PROCESS else self.node(track).label

    # Tracks

    def spawn(self, parent: Track, element_id: str, role: Role = Role.FLOW) -> Track:
        depth = parent.depth + (role is not Role.BOUNDARY_PATH)
        track = Track(self.tree.next_id(), parent.instance, parent.id, role, element_id, depth)
        parent.children += 1
        self.tree.add_track(track)
        self._count_position(track, +1)
        return track

    def move(self, track: Track, element_id: str) -> None:
        self._count_position(track, -1)
        track.element_id = element_id
        track.state = TrackState()
        self._count_position(track, +1)

    def remove(self, track: Track) -> None:
        """Take a track away without telling its parent."""
        self._count_position(track, -1)
        parent = self.parent(track)
        parent.children -= 1
        if track.state.outliving.outlives_parent:
            outliving = parent.state.outliving
            assert outliving.children is not None
            outliving.children -= 1
        self.tree.remove_track(track)

    def end(self, track: Track) -> None:
        """Take a track away, and let its parent go on if it was the last that the parent waits for."""
        parent = self.parent(track)
        self.remove(track)
        if parent.children == (parent.state.outliving.children or 0):
            self.then(Verb.DRAINED, parent)

    def _count_position(self, track: Track, change: int) -> None:
        # Inclusive joins need to know where the other tracks are. Counting saves loading them.
        if track.role is not Role.FLOW or not self.deployed(track).upstream:
            return
        scope = self.scope(track)
        positions = scope.state.joins.positions
        positions[track.element_id] = positions.get(track.element_id, 0) + change
        if not positions[track.element_id]:
            del positions[track.element_id]
        if scope.state.joins.waiting or scope.state.joins.resetting:
            self.rejoin_later(scope)

    def rejoin_later(self, scope: Track) -> None:
        if not scope.state.joins.check_queued:
            scope.state.joins.check_queued = True
            self.queue(Verb.REJOIN, scope, lane=Lane.JOINS)

    # History and incidents

    def log(self, track: Track, event: str, detail: str | None = None, element_id: str | None = None) -> None:
        self.tree.log(track.instance, Entry(track.id, element_id or track.element_id, event, detail))

    def started(self, track: Track, detail: str | None = None) -> None:
        track.active = True
        self.log(track, "loop_started" if self.is_loop(track) else "started", detail)

    def finished(self, track: Track, event: str = "completed", detail: str | None = None) -> None:
        if track.active:
            track.active = False
            self.log(track, f"loop_{event}" if self.is_loop(track) else event, detail)
            if event == "completed" and track.element_id in self.deployed(track).outcomes:
                self.instance(track).outcome = track.element_id

    def stop(self, track: Track, code: Code, message: str, retry: Operation, element_id: str | None = None) -> None:
        """Stop one track with an incident."""
        label = self.node(track, element_id).label if element_id else self.label(track)
        incident = Incident(
            id=self.tree.next_id(),
            instance=track.instance,
            element_id=element_id or track.element_id,
            code=code,
            message=f"{label}: {message}",
            since=self.now,
            operation=retry._replace(steps=0),
        )
        track.incidents.append(incident.id)
        self.tree.add_incident(incident)
        self.log(track, "incident", code.value, element_id)
