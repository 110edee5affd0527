"""The kinds of argument that operations have, each with its check.

`orchestrator.arguments` loads the expression language, so it is imported only when a value is checked.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

from orchestrator import values
from orchestrator.commands.declaration import ArgumentType, Command, Operation
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.settings import Settings

if TYPE_CHECKING:
    from orchestrator.arguments import Span
    from orchestrator.canvas.compiling import Canvas


class Text(ArgumentType):
    """A name, id or key. A number, date or UUID stands for its text."""

    json_type: ClassVar[Any] = str | float

    def check(self, value: object, label: str, settings: Settings) -> str:
        from orchestrator import arguments

        return arguments.text(value, label, settings.limits)


class NewId(Text):
    """The id of what the operation makes, random by default. Over HTTP it may come as `Idempotency-Key`."""

    checks_none = True

    def check(self, value: object, label: str, settings: Settings) -> str:
        return str(uuid4()) if value is None else super().check(value, label, settings)


class UserName(Text):
    """The name of a user, token or group. Two that look the same must be the same."""

    def check(self, value: object, label: str, settings: Settings) -> str:
        name = super().check(value, label, settings)
        if not name.isprintable() or name != name.strip():
            raise InvalidInput(f"{label} {name[:40]!r} has a space at an end, or a character that cannot be seen.")
        return name


class Groups(ArgumentType):
    """The names of some groups, or of one."""

    json_type = list[str]
    checks_none = True

    def check(self, value: object, label: str, settings: Settings) -> tuple[str, ...]:
        names = () if value is None else [value] if isinstance(value, str) else value
        if isinstance(names, Mapping | bytes) or not isinstance(names, Iterable):
            raise InvalidInput(f"{label} must be a list of names.")
        return tuple(dict.fromkeys(UserName().check(each, "A group's name", settings) for each in names))


class RecordId(ArgumentType):
    """The id of a waiter, track or incident. The implementation answers a malformed one with `NotFound`."""

    def check(self, value: object, label: str, settings: Settings) -> object:
        return value


class Signatures(ArgumentType):
    """A Celery canvas."""

    def check(self, value: object, label: str, settings: Settings) -> "Canvas":
        from orchestrator.canvas import compiling

        return compiling.read(value, settings)


class FreeText(ArgumentType):
    """Text for people, which may be empty."""

    def check(self, value: object, label: str, settings: Settings) -> str:
        return str(value)


class Flag(ArgumentType):
    json_type = bool

    def check(self, value: object, label: str, settings: Settings) -> bool:
        return bool(value)


@dataclass(frozen=True)
class Choice(ArgumentType):
    """One of a few words. None stands for the first."""

    words: tuple[str, ...] = field(kw_only=True)

    def check(self, value: object, label: str, settings: Settings) -> str:
        if value is not None and value not in self.words:
            raise InvalidInput(f"{label} must be one of {', '.join(self.words)}.")
        return self.words[0] if value is None else self.words[self.words.index(value)]


class RequiredChoice(Choice):
    """It has no default."""

    def check(self, value: object, label: str, settings: Settings) -> str:
        return super().check(value or "", label, settings)


@dataclass(frozen=True)
class RoleName(RequiredChoice):
    words: tuple[str, ...] = field(default=tuple(each.value for each in Role), kw_only=True)


class TaskName(Text):
    """A Celery task, or its name."""

    json_type = str

    def check(self, value: object, label: str, settings: Settings) -> str:
        return super().check(getattr(value, "name", value), label, settings).strip()


class JsonObject(ArgumentType):
    """A payload or variables. None is the empty object."""

    json_type = dict[str, Any]
    checks_none = True

    def check(self, value: object, label: str, settings: Settings) -> values.Document:
        return values.checked(value, label, settings.limits)


class Version(ArgumentType):
    """The number of a process's version."""

    json_type = int

    def check(self, value: object, label: str, settings: Settings) -> int:
        is_whole = type(value) is int or (isinstance(value, str) and value.isascii() and value.isdigit())
        if not (is_whole and len(str(value)) < 10 and int(str(value)) > 0):
            raise InvalidInput(f"{label} must be a whole number from 1 up.")
        return int(str(value))


class IdMapping(JsonObject):
    """From the ids of one version's elements to those of another's."""

    json_type = dict[str, str]

    def check(self, value: object, label: str, settings: Settings) -> dict[str, str]:
        mapping = super().check(value, label, settings)
        if wrong := [old for old, new in mapping.items() if not isinstance(new, str)]:
            raise InvalidInput(f'{label} must give the new id of "{wrong[0]}" as text.')
        return mapping


class NamedValues(ArgumentType):
    """Values by name, as a dict. Where only text can be given, it is `name=value` or a JSON object."""

    json_type = dict[str, str | float | bool]

    def check(self, value: object, label: str, settings: Settings) -> dict[str, str]:
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = values.parse(value, label, settings.limits)
        elif isinstance(value, str) and "=" in value:
            name, _, text = value.partition("=")
            value = {name.strip(): text.strip()}
        if not isinstance(value, Mapping) or not value:
            raise InvalidInput(f'{label} must give a name and a value, as in customer=7 or {{"customer": 7}}.')
        checked = {}
        for name, each in value.items():
            name = Text().check(name, f"A name in {label}", settings)
            each = str(each).lower() if isinstance(each, bool) else each
            checked[name] = Text().check(each, f'"{name}" in {label}', settings)
        return checked


class Duration(ArgumentType):
    """A timedelta, seconds, or ISO 8601 text."""

    json_type = str | float

    def check(self, value: object, label: str, settings: Settings) -> "Span":
        from orchestrator import arguments

        return arguments.span(value, label)


class Time(ArgumentType):
    """An aware datetime, or ISO 8601 text."""

    json_type = datetime

    def check(self, value: object, label: str, settings: Settings) -> datetime:
        from orchestrator import arguments

        return arguments.moment(value, label, settings.zone)


class ModelFile(ArgumentType):
    """A BPMN or DMN file, as a path or as bytes. The implementation reads and checks it."""

    def check(self, value: object, label: str, settings: Settings) -> object:
        return value


@dataclass(frozen=True)
class Envelopes(ArgumentType):
    """A list of dicts, each with the arguments of `send`."""

    send: Operation = field(kw_only=True)

    def check(self, value: object, label: str, settings: Settings) -> list[Command]:
        if isinstance(value, Mapping | str | bytes) or not isinstance(value, Iterable):
            raise InvalidInput("send_many takes a list of envelopes, each a dict of send's arguments.")
        commands = []
        for number, envelope in enumerate(value, 1):
            try:
                if not isinstance(envelope, Mapping):
                    raise InvalidInput(f"It must be a dict of send's arguments, not {type(envelope).__name__}.")
                commands.append(self.send.command(envelope, settings))
            except InvalidInput as error:
                raise InvalidInput(f"Envelope {number}: {error} Nothing was sent.") from None
        return commands


@dataclass(frozen=True)
class Changes(ArgumentType):
    """Some of the arguments of `send`. The implementation checks them once it has filled in the others."""

    send: Operation = field(kw_only=True)

    json_type = dict[str, Any]

    def check(self, value: Mapping[str, object], label: str, settings: Settings) -> Mapping[str, object]:
        return value
