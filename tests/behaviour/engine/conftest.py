import pytest

from orchestrator.testing import Sandbox
from tests.behaviour.engine.observing import leftovers
from tests.conftest import NOW


@pytest.fixture
def box(box):
    """On each database. Whatever a test has run to its end must have cleaned up after itself."""
    yield box
    assert leftovers(box) == []


@pytest.fixture
def sandboxes(monkeypatch):
    """Opens sandboxes on SQLite, with any settings."""
    opened = []

    def open_one(now=NOW, time_zone="UTC", **settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"ORCHESTRATOR_{name.upper()}", str(value))
        opened.append(Sandbox(now, time_zone))
        return opened[-1]

    yield open_one
    for sandbox in opened:
        with sandbox:
            assert leftovers(sandbox) == []


@pytest.fixture(params=[{}, {"chunk_size": 1}], ids=["whole", "chunked"])
def lite(request, sandboxes):
    """On SQLite: once as it comes, and once with every operation of a step stored and loaded again."""
    return sandboxes(**request.param)
