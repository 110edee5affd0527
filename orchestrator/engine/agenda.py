"""The agenda: the operations that a step has yet to do. It is plain data, so it can be stored between chunks.

Operations wait in lanes, and a lane runs only when those above it are empty:

    now      the rest of the current element, and terminations; last in, first out
    ready    tracks that can move; first come, first served
    joins    inclusive joins, looked at when no track is on its way
    spawns   further iterations; last in, first out, which keeps `ready` short in nested fan-outs
    signals  throws, which wait until every other track has reached its wait
"""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

from orchestrator.engine.moments import Moment


class Verb(StrEnum):
    """Stored with unfinished steps and with incidents: never change a name or the meaning of its arguments."""

    ENTER = auto()
    PREPARE = auto()
    OPEN = auto()
    ARM = auto()
    BEGIN = auto()
    DRAINED = auto()
    COMPLETE = auto()
    LEAVE = auto()
    THROW = auto()
    SIGNAL = auto()
    WAKE = auto()
    RELAY = auto()
    RECEIVE = auto()
    CLEAR = auto()
    TERMINATE = auto()
    LOOP = auto()
    SPAWN = auto()
    ITERATED = auto()
    ANNOUNCE = auto()
    NEXT = auto()
    GATHER = auto()
    ACTIVATE = auto()
    REJOIN = auto()
    COMPENSATE = auto()
    HAND_OVER = auto()
    LEARN = auto()
    REPIN = auto()
    TEST = auto()
    RETEST = auto()
    RESUME = auto()
    SET_ASIDE = auto()
    TAKE_UP = auto()
    UNWIND = auto()


class Operation(NamedTuple):
    verb: Verb
    track: int
    arguments: tuple[Any, ...] = ()
    steps: int = 0  # Elements entered on the way here since the last wait.

    def store(self) -> list[Any]:
        return [self.verb.value, self.track, list(self.arguments), self.steps]


class Lane(StrEnum):
    NOW = auto()
    READY = auto()
    JOINS = auto()
    SPAWNS = auto()
    SIGNALS = auto()


@dataclass(slots=True, eq=False)
class Agenda:
    """What is left of a step, which is all that follows from one trigger. Until it is done, other triggers wait."""

    began: Moment | None = None  # Its trigger's moment, once a worker has taken it up.
    lanes: dict[Lane, deque[Operation]] = field(default_factory=lambda: {lane: deque() for lane in Lane})
    unoffered: list[list[int]] = field(default_factory=list)  # Id ranges of subscriptions to offer held messages to.
    offering: list[int] | None = None  # The range that is being served now.
    withholds_jobs: bool = False  # The store has jobs to enqueue when the step ends.
    halted: bool = False  # It keeps crashing, and waits for an operator.
    suspended_at: datetime | None = None  # If it began while its tree was suspended: since when that was.

    def add(self, lane: Lane, operation: Operation) -> None:
        if lane is Lane.NOW or lane is Lane.SPAWNS:
            self.lanes[lane].appendleft(operation)
        else:
            self.lanes[lane].append(operation)

    def take(self) -> Operation | None:
        for operations in self.lanes.values():
            if operations:
                return operations.popleft()
        return None

    def move_to_front(self, verb: Verb, lane: Lane) -> None:
        """Move a lane's operations with this verb to the front of the agenda, oldest first."""
        for operation in [each for each in self.lanes[lane] if each.verb is verb]:
            self.lanes[lane].remove(operation)
            self.add(Lane.NOW, operation)

    def offer_later(self, waiter_id: int) -> None:
        # Near ids share a range, so that a fan-out of any size is one entry.
        if self.unoffered and self.unoffered[-1][0] <= waiter_id <= self.unoffered[-1][1] + 1000:
            self.unoffered[-1][1] = max(self.unoffered[-1][1], waiter_id)
        else:
            self.unoffered.append([waiter_id, waiter_id])

    @property
    def is_inside_a_page(self) -> bool:
        """Whether tracks are on their way, and a further page of work waits behind them."""
        return bool(self.lanes[Lane.SPAWNS] and (self.lanes[Lane.NOW] or self.lanes[Lane.READY]))

    @property
    def finished(self) -> bool:
        offers = self.unoffered or self.offering
        return not (any(self.lanes.values()) or offers or self.halted)
