"""What happens when Django starts."""

from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import post_migrate, pre_migrate

from orchestrator import projects


class OrchestratorConfig(AppConfig):
    name = "orchestrator.django"
    label = "orchestrator"
    verbose_name = "Orchestrator"

    def ready(self) -> None:
        from orchestrator.django import tables
        from orchestrator.django.project import DjangoProject

        if projects.current is not None:  # A test has changed INSTALLED_APPS, and by now the database's name too.
            return
        projects.current = project = DjangoProject()
        checks.register(lambda **_: project.check(), self.label)
        pre_migrate.connect(tables.upgrade, dispatch_uid="orchestrator")
        post_migrate.connect(tables.empty_after_flush, dispatch_uid="orchestrator")
