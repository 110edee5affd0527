import pytest

from orchestrator.builder import Process


@pytest.fixture
def p():
    return Process("p")
