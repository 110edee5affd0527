"""Subcommands and their options, derived from the declarations in `orchestrator.commands`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options, queries
from orchestrator.cli.bulk import BulkRepair, bulk_options
from orchestrator.cli.output import cell, fields_of, write_id, write_json, write_pairs
from orchestrator.commands import no_effect
from orchestrator.commands.argument_types import Choice, Duration, Flag, IdMapping, JsonObject, RecordId, Time, Version
from orchestrator.commands.declaration import Bulk, Cli, Operation, Parameter, operation_of
from orchestrator.wording import typed_duration

if TYPE_CHECKING:
    from orchestrator.client import Client

# For each argument type that needs it: the placeholder in the help, and how a value is written.
_FORMATS = {
    JsonObject: ("JSON", options.JSON_FORMAT),
    IdMapping: ("JSON", 'such as {"wait": "await_payment"}'),
    Version: ("NUMBER", ""),
    Duration: ("DURATION", options.DURATION_FORMAT),
    Time: ("TIME", "ISO 8601, such as 2030-03-04T12:00:00Z, or `now`"),
}
# Click's name for the positional form of a value that can also be given as an option.
_POSITIONAL_NAMES = {JsonObject: "text", Time: "time"}


def subcommand(operation: Operation, cli: Cli) -> click.Command:
    if cli.bulk:
        parameters, run = bulk_parameters(operation, cli.bulk), partial(run_bulk, operation)
    else:
        parameters, run = plain_parameters(operation), partial(_run, operation)

    def callback(client: "Client", /, **given: Any) -> None:
        run(client, given)

    command = click.command(cli.name or operation.name.replace("_", "-"), help=cli.help or operation.description)
    return command(parameters(options.with_acting_client(callback)))


def options_of(method: Callable[..., Any]) -> options.Decorator:
    """The options for a declared method's optional arguments, for a subcommand that is written by hand."""
    return options.combine(*(_option(each) for each in operation_of(method).parameters.values() if not each.required))


def read_arguments(operation: Operation, client: "Client", given: dict[str, Any]) -> dict[str, Any]:
    """Take an operation's arguments out of what Click has parsed, and convert those that were given."""
    typed = {name: given.pop(name, None) for name in operation.parameters}
    return {name: _read(operation.parameters[name], text, client) for name, text in typed.items() if text is not None}


# An operation on one thing


def plain_parameters(operation: Operation) -> options.Decorator:
    as_options = _cli_of(operation).options
    each_one = (
        click.argument(name) if each.required and name not in as_options else _option(each, required=each.required)
        for name, each in operation.parameters.items()
    )
    return options.combine(*each_one, options.as_json)


def _run(operation: Operation, client: "Client", given: dict[str, Any]) -> None:
    arguments, as_json = read_arguments(operation, client, given), given["as_json"]
    result, done = operation.call(client, arguments), _cli_of(operation).done
    if result is None or isinstance(result, str):
        subject = result or str(next(iter(arguments.values()), ""))
        write_id(subject, as_json, done and done.format(**dict.fromkeys(operation.parameters) | arguments))
    elif as_json:
        write_json(result)
    else:
        write_pairs({name: cell(value) for name, value in fields_of(result).items()})


# An operation on one id, or on all that match some filters


def bulk_parameters(operation: Operation, bulk: Bulk) -> options.Decorator:
    """A required value follows the id. Where filters stand for the id, it is given as an option instead."""
    target, *others = operation.parameters.values()
    return options.combine(
        click.argument("id", metavar=f"[{target.name.upper()}]", required=False),
        *(
            click.argument(positional, metavar=f"[{each.name.upper()}]", required=False)
            for each, positional in _positionals(others)
        ),
        *map(_option, others),
        options.filters(*bulk.filters),
        bulk_options,
    )


def run_bulk(operation: Operation, client: "Client", given: dict[str, Any]) -> None:
    cli, (target, *others) = _cli_of(operation), operation.parameters.values()
    assert cli.bulk
    for each in others:
        if isinstance(each.type, RecordId) and given[each.name] is not None and given["id"] is None:
            raise click.UsageError(f"{_flag(each)} needs the id of its {cli.bulk.noun}.")
    for each, positional in _positionals(others):
        found = [text for text in (given.pop(positional), given[each.name]) if text is not None]
        if len(found) != 1:
            raise click.UsageError(f"Give the value once: after the id, or as {_flag(each)}.")
        [given[each.name]] = found
    filters = {name: given.pop(name) for name in cli.bulk.filters}
    arguments = read_arguments(operation, client, given)
    checked = operation.name in no_effect.CHECKED and given["id"] is not None
    before = client.instance(given["id"]) if checked else None

    def why_unchanged() -> str | None:
        if arguments.get("variables") == {}:
            return no_effect.NO_VARIABLES
        return no_effect.reason(operation.name, before, client.instance(before.id)) if before else None

    BulkRepair(
        client,
        done=cli.done or "Changed",
        noun=cli.bulk.noun,
        columns=queries.COLUMNS[cli.bulk.query],
        find=partial(getattr(client, cli.bulk.query), **cli.bulk.fixed),
        apply=lambda id: operation.call(client, {target.name: id} | arguments),
        start=partial(getattr(client, f"{operation.name}_all"), **arguments),
        no_effect=why_unchanged,
    ).run(**given, **filters)


def _positionals(parameters: Iterable[Parameter]) -> list[tuple[Parameter, str]]:
    required = [each for each in parameters if each.required]
    names = [_POSITIONAL_NAMES.get(type(each.type)) for each in required]
    return [
        (each, name if name and names.count(name) == 1 else f"{each.name}_value")
        for each, name in zip(required, names, strict=True)
    ]


# Single arguments


def _cli_of(operation: Operation) -> Cli:
    assert operation.cli
    return operation.cli


def _flag(parameter: Parameter) -> str:
    return f"--{parameter.name.replace('_', '-')}"


def _option(parameter: Parameter, *, required: bool = False) -> options.Decorator:
    kind = parameter.type
    placeholder, written_as = _FORMATS.get(type(kind), (None, ""))
    help = ": ".join(filter(None, (kind.help, written_as)))
    settings: dict[str, Any] = {"metavar": placeholder, "required": required, "help": help and f"{help}."}
    if isinstance(kind, Flag):
        settings["is_flag"] = True
    elif isinstance(kind, Choice):
        settings["type"] = click.Choice(kind.words)
    return click.option(_flag(parameter), **settings)


def _read(parameter: Parameter, text: Any, client: "Client") -> Any:
    from orchestrator.client import store_of

    match parameter.type:
        case JsonObject():
            return options.json_object(text, _flag(parameter))
        case Duration():
            return typed_duration(text)
        case Time() if text == "now":  # Timers go by the database's clock.
            return store_of(client).peek(lambda tx: tx.now)
        case Time():
            return parameter.type.check(text, _flag(parameter), store_of(client).settings)
    return text
