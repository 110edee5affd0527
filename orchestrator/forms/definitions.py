"""What a form says, whichever tool has written it.

Deployments store these classes by name and field; `models/deployments/definition_codec.py` says which changes are safe.
A property that a form may either write out or compute is an `Expression`.
"""

from dataclasses import dataclass
from enum import StrEnum

from orchestrator.expressions import Expression


@dataclass(frozen=True, kw_only=True)
class Section:
    """The part of a template between `{{#if …}}` or `{{#loop …}}` and its end."""

    subject: Expression
    repeats: bool
    body: "Template"


Template = tuple[str | Expression | Section, ...]


class Type(StrEnum):
    TEXTFIELD = "textfield"
    TEXTAREA = "textarea"
    NUMBER = "number"
    CHECKBOX = "checkbox"
    RADIO = "radio"
    SELECT = "select"
    CHECKLIST = "checklist"
    DATE = "date"
    TIME = "time"
    DATETIME = "datetime"
    EXPRESSION = "expression"
    MARKDOWN = "text"
    HTML = "html"
    TABLE = "table"
    SEPARATOR = "separator"
    GROUP = "group"
    LIST = "dynamiclist"


TEXTS = frozenset({Type.TEXTFIELD, Type.TEXTAREA})
CHOICES = frozenset({Type.RADIO, Type.SELECT, Type.CHECKLIST})
TIMES = frozenset({Type.DATE, Type.TIME, Type.DATETIME})
INPUTS = TEXTS | CHOICES | TIMES | {Type.NUMBER, Type.CHECKBOX}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a value must be like."""

    required: bool = False
    min_length: Expression | None = None  # Of text, or of a list.
    max_length: Expression | None = None
    minimum: Expression | None = None
    maximum: Expression | None = None
    above: Expression | None = None
    below: Expression | None = None
    decimal_digits: int | None = None
    step: Expression | None = None
    pattern: str | None = None
    pattern_message: str | None = None
    format: str | None = None  # email or phone
    not_past: bool = False


@dataclass(frozen=True, kw_only=True)
class Component:
    type: Type
    path: tuple[str, ...] = ()  # Where its value is: in the variables, or else in the row of the list around it.
    label: Template = ()
    description: Template = ()
    prefix: Template = ()
    suffix: Template = ()
    content: Template = ()  # Of Markdown or HTML.
    line: str | None = None  # Neighbours with the same one stand side by side.
    hidden: Expression | None = None
    readonly: Expression | None = None
    default: Expression | None = None
    rules: Rules = Rules()
    options: Expression | None = None  # A choice's options, a text's suggestions, or a table's columns.
    source: Expression | None = None  # An expression field's value, or a table's rows.
    stored_as: str | None = None  # A number: string. A time: utc_offset, utc_normalized or no_timezone.
    children: tuple["Component", ...] = ()
    first_rows: int = 0  # How many rows a list without a value begins with.
    fixed_rows: bool = False


@dataclass(frozen=True, kw_only=True)
class Form:
    id: str
    version_tag: str | None = None
    components: tuple[Component, ...] = ()
    submit_label: Template = ()
