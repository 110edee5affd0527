"""Named points inside transactions, at which a test can run a second transaction to force a race."""

from collections.abc import Callable
from enum import Enum, auto


class Before(Enum):
    MATCH = auto()  # A single message looks for its subscription.
    TREE_LOCK = auto()
    BATCH_LOCK = auto()  # A batch has claimed its messages, and locks their trees.
    CLAIM = auto()  # A message gets its fate.
    HOLD = auto()
    NEW_TREE = auto()
    COMMIT = auto()  # Of a transaction that writes.
    RECHECK = auto()  # A committed transaction looks for what it could not see.


listeners: list[Callable[[Before], None]] = []


def reach(point: Before) -> None:
    for listener in listeners:
        listener(point)
