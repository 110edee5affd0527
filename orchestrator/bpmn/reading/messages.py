"""Messages as catches and throws use them, with their own keys."""

from dataclasses import replace

from orchestrator.bpmn.definitions import Message
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.correlation import iteration_key_of
from orchestrator.bpmn.reading.formulas import NULL, expression, name_or_expression
from orchestrator.bpmn.reading.mappings import is_required
from orchestrator.bpmn.reading.tags import ORCH, Tag
from orchestrator.expressions import Expression


def names_message(tag: Tag) -> bool:
    """Whether a task or a message event definition says which message it means."""
    return bool(tag.get("messageRef"))


def caught_message(tag: Tag, *, starts_process: bool = False) -> Message:
    """The message of a receive task or of a catching event definition."""
    node = tag.at(tag.owner)
    message = tag.follow(tag.get("messageRef") or _operation_input(tag), "message")
    if message:
        name = _name(message)
    elif names_message(tag):
        name = NULL
    elif node.kind == "receiveTask":
        node.warn(f"it names no message, so it waits for one called {quoted(node.id)}. Choose a message for it.")
        name = name_or_expression(node, "its id", node.id)
    else:
        node.error("it names no message, so nothing could reach it. Choose a message for it.")
        name = NULL

    declared = [*node.extensions([ORCH], "iterationCorrelation"), *tag.extensions([ORCH], "iterationCorrelation")]
    if declared:
        _subscription_text(message)
        key = expression(node, "its iteration key", declared[0].get("expression"))
        if not key or not declared[0].get("key"):
            node.error('orch:iterationCorrelation needs both attributes, as in key="itemKey" expression="=item".')
        return Message(name=name, key=key, iteration_key=iteration_key_of(declared[0], message))
    key = _start_key(message, node) if starts_process else _subscription_key(message, node)
    return Message(name=name, key=key)


def thrown_message(tag: Tag) -> Message:
    """The message of a send task or of a throwing event definition."""
    node = tag.at(tag.owner)
    message = tag.follow(tag.get("messageRef"), "message")
    publication = tag.zeebe("publishMessage") or node.zeebe("publishMessage")
    key = expression(node, "its correlation key", publication.get("correlationKey")) if publication else None
    subscribed = _subscription_key(message, node)
    return Message(
        name=_name(message) if message else NULL,
        key=key or subscribed,
        only_inputs=node.flag(f"{{{ORCH}}}onlyInputs"),
        needs_key=bool(publication and is_required(publication)),
    )


def _name(message: Tag) -> Expression:
    return name_or_expression(message, "the name of its message", message.get("name") or message.id)


def _operation_input(tag: Tag) -> str:
    operation = tag.find(tag.get("operationRef") or tag.child_text("operationRef"), ["operation"])
    return operation.child_text("inMessageRef") if operation else ""


def _subscription_text(message: Tag | None) -> str:
    subscription = message.zeebe("subscription") if message else None
    return subscription.get("correlationKey") if subscription else ""


def _subscription_key(message: Tag | None, node: Tag) -> Expression | None:
    return expression(node, "the correlation key of its message", _subscription_text(message))


def _start_key(message: Tag | None, node: Tag) -> Expression | None:
    """Camunda 8 never looks at the key of a message that starts a process, so a broken one must not block it."""
    with node.source.set_aside() as problems:
        key = _subscription_key(message, node)
    node.source.problems.extend(replace(problem, severity="warning") for problem in problems)
    return None if key is NULL else key
