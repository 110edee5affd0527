"""FEEL and JUEL: one syntax tree, one evaluator.

`evaluate` and `ExpressionError` are public. The other names here are for the rest of the engine.
"""

from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.expression import Expression as Expression
from orchestrator.expressions.expression import constant as constant
from orchestrator.expressions.expression import context_of as context_of
from orchestrator.expressions.expression import list_of as list_of
from orchestrator.expressions.expression import parse_expression as parse_expression
from orchestrator.expressions.expression import parse_text as parse_text
from orchestrator.expressions.expression import variable as variable
from orchestrator.expressions.results import to_json as to_json
from orchestrator.expressions.results import to_schedule as to_schedule
from orchestrator.expressions.scope import Environment as Environment
from orchestrator.expressions.standalone import evaluate

__all__ = ["ExpressionError", "evaluate"]
