import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator import Client
from orchestrator.testing import Sandbox
from orchestrator.web.server import background
from tests.conftest import NOW, available
from tests.e2e.web.shop import HANDLERS, ORDER
from tests.support.servers import find_program
from tests.support.waiting import eventually
from tests.support.workers import REPOSITORY

TOKEN = "a-token-for-tests"
TIMEOUT = 60_000  # Milliseconds.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=TIMEOUT)


@contextmanager
def served(client):
    """An HTTP client for a real server on a free loopback port."""
    with background(client) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture
def shop():
    with Sandbox(now=NOW, handlers=HANDLERS) as sandbox:
        sandbox.deploy(ORDER)
        yield sandbox


@pytest.fixture
def http(shop):
    with served(shop) as http:
        yield http


@pytest.fixture
def locked(shop, monkeypatch):
    """A server that needs the token."""
    monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", TOKEN)
    with served(shop) as http:
        yield http


@pytest.fixture
def dev(tmp_path):
    """A client of `orchestrator dev`, and the URL of its console."""
    database_url, output = f"sqlite:///{tmp_path}/store.db", tmp_path / "output"
    command = [sys.executable, "-m", "orchestrator", "dev", "--port", "0", "--include", "tests.e2e.web.shop_tasks"]
    environment = os.environ | {"ORCHESTRATOR_DATABASE_URL": database_url, "PYTHONPATH": str(REPOSITORY)}
    with (
        output.open("w") as log,
        subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            url = eventually(lambda: re.search(r"(http://\S+)\s", output.read_text()), output.read_text, timeout=90)
            with Client(database_url) as client:
                yield client, url[1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def browser():
    program = available(find_program, "chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """It fails the test if a script breaks, the security policy blocks something, or another host is asked."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(TIMEOUT)
    page.on("pageerror", faults.append)
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []
