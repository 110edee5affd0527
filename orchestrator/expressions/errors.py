"""The one error that parsing and evaluation raise."""

from orchestrator.errors import OrchestratorError


class ExpressionError(OrchestratorError):
    """An expression cannot be read or evaluated. The message names variables and types, never their values."""


def syntax_error(text: str, position: int, finding: str) -> ExpressionError:
    """A finding with its place, counted from 1, and the text that leads up to it."""
    line = text.count("\n", 0, position) + 1
    column = position - text.rfind("\n", 0, position)
    place = f"line {line}, column {column}" if "\n" in text.strip() else f"position {position + 1}"
    before = " ".join(text[max(position - 30, 0) : position].split())
    after = f", after `{'…' if position > 30 else ''}{before}`" if before else ""
    return ExpressionError(f"syntax error at {place}{after}: {finding}")
