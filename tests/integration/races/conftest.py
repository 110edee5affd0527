import pytest

from tests.support.manual_sandbox import ManualSandbox


@pytest.fixture
def stack(postgres_url):
    """SQLite runs one writer at a time, so only PostgreSQL has these races."""
    with ManualSandbox(postgres_url) as made:
        yield made


@pytest.fixture
def either_stack(database_url):
    with ManualSandbox(database_url) as made:
        yield made
