"""The built-in functions of FEEL: those of the standard, and those that Camunda adds."""

from orchestrator.expressions.functions import (
    aggregates,
    contexts,
    conversions,
    dates,
    lists,
    logic,
    numeric,
    patterns,
    ranges,
    strings,
)
from orchestrator.expressions.functions.registry import BUILT_INS

# Importing a module is what registers its functions.
__all__ = [
    "BUILT_INS",
    "aggregates",
    "contexts",
    "conversions",
    "dates",
    "lists",
    "logic",
    "numeric",
    "patterns",
    "ranges",
    "strings",
]
