"""What a transaction tells the dispatcher, and what the dispatcher tells its next attempt."""

from dataclasses import dataclass, field
from enum import Enum, auto

from orchestrator.engine.moments import Moment
from orchestrator.models.scheduling.wakeups import Deliver, Wakeup


@dataclass(frozen=True, slots=True)
class Again:
    """There is more to do, in another transaction."""


@dataclass(frozen=True, slots=True)
class Busy:
    """The tree is in the middle of a chunked step. Without a tree, it is halted or some row is locked for long."""

    tree: int | None


@dataclass(frozen=True, slots=True)
class First:
    """Something that happened earlier must take effect first."""

    wakeup: Wakeup
    until: Moment | None = None  # No more of a tree's timers need fire than are due by then.
    optional: bool = False  # If it cannot be done now, go on without it.
    group: int = 0  # Set if it is just the oldest of that group's earlier triggers.
    then: tuple[Wakeup, ...] = ()  # More that must, to be done in this order without asking again.


Outcome = Again | Busy | First | None  # None is done.


class Waits(Enum):
    ALL = auto()
    NECESSARY = auto()
    NOTHING = auto()


@dataclass(slots=True)
class Permit:
    """What the attempts at one trigger have settled about its order."""

    until: Moment | None = None
    waits: Waits = Waits.ALL
    backlog: int = 0  # Its group, if that is behind.
    routed: set[int] = field(default_factory=set)  # Messages that it has let go first.


class Overtook(Exception):
    """A step has opened a subscription for earlier messages that nobody has routed yet. It is rolled back."""

    def __init__(self, messages: list[Deliver]) -> None:
        self.messages = messages  # Oldest first.
