"""Testing processes without servers or waiting."""

from orchestrator.testing.sandbox import Sandbox

__all__ = ["Sandbox"]
