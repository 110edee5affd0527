import pytest

from orchestrator.testing import Sandbox
from tests.behaviour.canvas import tasks
from tests.conftest import NOW


@pytest.fixture(autouse=True)
def _nothing_seen():
    tasks.seen.clear()
    tasks.broken.clear()


@pytest.fixture
def sandbox():
    """On SQLite alone, for what the store has no part in."""
    with Sandbox(now=NOW, handlers=tasks.app.tasks) as opened:
        yield opened


@pytest.fixture
def box(box):
    box.handlers.update(tasks.app.tasks)
    return box
