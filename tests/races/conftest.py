import pytest

from tests.support.stack import Stack


@pytest.fixture
def stack(postgres_url):
    """SQLite runs one writer at a time, so only PostgreSQL has these races."""
    with Stack(postgres_url) as made:
        yield made


@pytest.fixture
def either_stack(database_url):
    with Stack(database_url) as made:
        yield made
