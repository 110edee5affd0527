"""The Django project: its database and Celery app, and what stands in for them under test."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.core import checks
from django.db import connections

from orchestrator import projects
from orchestrator.compat import django as compat
from orchestrator.django import databases, discovery
from orchestrator.django.sandbox_link import DjangoSandboxLink
from orchestrator.errors import Unavailable
from orchestrator.models.borrowed_store import BorrowedStore
from orchestrator.models.db.django_caller import DjangoCaller
from orchestrator.models.scheduling.clock import Clock
from orchestrator.models.store import Store
from orchestrator.service.runtime.transactions import Publish, publish_nothing
from orchestrator.settings import Settings, variable_name
from orchestrator.tasks import install
from orchestrator.tasks.runtime import runtime_of

T = TypeVar("T")

_IN_MEMORY = "sqlite://"

_identity = cache(databases.identity)


class DjangoProject:
    """Making it installs the engine in the Celery app. Nothing connects yet."""

    def __init__(self) -> None:
        self.alias = databases.chosen_alias()
        self.database_url = databases.url_of(self.connection)
        self.sandboxes: list[DjangoSandboxLink] = []
        self._real_name = self.connection.settings_dict["NAME"]
        self.app = discovery.celery_app()
        install(self.app)
        runtime = runtime_of(self.app)
        variable = variable_name("database_url")
        named = {variable: os.environ.get(variable, "").strip(), "install's database_url": runtime.database_url}
        self._overridden = {where: url for where, url in named.items() if url}
        runtime.use_database(self.database_url)

    @property
    def connection(self) -> Any:
        """Django's, of this thread."""
        return connections[self.alias]

    def check(self) -> list[checks.CheckMessage]:
        return [
            checks.Error(
                f"{where} names another database than DATABASES[{self.alias!r}], which orchestrator.django uses.",
                hint="Remove it. To keep that database, add it to DATABASES and set ORCHESTRATOR_DATABASE_ALIAS.",
                id="orchestrator.E001",
            )
            for where, url in self._overridden.items()
            if _identity(url) != _identity(self.database_url) and not self.is_under_test()
        ]

    def is_under_test(self) -> bool:
        return compat.is_under_test()

    def has_test_database(self) -> bool:
        given = self.connection.settings_dict
        return bool(given["NAME"] != self._real_name or given["TEST"]["NAME"] == self._real_name)

    def is_real(self, store: Store) -> bool:
        url = store.settings.database_url
        return self.is_under_test() and url != _IN_MEMORY and self._is_ours(url)

    def _is_ours(self, url: str) -> bool:
        return _identity(url) in map(_identity, (self.database_url, *self._overridden.values()))

    def substitute(self, store: Store) -> tuple[Store, Publish] | None:
        # No other connection sees a TestCase's transaction, or a database in memory.
        if not (self.is_under_test() or self.database_url == _IN_MEMORY) or not self._is_ours(
            store.settings.database_url
        ):
            return None
        if not self.sandboxes:
            return self._on_djangos_connection, publish_nothing
        (link := self.sandboxes[-1]).catch_up()
        return link.store, link.publish

    def link_sandbox(self, settings: Settings, clock: Clock, publish: Publish) -> DjangoSandboxLink:
        def make_store(silent: Callable[[], bool]) -> Store:
            return BorrowedStore(self._unconnected(settings), self._caller, clock, silent=silent)

        return DjangoSandboxLink(self.alias, make_store, publish, self.sandboxes)

    def tasks(self) -> dict[str, Any]:
        self._discovered  # noqa: B018
        return dict(self.app.tasks)

    def models(self) -> dict[str, str | bytes]:
        return discovery.models()

    def in_thread(self, function: Callable[[], T]) -> Awaitable[T]:
        return sync_to_async(function)()

    @cached_property
    def _discovered(self) -> None:
        self.app.loader.import_default_modules()

    @cached_property
    def _on_djangos_connection(self) -> Store:
        return BorrowedStore(self._unconnected(Settings.from_environment()), self._caller)

    def _unconnected(self, settings: Settings) -> Store:
        """Of the right kind, but with a URL that leads to no real data."""
        url = _IN_MEMORY if self.connection.vendor == "sqlite" else "postgresql:///test"
        store = Store(replace(settings, database_url=url))
        store.place = store.database.place = f"DATABASES[{self.alias!r}]"
        return store

    def _caller(self) -> DjangoCaller:
        if not (self.has_test_database() or compat.is_pytest_running() or databases.is_in_memory(self.connection)):
            raise Unavailable(
                f"This test has no test database for {self.alias!r}, and the orchestrator will not use the real one. "
                "Call it inside a TestCase or TransactionTestCase that has this alias among its `databases`."
            )
        return DjangoCaller(self.connection)


def current() -> DjangoProject:
    if not isinstance(projects.current, DjangoProject):
        raise Unavailable('Add "orchestrator.django" to INSTALLED_APPS, and use its client once Django has started.')
    return projects.current
