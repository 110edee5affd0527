"""The Django shop and the FastAPI service, with the built wheel, PostgreSQL, Redis, a worker and beat."""

import json
import shutil
from contextlib import contextmanager

import httpx
import psycopg
import pytest
from sqlalchemy import make_url

from orchestrator import Client
from tests.conftest import available
from tests.e2e.manual.pages import ROOT, Terminal
from tests.support.servers import Redis, free_port
from tests.support.waiting import eventually
from tests.support.workers import ALONE


@pytest.fixture
def redis():
    with available(Redis) as server:
        yield server


@contextmanager
def running(terminal, app, server, ready, pool):
    """Yields an HTTP client for the server, whose command has a {port}."""
    port = free_port()
    worker = f"python -m celery -A {app} worker --pool={pool} --concurrency=1 {' '.join(ALONE)}"
    with (
        terminal.beside(worker, ready=""),  # Neither needs to be ready, since the work waits for them.
        terminal.beside(f"python -m celery -A {app} beat", ready=""),
        terminal.beside(server.format(port=port), ready),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, transport=httpx.HTTPTransport(retries=8)) as http,
    ):
        yield http


def test_the_django_shop(installed_wheel, postgres, redis, tmp_path):
    shop = shutil.copytree(ROOT / "examples" / "django_shop", tmp_path / "shop", ignore=shutil.ignore_patterns("*.db*"))
    url, terminal = postgres.new_database(migrated=False), Terminal(shop, installed_wheel.programs)
    parts = make_url(url)
    terminal.environment |= {"PGHOST": parts.host, "PGPORT": str(parts.port), "PGUSER": parts.username}
    terminal.environment |= {"PGDATABASE": parts.database, "PGDATESTYLE": "ISO", "CELERY_BROKER_URL": redis.url}

    assert "The orchestrator's tables now have schema" in terminal.run("python manage.py migrate")
    deployed = json.loads(terminal.run("python manage.py orchestrator deploy --json --settings config.settings"))
    assert [each["id"] for each in deployed["processes"]] == ["return"]

    server = "python manage.py runserver --noreload {port}"
    with running(terminal, "config", server, "Starting development", "prefork") as http, Client(url) as client:

        def reach(state):
            logs = lambda: "".join(each.read_text() for each in shop.glob("*.log"))  # noqa: E731
            eventually(lambda: http.get("/orders/A").json() == {"state": state}, logs, timeout=90)

        assert http.put("/orders/A").json() == {"state": "placed"}
        reach("reserved")
        with psycopg.connect(url) as connection:  # Celery gives each job a connection that works.
            others = "datname = current_database() AND application_name = '' AND pid <> pg_backend_pid()"
            connection.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        http.post("/orders/A/payment").raise_for_status()
        reach("shipped")
        http.post("/orders/A/return").raise_for_status()
        client.complete(eventually(lambda: next(client.waiters(kind="user_task"), None), "the inspection").id)
        reach("refunded")
        assert list(client.incidents()) == []
        assert "Log in" in http.get("/admin/orchestrator/instance/", follow_redirects=True).text
    assert "Found 2 test(s)" in terminal.run("env -u PGDATABASE python manage.py test")
    postgres.drop_database(url)


def test_the_fastapi_service(installed_wheel, postgres_url, redis, tmp_path):
    shutil.copy(ROOT / "examples" / "fastapi_service.py", tmp_path)
    terminal = Terminal(tmp_path, installed_wheel.programs)
    terminal.environment |= {"ORCHESTRATOR_DATABASE_URL": postgres_url, "ORCHESTRATOR_BROKER_URL": redis.url}

    server = "python -m uvicorn fastapi_service:api --port {port}"
    with running(terminal, "fastapi_service", server, "Uvicorn running", "solo") as http:
        booking = http.post("/seats/7A").json()["booking"]
        assert http.post("/seats/7A").status_code == 409
        assert http.get("/bookings").json() == ["7A"]  # The second canvas was rolled back with its row.
        http.post("/seats/7A/payment").raise_for_status()
        assert http.get(f"/bookings/{booking}/ticket").json() == {"ticket": "T-7A"}
        assert http.get("/bookings/unknown/ticket").status_code == 404
