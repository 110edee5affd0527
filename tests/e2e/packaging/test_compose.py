"""docker-compose.yml, as far as it can be tried without a Docker engine."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request

import pytest
import yaml
from redis import AuthenticationError, StrictRedis

from orchestrator import Client
from orchestrator.cli.order_demo import MODEL
from tests.conftest import available
from tests.e2e.cli.programs import fetch
from tests.support.servers import Redis, find_program, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[3]


def compose_command():
    docker = shutil.which("docker")
    if docker and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0:
        return [docker, "compose"]
    return [find_program("docker-compose", "docker-compose")]


def make_secrets(folder):
    subprocess.run(["make", "--file", ROOT / "Makefile", ".env"], cwd=folder, check=True, capture_output=True)
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


def read_by_compose(folder):
    """With that folder's .env file, instead of a developer's own."""
    command = [*available(compose_command), "--env-file", folder / ".env", "config"]
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    make_secrets(folder := tmp_path_factory.mktemp("compose"))
    result = read_by_compose(folder)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


@pytest.mark.parametrize("missing", ["POSTGRES_PASSWORD", "REDIS_PASSWORD", "ORCHESTRATOR_API_TOKEN"])
def test_no_secret_has_a_default_and_make_adds_a_random_one(tmp_path, missing):
    first = make_secrets(tmp_path)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    (tmp_path / ".env").write_text("\n".join(f"{name}={value}" for name, value in first.items() if name != missing))
    result = read_by_compose(tmp_path)
    assert (result.returncode != 0, "Run make .env" in result.stderr) == (True, True)

    second = make_secrets(tmp_path)
    assert [name for name in first if first[name] != second[name]] == [missing]
    assert len(second[missing]) == 48


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] if isinstance(port, dict) else port.split(":")[0] for port in ports] == ["127.0.0.1"] * 3


def test_the_engine_waits_for_healthy_servers_that_keep_their_data(services):
    assert all(services[name]["volumes"] and services[name]["healthcheck"] for name in ("postgres", "redis"))
    assert services["migrate"]["depends_on"]["postgres"]["condition"] == "service_healthy"
    for name in ("worker", "beat", "serve"):
        needs = {other: need["condition"] for other, need in services[name]["depends_on"].items()}
        assert needs == {"migrate": "service_completed_successfully", "redis": "service_healthy"}


def test_the_urls_name_the_servers_as_they_are_set_up(services):
    server, settings = services["postgres"]["environment"], services["worker"]["environment"]
    url = urlsplit(settings["ORCHESTRATOR_DATABASE_URL"])
    assert (url.hostname, url.username, url.password, url.path[1:]) == (
        "postgres",
        *(server[f"POSTGRES_{name}"] for name in ("USER", "PASSWORD", "DB")),
    )
    assert urlsplit(settings["ORCHESTRATOR_BROKER_URL"]).hostname == "redis"


def test_the_commands_of_the_file_run_an_order(services, postgres, tmp_path):
    port = free_port()
    with ExitStack() as stack:
        redis = stack.enter_context(available(Redis, options=services["redis"]["command"][1:]))
        broker_url = services["worker"]["environment"]["ORCHESTRATOR_BROKER_URL"]
        urls = {
            "ORCHESTRATOR_DATABASE_URL": postgres.new_database(migrated=False),
            "ORCHESTRATOR_BROKER_URL": broker_url.replace("redis:6379", f"127.0.0.1:{redis.port}"),
        }
        path = os.pathsep.join([str(Path(sys.executable).parent), str(postgres.programs), os.environ["PATH"]])

        def local(name, words):
            """Only the addresses differ from those in the containers."""
            given = services[name].get("environment", {})
            return {
                "args": [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port)) for word in words],
                "env": os.environ | given | {each: urls[each] for each in urls if each in given} | {"PATH": path},
                "cwd": tmp_path,
            }

        def healthy(name, *more):
            check = local(name, services[name]["healthcheck"]["test"][1:])
            check["args"][1:1] = more
            return subprocess.run(**check, capture_output=True).returncode == 0

        assert healthy("postgres", "--port", str(postgres.port))
        assert healthy("redis", "-p", str(redis.port))
        with pytest.raises(AuthenticationError):
            redis.client().ping()
        with StrictRedis.from_url(urls["ORCHESTRATOR_BROKER_URL"]) as broker:
            assert broker.config_get("appendonly") == {"appendonly": "yes"}
        subprocess.run(**local("migrate", services["migrate"]["command"]), check=True)
        for name in ("worker", "beat", "serve"):
            process = subprocess.Popen(**local(name, services[name]["command"]), start_new_session=True)
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)

        client = stack.enter_context(Client(*urls.values()))
        client.deploy(MODEL)
        order = client.start("order", {"items": ["a", "b"]})
        eventually(lambda: healthy("serve"), "the console", timeout=90)
        token = services["serve"]["environment"]["ORCHESTRATOR_API_TOKEN"]
        request = Request(
            f"http://127.0.0.1:{port}/api/messages/confirm?key=b",
            b"{}",
            {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )
        fetch(request)

        def waiting():
            return [each.key or each.name or each.kind for each in client.waiters(order)]

        eventually(lambda: waiting() == ["timer", "a"], waiting, timeout=90)
        client.reschedule(next(client.waiters(kind="timer")).id, datetime.now(UTC) + timedelta(seconds=0.5))
        eventually(lambda: waiting() == ["refund_order"], waiting, timeout=90)
