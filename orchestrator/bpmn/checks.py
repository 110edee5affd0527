"""Everything that is wrong with a model: what the reader found, and what shows only in the graph as a whole.

The graph checks give warnings only. Each takes about linear time, and prefers a miss to a false alarm.
"""

from collections.abc import Callable, Iterable

from orchestrator.bpmn.checking.ambiguity import keyless_in_fan_out, rival_subscriptions
from orchestrator.bpmn.checking.compensation import incomplete_compensation
from orchestrator.bpmn.checking.deadlocks import deadlocks
from orchestrator.bpmn.checking.endless_loops import endless_loops
from orchestrator.bpmn.checking.graph import Finding, Graph
from orchestrator.bpmn.checking.reachability import shadowed_flows, unreachable_nodes
from orchestrator.bpmn.reader import Model
from orchestrator.errors import Problem

_CHECKS: tuple[Callable[[Graph], Iterable[Finding]], ...] = (
    unreachable_nodes,
    shadowed_flows,
    deadlocks,
    endless_loops,
    keyless_in_fan_out,
    rival_subscriptions,
    incomplete_compensation,
)


def problems_of(model: Model) -> tuple[Problem, ...]:
    """All problems, by line. Processes that are not executable are checked only if the file has no others."""
    problems = list(model.problems)
    for process in [process for process in model.processes if process.executable] or model.processes:
        graph = Graph(process)
        for finding in (finding for check in _CHECKS for finding in check(graph)):
            node = finding.node
            problems.append(Problem("warning", node.id, node.line, f"{node.label}: {finding.message}", model.file))
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.line))
