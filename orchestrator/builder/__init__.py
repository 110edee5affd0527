"""Processes written in Python. They become standard BPMN, and run as a drawn one does."""

from orchestrator.builder.arguments import constant
from orchestrator.builder.process import Process
from orchestrator.builder.step import Step

__all__ = ["Process", "Step", "constant"]
