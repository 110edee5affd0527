"""What a declaration consists of. An `Operation` is what can be asked for, and a `Command` is one checked request."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast, get_args

from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.settings import Settings

Method = TypeVar("Method", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class ArgumentType:
    """How one kind of argument is checked. `argument_types.py` has the subclasses."""

    help: str = ""  # For the command line and OpenAPI.
    label: str = field(default="", kw_only=True)  # What errors call the argument, if not by its name.

    json_type: ClassVar[Any] = str  # What OpenAPI asks for in a JSON body.
    checks_none: ClassVar[bool] = False  # Otherwise an optional argument that is None stays None.

    def check(self, value: Any, label: str, settings: Settings) -> Any:
        """The value as the implementation gets it. Raises `InvalidInput`."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: ArgumentType
    default: Any

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    def check(self, given: Mapping[str, object], settings: Settings) -> Any:
        value = given.get(self.name, None if self.required else self.default)
        if value is None and self.default is None and not self.type.checks_none:
            return None
        return self.type.check(value, self.type.label or self.name, settings)


class Section(StrEnum):
    """A heading in `orchestrator --help`."""

    MODELS = "Models"
    REQUESTS = "Requests"
    REPAIR = "Repair"
    ACCESS = "Access"
    MAINTAIN = "Maintain"


@dataclass(frozen=True, slots=True)
class Http:
    """A route under /api. The path takes the arguments that it names, and the body is a JSON object of the others.

    If `body` names an argument, the body is that argument's value, and the others are query parameters.
    """

    method: str
    path: str
    body: str | None = None
    description: str | None = None  # By default the operation's docstring.


@dataclass(frozen=True, slots=True)
class Bulk:
    """Lets the command line take filters in place of the first argument, and start the operation's batch with them."""

    noun: str  # As in "Moved 2 timers."
    query: str  # The client's query that finds the matches.
    filters: tuple[str, ...]  # The arguments of that query that become options.
    fixed: Mapping[str, str | bool] = field(default_factory=dict)  # The arguments that it always gets.


@dataclass(frozen=True, slots=True)
class Cli:
    """A subcommand. Required arguments are positional unless `options` names them, and the others are options."""

    done: str | None = None  # Written on success, with {arguments} filled in. With `bulk` it is only the verb.
    name: str | None = None  # By default the operation's, with dashes.
    help: str | None = None  # By default the operation's docstring.
    options: tuple[str, ...] = ()
    bulk: Bulk | None = None


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    description: str
    signature: inspect.Signature  # Of the client's method, without `self`.
    parameters: Mapping[str, Parameter]  # Without `connection`, which is no part of a command.
    implementation: str  # "module:function", imported on first use.
    section: Section
    http: Http | None
    cli: Cli | None  # None if another subcommand covers it.
    role: Role  # What a caller over HTTP or in the console needs.

    @property
    def takes_connection(self) -> bool:
        return "connection" in self.signature.parameters

    def command(self, given: Mapping[str, object], settings: Settings) -> "Command":
        """Check the arguments, and fill in the defaults. Raises `InvalidInput`."""
        for name in given:
            if name not in self.parameters:
                raise InvalidInput(f"{str(name)[:40]!r} is not an argument. They are {', '.join(self.parameters)}.")
        return Command(self, {name: each.check(given, settings) for name, each in self.parameters.items()})

    def call(self, client: object, given: Mapping[str, object]) -> Any:
        """Call a client's method, with arguments by name."""
        bound = self.signature.bind_partial()
        bound.arguments.update(given)
        return getattr(client, self.name)(*bound.args, **bound.kwargs)


@dataclass(frozen=True, slots=True)
class Command:
    """An operation with checked arguments, ready to be executed."""

    operation: Operation
    arguments: Mapping[str, Any]


def operation(
    implementation: str, section: Section, http: Http | None, cli: Cli | None, *, role: Role
) -> Callable[[Method], Method]:
    """Turn a method that is only a signature and a docstring into one that checks its arguments and submits them."""

    def declare(method: Method) -> Method:
        signature = inspect.signature(method)
        own = list(signature.parameters.values())[1:]
        declared = Operation(
            name=method.__name__,
            description=inspect.getdoc(method) or "",
            signature=signature.replace(parameters=own),
            parameters={each.name: _parameter(method, each) for each in own if each.name != "connection"},
            implementation=implementation,
            section=section,
            http=http,
            cli=cli,
            role=role,
        )
        names = list(declared.parameters)
        keywords = next((each.name for each in own if each.kind is each.VAR_KEYWORD), None)

        @wraps(method)
        def submit(self: Any, /, *positional: Any, **named: Any) -> Any:
            method(self, *positional, **named)  # It has no body, but raises Python's own TypeError for a wrong call.
            connection = named.pop("connection", None) if declared.takes_connection else None
            given = dict(zip(names, positional, strict=False)) | ({keywords: named} if keywords else named)
            return self._submit(declared, given, connection)

        vars(submit).update(operation=declared, __signature__=_with_plain_types(signature))
        return cast(Method, submit)

    return declare


def operation_of(method: Callable[..., Any]) -> Operation:
    declared: Operation = vars(method)["operation"]
    return declared


def _parameter(method: Callable[..., Any], parameter: inspect.Parameter) -> Parameter:
    for each in get_args(parameter.annotation):
        if isinstance(each, ArgumentType):
            return Parameter(parameter.name, each, parameter.default)
    raise TypeError(f"{method.__name__}: {parameter.name} needs an argument type, as in Annotated[str, Text()].")


def _with_plain_types(signature: inspect.Signature) -> inspect.Signature:
    """The signature as `help()` should show it: `str` in place of `Annotated[str, Text(...)]`."""
    return signature.replace(
        parameters=[
            each.replace(annotation=each.annotation.__origin__) if hasattr(each.annotation, "__metadata__") else each
            for each in signature.parameters.values()
        ]
    )
