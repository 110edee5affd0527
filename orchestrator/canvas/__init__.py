"""Celery's canvases as processes. `Client.run` takes any canvas, and these two steps let it wait."""

from orchestrator.canvas.waits import sleep, wait_for

__all__ = ["sleep", "wait_for"]
