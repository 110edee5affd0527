"""All declarations, for the ways in that are derived from them."""

from orchestrator.commands.batches import BatchOperations
from orchestrator.commands.declaration import Operation, operation_of
from orchestrator.commands.hooks import HookOperations
from orchestrator.commands.operations import Operations
from orchestrator.commands.tokens import TokenOperations
from orchestrator.commands.user_tasks import UserTaskOperations


def all_operations() -> list[Operation]:
    """In the order of their declarations."""
    classes = (Operations, UserTaskOperations, BatchOperations, TokenOperations, HookOperations)
    methods = [method for each in classes for method in vars(each).values()]
    return [operation_of(each) for each in methods if hasattr(each, "operation")]
