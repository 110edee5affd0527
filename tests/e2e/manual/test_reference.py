"""The reference pages say what the code does, and every link leads somewhere."""

import ast
import inspect
import re
from dataclasses import MISSING, fields, is_dataclass
from typing import get_args

import pytest

import orchestrator
from orchestrator import Client, records
from orchestrator.engine.state.entities import Code, InstanceState, Kind
from orchestrator.models.batches.batches import BatchState, ItemState
from orchestrator.models.messages.messages import State
from orchestrator.settings import Limits, Settings, variable_name
from tests.e2e.manual.pages import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_every_call_of_the_client_is_listed_with_its_arguments():
    listed = dict(re.findall(r"`(\w+)\(([^`]*)\)`", page("api.md")))
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_") and listed[name] != "…":
            assert re.findall(r"\w+", listed[name]) == list(inspect.signature(method).parameters)[1:], name


def test_every_public_name_is_listed():
    assert [name for name in orchestrator.__all__ if f"`{name}`" not in page("api.md")] == []


def section(name, heading):
    return page(name).partition(f"# {heading}\n")[2].partition("\n#")[0]


def test_every_record_is_listed_with_its_fields():
    listed = dict(re.findall(r"^\| `(\w+)` \| `(.*?)` \|", section("api.md", "Records"), re.M))
    defined = inspect.getmembers(records, is_dataclass)
    assert listed == {name: " ".join(each.name for each in fields(record)) for name, record in defined}


@pytest.mark.parametrize(("record", "words"), [("Instance", InstanceState), ("Waiter", Kind), ("Message", State)])
def test_every_state_and_kind_is_listed(record, words):
    [sentence] = re.findall(rf"^\| `{record}` \|.*?\| `\w+` is (.*?)\.", section("api.md", "Records"), re.M)
    assert set(re.findall(r"`(\w+)`", sentence)) == set(words)


def test_the_typed_words_are_those_that_are_stored():
    typed = ("InstanceState", "WaiterKind", "MessageState", "IncidentCode", "BatchState", "BatchItemState")
    stored = (InstanceState, Kind, State, Code, BatchState, ItemState)
    assert [set(get_args(getattr(records, name))) for name in typed] == list(map(set, stored))


def events_given_to(function, position):
    """The words that the source passes to a function as the argument at a position."""
    for path in (*(ROOT / "orchestrator" / "engine").rglob("*.py"), *(ROOT / "models").rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == function:
                for argument in call.args[position : position + 1]:
                    choices = (argument.body, argument.orelse) if isinstance(argument, ast.IfExp) else (argument,)
                    yield from (each.value for each in choices if isinstance(each, ast.Constant))


def test_every_event_of_the_history_is_listed():
    endings = {"completed", *events_given_to("finished", 1)}
    written = {*events_given_to("log", 1), *events_given_to("Entry", 2), *endings, *(f"loop_{e}" for e in endings)}
    assert set(re.findall(r"^\| `(\w+)` \|", section("api.md", "History events"), re.M)) - {"event"} == written


def test_every_setting_is_listed_with_its_default():
    listed = dict(re.findall(r"^\| `(ORCHESTRATOR_\w+)` \| `?(.*?)`? \|", page("settings.md"), re.M))
    settings = [each for each in (*fields(Settings), *fields(Limits)) if each.name != "limits"]
    assert set(listed) == {variable_name(each.name) for each in settings} | {"ORCHESTRATOR_API_TOKEN"}
    for each in settings:
        if each.default and each.default is not MISSING:
            assert type(each.default)(listed[variable_name(each.name)]) == each.default


def test_every_incident_code_is_listed():
    assert [code for code in Code if f"| `{code}` |" not in page("operating.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(encoding="utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], file
