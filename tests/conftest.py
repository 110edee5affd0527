import os
from datetime import UTC, datetime

import pytest

from orchestrator import apps
from orchestrator.service.runtime import ordering
from orchestrator.testing import Sandbox
from tests.support.servers import MissingProgram, Postgres

NOW = datetime(2030, 3, 4, 12, tzinfo=UTC)


def pytest_itemcollected(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if "postgres" in item.fixturenames or "postgresql" in [each for each in parameters if isinstance(each, str)]:
        item.add_marker("server")


def available(make, *arguments, **options):
    """A server that is not started yet. Without its program the test is skipped, which on CI is a failure."""
    try:
        return make(*arguments, **options)
    except MissingProgram as missing:
        if os.environ.get("CI") == "true":
            pytest.fail(str(missing), pytrace=False)
        pytest.skip(str(missing))


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("ORCHESTRATOR_", "CELERY_"))]:
        monkeypatch.delenv(name)
    apps.set_installed(None)


@pytest.fixture
def crashes(caplog):
    """The log of a test that makes the engine crash on purpose."""
    return caplog


@pytest.fixture(autouse=True)
def _no_crash_by_accident(request, caplog):
    """The engine outlives its own crashes, so without this a test could pass over one."""
    yield
    logged = [each.getMessage() for each in caplog.get_records("call") if each.name == "orchestrator"]
    assert "crashes" in request.fixturenames or not [each for each in logged if "crashed" in each]


@pytest.fixture(scope="session")
def postgres():
    """Shared by all tests. One that kills or freezes the server starts its own.

    psycopg cannot read a time in this DateStyle, so any query that selects one without `columns.Instant` fails.
    """
    # Autovacuum would change, at a time of its own, the statistics and dead rows on which the counted costs depend.
    with available(Postgres, settings=["DateStyle=German", "TimeZone=Europe/Berlin", "autovacuum=off"]) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty store on each database."""
    return (
        request.getfixturevalue("postgres_url") if request.param == "postgresql" else f"sqlite:///{tmp_path}/store.db"
    )


@pytest.fixture(params=["sqlite", "postgresql"])
def box(request):
    """A sandbox on each database."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else "sqlite://"
    with Sandbox(now=NOW, database_url=url) as sandbox:
        yield sandbox


@pytest.fixture
def like_workers(monkeypatch):
    """A sandbox lets trees run ahead of each other as far as workers on PostgreSQL do."""
    monkeypatch.setattr(ordering, "side_by_side", lambda tx: True)
