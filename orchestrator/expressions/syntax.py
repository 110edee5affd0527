"""The syntax tree that FEEL and JUEL share.

Runs of operators, conditions and `else if` are flat, so that a long expression is not a deep one.

Deployments store these classes by name and field; `models/deployments/definition_codec.py` says which changes are safe.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

INPUT = "?"  # The name of the value that a unary test is applied to.


@dataclass_transform(frozen_default=True, eq_default=False)
def node(cls: type[T]) -> type[T]:
    return dataclass(frozen=True, eq=False, repr=False)(cls)


class Node:
    def children(self) -> Iterator["Node"]:
        for part in vars(self).values():
            if isinstance(part, Node):
                yield part
            elif isinstance(part, tuple):
                yield from (item for item in part if isinstance(item, Node))

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in reading order."""
        pending: list[Node] = [self]
        while pending:
            yield (current := pending.pop())
            pending.extend(reversed(list(current.children())))

    def depth(self) -> int:
        depth, level = 0, [self]
        while level:
            depth, level = depth + 1, [child for parent in level for child in parent.children()]
        return depth

    def mentions(self, name: str) -> bool:
        return any(isinstance(part, Name) and part.name == name for part in self.walk())


@node
class Literal(Node):
    value: Any


@node
class Name(Node):
    name: str


@node
class List(Node):
    items: tuple[Node, ...]


@node
class Context(Node):
    keys: tuple[str, ...]
    values: tuple[Node, ...]
    chained: bool = True  # Each entry sees those before it.


@node
class Interval(Node):
    start: Node
    end: Node
    start_included: bool
    end_included: bool


@node
class Bound(Node):
    """A comparison without its left side, such as `< 10`."""

    operator: str
    endpoint: Node


@node
class Operation(Node):
    """Binary operators, applied from left to right. Those that begin with `juel` follow that language's rules."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


@node
class Prefix(Node):
    operator: str
    operand: Node


@node
class Junction(Node):
    """`or`, which the first true operand decides, or `and`, which the first false one does."""

    decisive: bool
    operands: tuple[Node, ...]


@node
class Between(Node):
    subject: Node
    low: Node
    high: Node


@node
class In(Node):
    subject: Node
    tests: tuple[Node, ...]
    in_table: bool = False  # There, a test that is simply true matches any input that is not a boolean.


@node
class Type(Node):
    name: str
    parameters: tuple["Type", ...] = ()
    keys: tuple[str, ...] = ()  # For `context<…>`: the entry that each parameter describes.


@node
class InstanceOf(Node):
    subject: Node
    type: Type


@node
class Choice(Node):
    conditions: tuple[Node, ...]
    results: tuple[Node, ...]
    otherwise: Node


@node
class Domain(Node):
    """`name in source`, or `name in source..end`."""

    name: str
    source: Node
    end: Node | None = None


@node
class For(Node):
    domains: tuple[Domain, ...]
    body: Node


@node
class Quantified(Node):
    """`some`, which the first true body decides, or `every`, which the first false one does."""

    decisive: bool
    domains: tuple[Domain, ...]
    body: Node


@node
class Path(Node):
    subject: Node
    name: str


@node
class Filter(Node):
    subject: Node
    selector: Node


@node
class Lambda(Node):
    parameters: tuple[str, ...]
    types: tuple[Type, ...]
    body: Node


@node
class Call(Node):
    callee: Node
    arguments: tuple[Node, ...]
    names: tuple[str, ...] = ()  # Empty when the arguments are positional.


@node
class Method(Node):
    subject: Node
    name: str
    arguments: tuple[Node, ...]


@node
class Lookup(Node):
    """The variable whose name is computed, or with `tests` whether it exists."""

    name: Node
    known: Name | None = None  # The variable, if its name is written out.
    tests: bool = False


@node
class Change(Node):
    """A call such as `execution.setVariable(…)`."""

    name: str
    arguments: tuple[Node, ...]


@node
class JavaCall(Node):
    description: str
