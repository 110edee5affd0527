"""The pytest plugin: a `sandbox` fixture, and a report on every sandbox of a test that fails.

Every pytest run on the machine loads this module, so the engine is imported only when a test asks for it.
"""

import sys
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from orchestrator.testing.sandbox import Sandbox


@pytest.fixture
def sandbox(request: "pytest.FixtureRequest") -> Iterator["Sandbox"]:
    """A private process engine whose clock stands still. `@pytest.mark.sandbox(...)` gives its arguments."""
    from orchestrator.testing.sandbox import Sandbox

    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("sandbox"))):
        if marker.args:
            pytest.fail("The sandbox marker takes keyword arguments only, as in sandbox(now=...).", pytrace=False)
        options |= marker.kwargs
    with Sandbox(**options) as box:
        yield box


def pytest_itemcollected(item: "pytest.Item") -> None:
    """A Django project's sandbox is on the test database, which pytest-django sets up only on request."""
    project = getattr(sys.modules.get("orchestrator.projects"), "current", None)
    fixtures = getattr(item, "fixturenames", ())
    if project and "sandbox" in fixtures and item.config.pluginmanager.hasplugin("django"):
        is_private = any("database_url" in marker.kwargs for marker in item.iter_markers("sandbox"))
        if not (is_private or item.get_closest_marker("django_db")):
            item.add_marker(pytest.mark.django_db(databases=sorted({"default", project.alias})))


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", "sandbox(now=, time_zone=, handlers=, decimals=): set up the sandbox fixture")


# The newer wrapper=True would stop every run of a pytest whose pluggy is older than 1.1.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: "pytest.Item") -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when != "call" or not report.failed or "orchestrator.testing.sandbox" not in sys.modules:
        return
    from orchestrator.testing.report import describe
    from orchestrator.testing.sandbox import Sandbox

    boxes = [value for value in getattr(item, "funcargs", {}).values() if isinstance(value, Sandbox)]
    for box in dict.fromkeys(boxes):
        try:
            text = describe(box)
        except Exception as error:  # An error in this hook would end the whole run, and hide the test's own failure.
            text = f"The sandbox cannot be read: {error}"
        report.sections.append(("Sandbox", text))
