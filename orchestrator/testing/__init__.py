"""Testing processes without servers or waiting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.testing.sandbox import Sandbox

__all__ = ["Sandbox"]


def __getattr__(name: str) -> Any:
    # Imported on first use, because every pytest run loads the plugin in this package.
    if name != "Sandbox":
        raise AttributeError(f"module 'orchestrator.testing' has no attribute {name!r}")
    return import_module("orchestrator.testing.sandbox").Sandbox
