"""Pictures of models."""

from orchestrator.diagrams.marks import Marks
from orchestrator.diagrams.picture import draw

__all__ = ["Marks", "draw"]
