"""The shape of a canvas: all that decides its model, and none of its arguments.

The arguments are a list beside the shape. Each class says what it adds to that list, and in which order.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True)
class Call:
    """Adds the call: an object with the task's arguments and options."""

    task: str
    takes_previous: bool


@dataclass(frozen=True, slots=True)
class Wait:
    """Adds an object with the key and the timeout."""

    message: str
    has_key: bool
    has_timeout: bool
    passes_payload: bool


@dataclass(frozen=True, slots=True)
class Sleep:
    """Adds a duration, or a date."""

    until_date: bool = False


@dataclass(frozen=True, slots=True)
class Chain:
    steps: tuple["Shape", ...]


@dataclass(frozen=True, slots=True)
class Loop:
    """Members of one shape. Adds a list with each member's arguments; a member's only argument stands for itself."""

    member: "Shape"
    sequential: bool = False


@dataclass(frozen=True, slots=True)
class Group:
    """Members of several shapes, with a branch for each shape. A branch that is `repeated` is a `Loop` of members.

    Adds what its branches add. If any is repeated, it then adds each member's position among the branches' results.
    """

    branches: tuple["Shape", ...]
    repeated: tuple[bool, ...]


@dataclass(frozen=True, slots=True)
class Linked:
    """A step with callbacks. Adds what the step adds, and then what they do."""

    step: "Shape"
    callbacks: tuple["Shape", ...]


@dataclass(frozen=True, slots=True)
class Guarded:
    """A step with errbacks, likewise. For the header of a chord they are those of its body, and run only once."""

    step: "Shape"
    errbacks: tuple["Shape", ...]
    is_header: bool = False


Shape = Call | Wait | Sleep | Chain | Loop | Group | Linked | Guarded


class Part(NamedTuple):
    shape: Shape
    arguments: list[Any]
