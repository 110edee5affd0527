"""What JUEL's `execution` and `task` stand for: the variables, some facts about the instance, and changes to either."""

from typing import Any

from orchestrator.expressions import syntax
from orchestrator.expressions.errors import ExpressionError
from orchestrator.expressions.scope import Effect, Scope
from orchestrator.expressions.syntax import Node

FACTS = "$execution"  # The name under which the engine gives the facts, to an expression that reads any.
_FACTS = {
    "processBusinessKey": "business_key",
    "businessKey": "business_key",
    "processInstanceBusinessKey": "business_key",
    "processInstanceId": "instance_id",
    "currentActivityId": "element_id",
    "activityId": "element_id",
    "currentActivityName": "element_name",
}
_FACTS_OF_INSTANCE = {"id": "instance_id"} | {name: fact for name, fact in _FACTS.items() if "element" not in fact}
_READS = ("getVariable", "getVariableLocal")
_TESTS = ("hasVariable", "hasVariableLocal")
_EFFECTS = {"setVariable": 2, "setVariableLocal": 2, "setAssignee": 1, "addCandidateUser": 1, "addCandidateGroup": 1}


def fact(subject: Node, name: str) -> Node | None:
    """The node for `subject.name`, if that is a property of the execution."""
    if name == "execution" and _is_named(subject, "task"):
        return syntax.Name("execution")
    if name == "processInstance" and _is_named(subject, "execution"):
        return syntax.Name(FACTS)
    if _is_named(subject, FACTS):
        known = _FACTS_OF_INSTANCE.get(name)
        return syntax.Path(subject, known) if known else syntax.JavaCall(f"the Java property processInstance.{name}")
    if name in _FACTS and _is_named(subject, "execution"):
        return syntax.Path(syntax.Name(FACTS), _FACTS[name])
    return None


def method(subject: Node, name: str, arguments: tuple[Node, ...]) -> Node | None:
    """The node for `subject.name(…)`, if that reads or changes the execution or its task."""
    if _is_named(subject, FACTS):
        return syntax.JavaCall(f"the Java call processInstance.{name}()")
    if not (_is_named(subject, "execution") or _is_named(subject, "task")):
        return None
    if name in (*_READS, *_TESTS) and len(arguments) == 1:
        [written] = arguments
        named = (
            syntax.Name(written.value) if isinstance(written, syntax.Literal) and type(written.value) is str else None
        )
        return named if named and name in _READS else syntax.Lookup(written, named, tests=name in _TESTS)
    return syntax.Change(name, arguments) if _EFFECTS.get(name) == len(arguments) else None


def _is_named(node: Node, name: str) -> bool:
    return isinstance(node, syntax.Name) and node.name == name


def look_up(scope: Scope, name: Any, *, tests: bool) -> Any:
    if type(name) is not str:
        raise ExpressionError("the name of a variable must be a string")
    return name in scope.names or name in scope.evaluation.variables if tests else scope.lookup(name)


def change(scope: Scope, name: str, arguments: list[Any]) -> None:
    """The rest of the expression sees a variable that it has set."""
    if (effects := scope.evaluation.environment.effects) is None:
        raise ExpressionError(f"{name}() works only in a listener, a script, or a service task's expression")
    if name.startswith("setVariable"):
        if type(arguments[0]) is not str or not arguments[0]:
            raise ExpressionError("the name of a variable must be a string")
        scope.names = {**scope.names, arguments[0]: arguments[1]}
    effects.append(Effect(name, arguments))
