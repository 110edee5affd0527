import pytest

from orchestrator.builder import Process
from tests.behaviour.engine.conftest import box, lite, sandboxes

__all__ = ["box", "lite", "sandboxes"]


@pytest.fixture
def p():
    return Process("p")
