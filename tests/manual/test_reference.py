"""The reference pages say what the code does, and every link leads somewhere."""

import inspect
import re
from dataclasses import MISSING, fields

import pytest

import orchestrator
from orchestrator import Client
from orchestrator.engine.state import Code
from orchestrator.settings import Limits, Settings, variable_name
from tests.manual.pages import ROOT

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
