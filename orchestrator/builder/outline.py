"""A process as it was written: nested bodies of statements, before they become nodes and flows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.builder.origins import Origin, caller

Attributes = dict[str, str | None]


@dataclass(kw_only=True, eq=False)
class Statement:
    origin: Origin = field(default_factory=caller)


@dataclass(kw_only=True, eq=False)
class Body(Statement):
    """What a `with` statement holds."""

    statements: list[Statement] = field(default_factory=list)


@dataclass(kw_only=True, eq=False)
class Branch(Body):
    """One branch of a `Fork`. Only those of an `Inclusive` have a condition, or are its default."""

    when: str | None = None
    is_default: bool = False


@dataclass(frozen=True, slots=True)
class Timer:
    kind: str  # timeDuration, timeDate or timeCycle.
    text: str


@dataclass(frozen=True, slots=True)
class Message:
    name: str
    key: str | None
    payload_key: str | None


@dataclass(frozen=True, slots=True)
class SentMessage:
    name: str


@dataclass(frozen=True, slots=True)
class Signal:
    name: str


@dataclass(frozen=True, slots=True)
class Condition:
    text: str


@dataclass(frozen=True, slots=True)
class Error:
    code: str | None


@dataclass(frozen=True, slots=True)
class Escalation:
    code: str | None


@dataclass(frozen=True, slots=True)
class Compensate:
    pass


@dataclass(frozen=True, slots=True)
class Terminate:
    """A terminate end event, and what it ends. Which values are allowed depends on the enclosing scope."""

    what: Literal["instance", "scope", "unspecified"]


Trigger = Timer | Message | SentMessage | Signal | Condition | Error | Escalation | Compensate | Terminate


@dataclass(frozen=True, slots=True)
class Source:
    """The expression of an input or an assignment. If `required`, it fails unless a variable that it names exists."""

    text: str
    required: bool = False


@dataclass(frozen=True, slots=True)
class Result:
    """Which variables a payload or result is written to. If both fields are None, every field is written."""

    outputs: dict[str, str] | None = None
    into: str | None = None


@dataclass(kw_only=True, eq=False)
class Node(Statement):
    """One flow node. `extensions` are `zeebe:` elements by name."""

    kind: str
    id: str
    name: str | None = None
    trigger: Trigger | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    extensions: dict[str, Attributes] = field(default_factory=dict)
    form: str | None = None  # The JSON of a form that the file is to hold.
    inputs: dict[str, Source] = field(default_factory=dict)
    result: Result = Result()
    loop: "Loop | None" = None
    body: Body | None = None
    undo: "Node | None" = None
    handlers: list["EventHandler"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Loop:
    sequential: bool
    until: str | None
    variables: Attributes


@dataclass(frozen=True, slots=True)
class EventHandler:
    event: Node
    interrupts: bool
    body: Body


@dataclass(kw_only=True, eq=False)
class Gateway(Statement):
    """A block that becomes gateways. `id` is the one that the caller gave to the first of them."""

    id: str | None = None


@dataclass(kw_only=True, eq=False)
class Choice(Gateway):
    """An `if_` with its `elif_` and `else_` branches. The first whose condition holds is taken."""

    arms: list[tuple[str | None, Body]]


@dataclass(kw_only=True, eq=False)
class Fork(Gateway):
    """Each statement of its body is a branch."""

    body: Body = field(default_factory=Body)


class Parallel(Fork):
    pass


class Inclusive(Fork):
    pass


class FirstOf(Fork):
    pass


@dataclass(kw_only=True, eq=False)
class While(Gateway):
    condition: str
    body: Body


@dataclass(frozen=True, slots=True)
class ConversationKey:
    variable: str
    paths: str | dict[str, str]  # One path for the payloads of all messages, or a path for each message name.
    origin: Origin


@dataclass(slots=True)
class Ids:
    """Readable ids that are valid in XML, each with the line that it was made for."""

    origins: dict[str, Origin] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    def new(self, words: str, origin: Origin) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", words))[:60].lower() or "step"
        stem = f"_{stem}" if stem[0].isdigit() else stem
        candidate = stem
        while candidate in self.origins:
            self._counts[stem] += 1
            candidate = f"{stem}_{self._counts[stem] + 1}"
        self.origins[candidate] = origin
        return candidate

    def copy(self) -> "Ids":
        return Ids(dict(self.origins), self._counts.copy())
