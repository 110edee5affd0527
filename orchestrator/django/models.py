"""Models without tables, which give the admin its pages and permissions. The client reads and changes the records."""

from typing import Any

from django.db import models


class _NoRows(models.Manager[Any]):
    """For `dumpdata`, and other tools that go through every model."""

    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().none()


class _Record(models.Model):
    id = models.TextField(primary_key=True)

    objects = _NoRows()

    class Meta:
        abstract = True
        managed = False
        base_manager_name = "objects"
        default_permissions: tuple[str, ...] = ("view", "change")

    def __str__(self) -> str:
        return self.id


class Instance(_Record):
    """`change_instance` allows cancelling, and `delete_instance` erasing."""

    class Meta(_Record.Meta):
        default_permissions = ("view", "change", "delete")


class Waiter(_Record):
    class Meta(_Record.Meta):
        default_permissions = ("view",)


class Incident(_Record):
    """`change_incident` allows retrying."""
