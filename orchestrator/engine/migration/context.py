"""What the parts of one migration share. It holds ids and never tracks, which may be loaded anew between pages."""

from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.bpmn.definitions import Node
from orchestrator.engine.migration.counterparts import Counterparts, kind_of
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Track

BY = "a migration"  # What the history and a late message are told has closed something.

Action = Callable[[Run, Track], None]


class Note(NamedTuple):
    element_id: str
    message: str


class Later(NamedTuple):
    track: int
    node: Node | None  # What the problem is about, if the action raises a `Fault`.
    action: Action


class Context:
    def __init__(self, counterparts: Counterparts) -> None:
        self.counterparts = counterparts
        self.old, self.new = counterparts.old.process, counterparts.new.process
        self.target = f"version {counterparts.new.version}"
        self.changes: Counter[Note] = Counter()  # A fan-out makes the same one many times.
        self.problems: Counter[Note] = Counter()
        # What evaluates expressions or opens waiters. It runs once every track and waiter has its new id.
        self.later: deque[Later] = deque()

    def change(self, node: Node, text: str) -> None:
        self.changes[Note(node.id, f"{node.label} {text}")] += 1

    def problem(self, node: Node, text: str) -> None:
        self.problems[Note(node.id, f"{node.label} {text}")] += 1

    def then(self, track: Track, node: Node | None, action: Action) -> None:
        self.later.append(Later(track.id, node, action))

    def counterpart(self, old: Node, stranded: str) -> Node | None:
        """The element that takes over a track. If there is none, that is a problem, which names what is `stranded`."""
        new = self.counterparts.node(old.id)
        if new is not None and kind_of(new) == kind_of(old):
            return new
        cause = f"has no counterpart in {self.target}"
        if new is not None:
            cause = f'is {kind_of(old)}, but "{new.id}" in {self.target} is {kind_of(new)}'
        likely = self.counterparts.likely(old)
        advice = f'If "{likely}" is meant, map "{old.id}" to it.' if likely else "Skip it, or move it elsewhere, first."
        self.problem(old, f"{cause}, so {stranded} would be stranded. {advice}")
        return None
