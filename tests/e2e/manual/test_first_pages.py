"""The README's and the tutorial's code, word for word."""

import re

import pytest

from orchestrator import Client
from tests.conftest import available
from tests.e2e.manual.pages import Terminal, at_rest, blocks
from tests.support.servers import Redis

TUTORIAL = "docs/tutorial.md"


def test_the_readme(tmp_path):
    terminal = Terminal(tmp_path)
    [canvas, code], [session] = blocks("README.md", "python"), blocks("README.md", "console")
    (tmp_path / "first.py").write_text(code)
    (tmp_path / "shop.py").write_text(canvas)
    with (
        terminal.beside("orchestrator dev -A shop", "http://"),
        Client(f"sqlite:///{tmp_path}/.orchestrator/store.db") as client,
    ):
        assert terminal.run("python shop.py") == "shipped one lamp\n"
        assert terminal.run(f"orchestrator result {next(client.instances()).id} --timeout 5") == '"shipped one lamp"\n'
        terminal.run("python first.py")
        at_rest(client)
        assert [(each.instance_id, each.key) for each in client.waiters()] == [("order-1", "a")]
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
            assert without_times(terminal.run(command)) == without_times(shown)
            at_rest(client)


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "", text)


@pytest.mark.long
class TestTheTutorial:
    @pytest.fixture
    def terminal(self, tmp_path):
        for code in blocks(TUTORIAL, "python"):
            (tmp_path / code.partition("\n")[0].removeprefix("# ")).write_text(code)
        terminal = Terminal(tmp_path)
        terminal.run(f"set -e\n{block('python order.py')}")
        return terminal

    def follow_the_order(self, terminal, client):
        printed = []
        for first in ("orchestrator deploy", "orchestrator send confirm --key b", "orchestrator send confirm --key A"):
            for line in block(first).splitlines():
                printed.append(terminal.run(line))
                at_rest(client)
        _, _, both, _, one, _, why, _, shown = printed
        assert [text.count("order-1") for text in (both, one)] == [3, 2]
        assert "orchestrator replay hook-1 --key a" in why
        assert "completed" in shown
        assert "2 items" in shown

    def test_on_the_embedded_default(self, terminal):
        store = f"sqlite:///{terminal.folder}/.orchestrator/store.db"
        with terminal.beside(block("orchestrator dev"), "http://"), Client(store) as client:
            self.follow_the_order(terminal, client)
        assert "1 passed" in terminal.run(block("pytest"))

    def test_on_postgresql_and_redis(self, terminal, postgres):
        url = postgres.new_database(migrated=False)
        with available(Redis) as redis, Client(url) as client:
            exports = re.sub(r"redis://\S+", redis.url, re.sub(r"postgresql://\S+", url, block("export")))
            terminal.environment |= dict(re.findall(r"^(\w+_URL)=(.*)$", terminal.run(f"{exports}env"), re.M))
            terminal.run(block("orchestrator db"))
            with (
                terminal.beside(block("celery -A tasks worker"), "orchestrator.jobs"),
                terminal.beside(block("celery -A tasks beat"), "is starting"),
            ):
                self.follow_the_order(terminal, client)


def block(beginning):
    [found] = (each for each in blocks(TUTORIAL, "sh") if each.startswith(beginning))
    return found
