"""The public surface, a line for each thing that a program may rely on. Run it to add to `released.txt`."""

import inspect
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

from orchestrator import AsyncClient, BpmnError, Client, records
from orchestrator.builder import Process
from orchestrator.cli import main
from orchestrator.settings import Limits, Settings, variable_name
from orchestrator.tasks.public import PUBLIC_TASKS
from orchestrator.testing import Sandbox
from tests.e2e.web.conftest import served

RELEASED = Path(__file__).with_name("released.txt")
MODULES = ("", ".builder", ".canvas", ".diagrams", ".expressions", ".logs", ".tasks", ".testing")
MADE_BY_USERS = (BpmnError, Client, Process, Sandbox)


def surface():
    """For each thing, the words that describe it. It may gain words, but for `needs:`, and must lose none."""
    found = {
        "settings": [variable_name(each.name) for each in (*fields(Settings), *fields(Limits)) if each.name != "limits"]
    }
    found |= {f"task {name}": [*each.positional, each.id_argument] for name, each in PUBLIC_TASKS.items()}
    for module in (import_module(f"orchestrator{each}") for each in MODULES):
        for name in set(module.__all__) - {"app"}:
            found |= _python(f"{module.__name__}.{name}", getattr(module, name))
    for name, each in inspect.getmembers(records, is_dataclass):
        found[f"orchestrator.records.{name}"] = [field.name for field in fields(each)]
    return found | _commands("orchestrator", main) | _routes()


def _python(name, thing):
    if inspect.isfunction(thing):
        return {name: _parameters(thing)}
    found = {name: [each.name for each in fields(thing) if each.name[0] != "_"] if is_dataclass(thing) else []}
    for member, function in inspect.getmembers(thing, inspect.isfunction):
        is_own = thing in (Client, Process) or member in vars(thing)
        if thing is AsyncClient and hasattr(Client, member):  # It is derived from that.
            continue
        if is_own and (member[0] != "_" or (member == "__init__" and thing in MADE_BY_USERS)):
            found[f"{name}.{member}"] = _parameters(function)
    return found


def _parameters(function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    words = [
        f"{at}:{each.name}" if each.kind <= each.POSITIONAL_OR_KEYWORD else each.name for at, each in enumerate(given)
    ]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return words + [f"needs:{each.name}" for each in given if each.default is each.empty and each.kind not in variadic]


def _commands(name, command):
    words = [word for each in command.params for word in each.opts]
    found = {f"command {name}": words + [f"needs:{each.name}" for each in command.params if each.required]}
    for inner, each in getattr(command, "commands", {}).items():
        found |= _commands(f"{name} {inner}", each)
    return found


def _routes():
    with Sandbox() as sandbox, served(sandbox) as http:
        paths = http.get("/api/openapi.json").json()["paths"]
    return {
        f"route {method.upper()} {path}": [
            *(each["name"] for each in route.get("parameters", ())),
            *(f"needs:{each['name']}" for each in route.get("parameters", ()) if each.get("required")),
        ]
        for path, methods in paths.items()
        for method, route in methods.items()
    }


def released():
    lines = (line.partition(" |") for line in RELEASED.read_text(encoding="utf-8").splitlines())
    return {name: words.split() for name, _, words in lines}


if __name__ == "__main__":
    both = released() if RELEASED.exists() else {}
    for name, words in surface().items():
        new = [word for word in words if name not in both or not word.startswith("needs:")]
        both[name] = list(dict.fromkeys([*both.get(name, ()), *new]))
    RELEASED.write_text("".join(" ".join([name, "|", *both[name]]) + "\n" for name in sorted(both)), encoding="utf-8")
