"""The kinds of work that a row can have waiting. Each becomes one Celery task, which carries ids and never data.

`again` says that an earlier task for the same work was lost, perhaps with its worker.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Advance:
    """Run the step that a tree has begun, or has been given as its first."""

    tree: int
    again: bool = False
    first: bool = field(default=False, compare=False)  # It was published as the tree was created.


@dataclass(frozen=True, slots=True)
class Deliver:
    """Route a message. With `if_pending`, there is nothing to do once it is held."""

    message: int
    again: bool = False
    if_pending: bool = False


@dataclass(frozen=True, slots=True)
class DeliverRange:
    """Deliver the messages from one number to another, which were accepted together."""

    first: int
    last: int


@dataclass(frozen=True, slots=True)
class RecheckHeld:
    """Look again at held messages, which may have a receiver by now, or have expired."""

    messages: Sequence[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "messages", tuple(self.messages))  # JSON gives a list, which has no hash.


@dataclass(frozen=True, slots=True)
class Broadcast:
    """Find the trees that a signal is owed to, from one waiter on."""

    signal: int
    after: int = 0
    again: bool = False
    notified: int = 0  # That waiter's tree, which has its task already.


@dataclass(frozen=True, slots=True)
class Notify:
    """Give a signal to one tree."""

    signal: int
    tree: int
    again: bool = False


@dataclass(frozen=True, slots=True)
class Fire:
    """Fire a tree's timers that are due."""

    tree: int
    again: bool = False


@dataclass(frozen=True, slots=True)
class StartByTimer:
    start_event: int


@dataclass(frozen=True, slots=True)
class RunJob:
    tree: int
    waiter: int
    type: str
    route: str | None = None  # Where a router function has sent it, or the options of its signature.


@dataclass(frozen=True, slots=True)
class Sweep:
    """Enqueue again what was enqueued before a tick and is still undone: one job type, or else all other work."""

    before: int
    job_type: str | None = None
    route: str | None = None


@dataclass(frozen=True, slots=True)
class Prune:
    """Delete one batch of what ended before a tick."""

    before: int
    stage: str = "trees"
    after: int = 0


@dataclass(frozen=True, slots=True)
class RunBatch:
    """Serve the next chunk of a batch's items, unless that turn is over."""

    batch: int
    turn: int = 0
    again: bool = False


@dataclass(frozen=True, slots=True)
class RunHook:
    call: int
    task: str


Wakeup = (
    Advance
    | Deliver
    | DeliverRange
    | RecheckHeld
    | Broadcast
    | Notify
    | Fire
    | StartByTimer
    | RunJob
    | Sweep
    | Prune
    | RunBatch
    | RunHook
)
