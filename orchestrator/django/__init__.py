"""The Django app. Add "orchestrator.django" to INSTALLED_APPS; docs/django.md has the rest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.django.clients import async_client, client

__all__ = ["async_client", "client"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'orchestrator.django' has no attribute {name!r}")
    return getattr(import_module("orchestrator.django.clients"), name)
