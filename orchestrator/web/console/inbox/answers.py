"""From the fields that a browser sends to the answers that the API takes.

A browser sends nothing for a box that is not ticked, just as for a field that was hidden. So each page carries a
manifest of the fields that it has shown. The manifest is trusted no more than the answers: both are checked later.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import msgspec

from orchestrator.errors import InvalidInput
from orchestrator.forms.definitions import CHOICES, INPUTS, Component, Form, Type
from orchestrator.forms.filling import Filled, at, put
from orchestrator.forms.reader import fields_in
from orchestrator.forms.templates import as_text
from orchestrator.values import Document, encode

PREFIX = "field:"

_DECIMAL_COMMA = re.compile(r"\A([-+]?[0-9]+),([0-9]{1,2})\Z")  # Some phones have no other key for it.


@dataclass(slots=True)
class Shown:
    label: str
    values: dict[str, Any] = field(default_factory=dict)  # The options that are not text, by the text sent for them.
    rows: list[int | None] = field(default_factory=list)  # Of a list: the position of each in the variable.


Manifest = dict[str, Shown]


def manifest_of(filled: Filled) -> Manifest:
    return {
        part.name: Shown(
            part.label,
            {as_text(each.value): each.value for each in part.options if not isinstance(each.value, str)},
            [row.origin for row in part.rows],
        )
        for part in filled.shown
        if not part.readonly and (part.component.type in INPUTS or part.component.type is Type.LIST)
    }


def manifest_text(filled: Filled) -> str:
    return encode({name: [each.label, each.values, each.rows] for name, each in manifest_of(filled).items()})


class Sent:
    """One submitted form."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = fields
        kind = dict[str, tuple[str, dict[str, Any], list[int | None]]]
        try:
            listed = msgspec.json.Decoder(kind, float_hook=Decimal).decode(fields.get("prefilled", "{}"))
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            raise InvalidInput("The form cannot be read. Load its page again.") from None
        self.manifest: Manifest = {name: Shown(*each) for name, each in listed.items()}
        self.action, _, self._subject = fields.get("action", "").partition(":")

    def answers(self, form: Form, variables: Mapping[str, Any]) -> Document:
        """With the row added or removed that the pressed button asks for."""
        return self._read(form.components, variables, "")

    def typed(self) -> list[tuple[str, str]]:
        """Labels and texts, for a page that no longer has the form."""
        texts = ((each.label, ", ".join(self._texts(name))) for name, each in self.manifest.items())
        return [(label, text) for label, text in texts if text]

    def _texts(self, name: str) -> list[str]:
        """A checklist has a field for each option."""
        if PREFIX + name in self._fields:
            return [self._fields[PREFIX + name].replace("\r\n", "\n")]
        return [text for key, text in self._fields.items() if key.rpartition("#")[0] == PREFIX + name]

    def _read(self, components: Sequence[Component], existing: Any, prefix: str) -> Document:
        answers: Document = {}
        for each in fields_in(components):
            if (name := prefix + ".".join(each.path)) in self.manifest:
                value = self._rows(each, name, existing) if each.type is Type.LIST else self._value(each.type, name)
                put(answers, each.path, value)
        return answers

    def _rows(self, component: Component, name: str, existing: Any) -> list[Document]:
        before, rows = at(existing, component.path), []
        for number, origin in enumerate(self.manifest[name].rows, 1):
            old: Document = {}  # The answer repeats it, and so tells which row it is.
            with suppress(TypeError, LookupError):
                old = {**before[origin]}
            if (self.action, self._subject) != ("remove", f"{name}[{number}]"):
                rows.append(old | self._read(component.children, old, f"{name}[{number}]."))
        return [*rows, {}] if (self.action, self._subject) == ("add", name) else rows

    def _value(self, kind: Type, name: str) -> Any:
        texts = self._texts(name)
        if kind in CHOICES:
            chosen = [self.manifest[name].values.get(each, each) for each in texts]
            return chosen if kind is Type.CHECKLIST else next(iter(chosen), None)
        text = "".join(texts)
        if kind is Type.CHECKBOX:
            return bool(text)
        if kind is Type.NUMBER:
            return _DECIMAL_COMMA.sub(r"\1.\2", text.strip())
        return text if kind is Type.TEXTAREA else text.strip()
