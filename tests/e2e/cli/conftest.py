import json
import shutil
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from click.testing import CliRunner

from orchestrator.cli import main, output
from orchestrator.models.store import Store
from orchestrator.settings import EMBEDDED_STORE, Settings
from orchestrator.testing import Sandbox
from tests.e2e.cli.samples import INVOICE, ORDER, WORK


class Terminal:
    """Runs commands in this process. After each, a sandbox on the same store does what the workers would."""

    def __init__(self, box):
        self.box = box

    def run(self, *words, input=None, charset="utf-8"):
        result = CliRunner(charset=charset).invoke(main, list(map(str, words)), input=input, catch_exceptions=False)
        self.box.advance(datetime.now(UTC) - self.box.now)
        return result

    def __call__(self, *words, **options):
        result = self.run(*words, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options), parse_float=Decimal)

    def refusal(self, *words, **options):
        result = self.run(*words, **options)
        assert (result.exit_code, result.stdout) == (1, ""), result.output
        [line] = result.stderr.splitlines()
        return line


@pytest.fixture(scope="session")
def store_with_models(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "store.db"
    with closing(Store(Settings(database_url=f"sqlite:///{path}"))) as store:
        store.upgrade()
    with Sandbox(database_url=f"sqlite:///{path}") as box:
        for model in (INVOICE, ORDER, WORK):
            box.deploy(model)
    return path


@pytest.fixture
def box(store_with_models, tmp_path, monkeypatch):
    """A sandbox on the default store of an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    EMBEDDED_STORE.parent.mkdir()
    shutil.copy(store_with_models, EMBEDDED_STORE)
    with Sandbox(datetime.now(UTC), decimals=True, database_url=f"sqlite:///{EMBEDDED_STORE.absolute()}") as sandbox:
        yield sandbox


@pytest.fixture
def cli(box):
    output._zone.cache_clear()
    return Terminal(box)
