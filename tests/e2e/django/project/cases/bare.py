from django.db import connections
from django.test import TestCase
from library.models import Loan

from orchestrator.django import client
from orchestrator.testing import Sandbox


class OnAnotherAlias(TestCase):
    databases = frozenset({"default", "flows"})

    def test_tasks_are_discovered_and_the_tables_are_in_that_database_alone(self):
        Loan.objects.create(title="Emma")
        with Sandbox():
            client.start("loan", {"title": "Emma"})
        assert Loan.objects.get().state == "lent"
        tables = {each.alias: each.introspection.table_names() for each in connections.all()}
        assert [alias for alias in tables if "orchestrator_schema" in tables[alias]] == ["flows"]
