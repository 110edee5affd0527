"""Django can be set up once in a process, so each of these runs the project in `project/` and its cases."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import create_engine, make_url

from orchestrator import Client
from orchestrator.django.databases import url_of
from orchestrator.models.db.urls import parse_url
from tests.support.workers import REPOSITORY

PROJECT = Path(__file__).with_name("project")
PYTEST = ("-m", "pytest", "-q", "--tb=short", "--noconftest", "-c", os.devnull, "-p", "no:cacheprovider")


def database_of(url, **options):
    parts = make_url(url)
    if parts.drivername == "sqlite":
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": parts.database}
    place = {"NAME": parts.database, "USER": parts.username, "HOST": parts.host, "PORT": parts.port}
    return {"ENGINE": "django.db.backends.postgresql", "OPTIONS": options, **place}


def run(url, *words, database=None, code=0, **more):
    environment = {
        "DATABASE": json.dumps(database or database_of(url)),
        "DJANGO_SETTINGS_MODULE": "site_config.settings",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join([str(REPOSITORY), str(PROJECT)]),
        "REAL_URL": url,
        "PGDATESTYLE": "ISO",  # Django cannot read the style that the shared server has.
    }
    done = subprocess.run(
        [sys.executable, *words],
        cwd=PROJECT,
        env=os.environ | environment | more,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_untouched(url):
    with Client(url) as real:
        assert [*real.messages(), *real.instances(), *real.processes()] == []


def test_djangos_runner_in_parallel_on_sqlite_in_memory(tmp_path):
    url = f"sqlite:///{tmp_path}/real.db"
    output = run(url, "manage.py", "test", "cases.classes", "--parallel=2")
    assert int(re.search(r"Ran (\d+) tests", output)[1]) > 20
    assert list(tmp_path.iterdir()) == []


def test_pytest_django_on_postgresql(postgres_url):
    plugins = ("-p", "django", "-p", "orchestrator")
    cases = ("cases/classes.py", "cases/fixtures.py", "-k", "not Admin or logged")
    output = run(postgres_url, *PYTEST, *plugins, *cases, ORCHESTRATOR_DATABASE_URL=postgres_url)
    assert int(re.search(r"(\d+) passed", output)[1]) > 20
    assert "warning" not in output  # Such as for a connection that keeps the test database from being dropped.
    assert_untouched(postgres_url)


def test_a_project_without_a_celery_app_and_with_another_alias():
    assert "Ran 1 test" in run("sqlite://", "manage.py", "test", "cases.bare", DJANGO_SETTINGS_MODULE="bare_settings")


def test_transactions_on_sqlite(tmp_path):
    run(f"sqlite:///{tmp_path}/real.db", *PYTEST, "cases/in_production.py")


@pytest.mark.long
def test_transactions_on_postgresql_with_options(postgres):
    url, path = postgres.new_database(migrated=False), "-csearch_path=shelf"
    with psycopg.connect(url) as connection:
        connection.execute("CREATE SCHEMA shelf AUTHORIZATION pg_database_owner")
    options = {"options": path, "assume_role": "pg_database_owner", "isolation_level": 2, "server_side_binding": True}
    real_url = f"{url}?options={path.replace('=', '%3D')}"
    assert "skipped" not in run(real_url, *PYTEST, "cases/in_production.py", database=database_of(url, **options))
    postgres.drop_database(url)


def test_a_second_database_in_the_environment_is_refused(tmp_path):
    urls = [f"sqlite:///{tmp_path}/{name}.db" for name in ("djangos", "second")]
    output = run(urls[0], "manage.py", "orchestrator", "instances", code=1, ORCHESTRATOR_DATABASE_URL=urls[1])
    assert "ORCHESTRATOR_DATABASE_URL names another database" in output


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {"USER": "u@x", "PASSWORD": "p@/?#%", "HOST": "::1", "PORT": 1},
            {"user": "u@x", "password": "p@/?#%", "host": "::1", "port": 1},
        ),
        ({"HOST": "/run/postgresql", "PORT": "5433"}, {"host": "/run/postgresql", "port": "5433"}),
        ({"HOST": "a,b", "PORT": "1,2", "PASSWORD": "p"}, {"host": "a,b", "port": "1,2", "password": "p"}),
        ({"OPTIONS": {"pool": True, "cursor_factory": dict, "sslrootcert": Path("ca.pem")}}, {"sslrootcert": "ca.pem"}),
        ({"NAME": "", "OPTIONS": {"service": "shop", "user": "u"}}, {"dbname": None, "service": "shop", "user": "u"}),
    ],
)
def test_djangos_settings_reach_the_driver(given, expected):
    settings = dict.fromkeys(("USER", "PASSWORD", "HOST", "PORT"), "") | {"NAME": "shop", "OPTIONS": {}} | given
    engine = create_engine(parse_url(url_of(SimpleNamespace(vendor="postgresql", settings_dict=settings))))
    reached = engine.dialect.create_connect_args(engine.url)[1]
    reached.pop("context")
    assert {"dbname": None} | reached == {"dbname": "shop"} | expected
