"""What a decision model says, free of XML and of vendor dialects.

A decision's logic is one syntax tree. Most of DMN's boxed expressions are FEEL constructs drawn as boxes, and become
those; the nodes here are the rest.

Deployments store these classes by name and field; `models/deployments/definition_codec.py` says which changes are safe.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from orchestrator.errors import Problem
from orchestrator.expressions import Expression
from orchestrator.expressions.syntax import Node, node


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

    @property
    def table(self) -> Table | None:
        return self.logic.tree if isinstance(self.logic.tree, Table) else None


@dataclass(frozen=True, slots=True)
class DecisionModel:
    """`decisions` leaves out those that have an error, or require one that has."""

    decisions: tuple[Decision, ...]
    problems: tuple[Problem, ...]
