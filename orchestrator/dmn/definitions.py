"""What a decision model says, free of XML and of vendor dialects.

A decision's logic is one syntax tree. Most of DMN's boxed expressions are FEEL constructs drawn as boxes, and become
those; the nodes here are the rest.

Deployments store these classes by name and field; `models/deployments/definition_codec.py` says which changes are safe.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from orchestrator.errors import Problem
from orchestrator.expressions import Expression
from orchestrator.expressions.syntax import Name, Node, node


class HitPolicy(StrEnum):
    UNIQUE = "UNIQUE"
    FIRST = "FIRST"
    PRIORITY = "PRIORITY"
    ANY = "ANY"
    COLLECT = "COLLECT"
    RULE_ORDER = "RULE ORDER"
    OUTPUT_ORDER = "OUTPUT ORDER"


class Aggregation(StrEnum):
    SUM = "SUM"
    MIN = "MIN"
    MAX = "MAX"
    COUNT = "COUNT"


@node
class Input(Node):
    value: Node
    alias: str  # A name for the value in this column's cells, besides `?`.
    text_as: str | None  # The type that a string is read as, since JSON has no dates.


@node
class Output(Node):
    name: str
    ranks: tuple[Node, ...]  # A condition on `?` for each output value, the highest priority first.
    default: Node | None


@node
class Rule(Node):
    number: int
    conditions: tuple[Node, ...]  # One for each input.
    conclusions: tuple[Node | None, ...]  # One for each output; None is an empty cell.


@node
class Table(Node):
    """Its value is the rows that the hit policy selects: contexts by output name, without the empty cells."""

    label: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    rules: tuple[Rule, ...]
    hit_policy: HitPolicy
    aggregation: Aggregation | None

    @property
    def gives_list(self) -> bool:
        several = (HitPolicy.COLLECT, HitPolicy.RULE_ORDER, HitPolicy.OUTPUT_ORDER)
        return self.hit_policy in several and self.aggregation is None


@node
class TableResult(Node):
    """A table as the standard defines its value."""

    table: Table


@dataclass(frozen=True, kw_only=True, eq=False)
class ItemType:
    """An item definition, or a component of one. Types refer to each other by key, so they can be recursive."""

    base: str = "Any"  # One of FEEL's types, or a key of `NamedTypes`. For a collection it is the type of the items.
    is_collection: bool = False
    components: Mapping[str, "ItemType"] = field(default_factory=dict)
    allowed: Expression | None = None  # A condition on `?`, for the value or for each item of a collection.
    constraint: Expression | None = None  # The same for the value as a whole.
    returns: str = "Any"  # For a function, written as `base` is.


@dataclass(frozen=True, eq=False)
class NamedTypes:
    """The item definitions of a file and its imports."""

    items: dict[str, ItemType] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Declared:
    item: ItemType
    named: NamedTypes


@node
class Converted(Node):
    value: Node
    type: Declared


@node
class Parameters(Node):
    """The body of a function whose parameters have declared types."""

    names: tuple[str, ...]
    types: tuple[Declared | None, ...]
    body: Node


@node
class Conforms(Node):
    """`instance of` with an item definition."""

    subject: Node
    type: Declared


@node
class BoxedCondition(Node):
    """It fails unless its value is a boolean or null."""

    value: Node
    label: str


@node
class BuiltInName(Node):
    """An argument that is a built-in function, unless something else has that name."""

    name: Name


@dataclass(frozen=True, kw_only=True, eq=False)
class InputData:
    """A value that comes from outside: input data, a decision without logic, or a service's input decision."""

    id: str
    variable: str
    type: Declared | None = None
    imports: tuple[str, ...] = ()  # The names of the imports that lead from the deployed file to its own.


@dataclass(frozen=True, kw_only=True, eq=False)
class Decision:
    """A decision, or a business knowledge model, whose value is a function."""

    id: str
    name: str | None = None
    version_tag: str | None = None
    line: int = 0
    variable: str  # The name under which other decisions read its value. They can also use its id.
    logic: Expression = field(repr=False)
    requires: tuple["Decision", ...] = field(default=(), repr=False)
    # In Camunda 7, the outputs of every directly or indirectly required table hide variables of the same name.
    sees_outputs: bool = False
    inputs: tuple[InputData, ...] = ()  # Those that are more than a plain variable.
    type: Declared | None = None  # Of its value. For a service, of its result.
    imports: tuple[str, ...] = ()  # As for `InputData`.

    @property
    def table(self) -> Table | None:
        return self.logic.tree if isinstance(self.logic.tree, Table) else None


@dataclass(frozen=True, kw_only=True, eq=False)
class DecisionService(Decision):
    """A function of its `inputs`, whose result is made of its `outputs`. Its own `logic` is not used."""

    outputs: tuple[Decision, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class DecisionModel:
    """`decisions` leaves out those that have an error, or require one that has."""

    decisions: tuple[Decision, ...]
    problems: tuple[Problem, ...]
    imported: tuple[str, ...] = ()  # The digests of the files that were compiled into it.
