"""Each way of installing gives a package that works outside the checkout."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.e2e.packaging.distributions import ROOT, call, files_under, git_url, install, product_files, sdist, wheel


@pytest.mark.parametrize("make", [wheel, sdist, git_url])
def test_a_distribution_installs_whole_and_runs_the_demo(make, tmp_path, request):
    made = request.getfixturevalue("installed_wheel") if make is wheel else install(make, tmp_path)
    programs, packages, elsewhere = made.programs, made.packages, tmp_path / "elsewhere"

    [metadata] = packages.glob("*.dist-info")
    installed = {path for path in files_under(packages) if path.parts[0] not in (metadata.name, "borrowed.pth")}
    assert installed == made.built_from
    assert {Path("orchestrator/py.typed"), Path("orchestrator/models/migrations/env.py")} <= installed
    assert "License-Expression: MIT" in (metadata / "METADATA").read_text()

    elsewhere.mkdir()
    story = call(programs / "orchestrator", "demo", folder=elsewhere, ORCHESTRATOR_DATABASE_URL="sqlite:///theirs.db")
    assert str(packages) in story
    _, *steps = re.split(r"^\d\. ", story, flags=re.MULTILINE)
    assert [re.findall(r"^order-(\d) +await_item +message +confirm +(\w)", step, re.MULTILINE) for step in steps] == [
        [("1", "a"), ("1", "b"), ("2", "a"), ("2", "b")],
        [("1", "a"), ("2", "a"), ("2", "b")],
        [("1", "a"), ("2", "a"), ("2", "b")],
        [("2", "a"), ("2", "b")],
        [],
    ]
    assert "order-1 is completed: shipped from Antwerp and Berlin." in steps[3]
    assert "order-2 is completed: refunded." in steps[4]
    assert list(elsewhere.iterdir()) == []


def test_every_package_folder_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(path.parent.parts) for path in product_files(ROOT) if path.suffix == ".py"} <= set(listed)
