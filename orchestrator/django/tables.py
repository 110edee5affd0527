"""Our tables under `manage.py migrate`, and between tests. Alembic migrates them, so Django has no migrations here."""

import sys
from contextlib import closing
from typing import TextIO

from django.apps import AppConfig

from orchestrator.django import databases
from orchestrator.django.project import current
from orchestrator.models import schema
from orchestrator.models.db.django_caller import DjangoCaller
from orchestrator.models.store import Store
from orchestrator.settings import Settings


def upgrade(app_config: AppConfig, using: str, verbosity: int = 1, stdout: TextIO | None = None, **_: object) -> None:
    """Before Django's own migrations, so that a data migration can use the client."""
    project = current()
    if app_config.label != "orchestrator" or using != project.alias:
        return
    connection = project.connection
    if connection.vendor == "sqlite" and (databases.is_in_memory(connection) or project.has_test_database()):
        # Django copies this database for parallel tests, and would miss a write-ahead log.
        theirs = DjangoCaller(connection).connection
        if (found := schema.revision(theirs)) is None:
            schema.create(theirs)
        if found in (None, schema.HEAD):
            return
    with closing(Store(Settings.from_environment(database_url=databases.url_of(connection)))) as store:
        found = store.upgrade()
    if verbosity and schema.is_behind(found):
        (stdout or sys.stdout).write(f"The orchestrator's tables now have schema {schema.HEAD}.\n")


def empty_after_flush(app_config: AppConfig, using: str, **details: object) -> None:
    """A TransactionTestCase ends with `flush`, which knows only Django's tables. Unlike `migrate`, it gives no plan."""
    project = current()
    if app_config.label != "orchestrator" or using != project.alias or "plan" in details:
        return
    if project.is_under_test() and project.has_test_database():
        schema.empty(DjangoCaller(project.connection).connection)
