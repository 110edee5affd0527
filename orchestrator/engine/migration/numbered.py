"""Matching the steps of two versions that the builder wrote.

The builder calls a second `sleep` "sleep_2", so adding a step shifts the ids of its namesakes behind it. Such steps are
matched by what they are and by their neighbours, as a diff matches lines, and never by their numbers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from orchestrator.bpmn.definitions import (
    Activity,
    BoundaryEvent,
    CallActivity,
    DecisionTask,
    Event,
    EventGateway,
    InclusiveGateway,
    JobTask,
    Node,
    ParallelGateway,
    Process,
    ScriptTask,
    Timer,
    UserTask,
    events_of,
)

_NUMBER = re.compile(r"_([2-9]|[1-9]\d+)$")


def match(old: Process, new: Process) -> dict[str, str]:
    """From old ids to new ones. A step that could be either of two is left out."""
    found = _align(
        old, new, *([each for each in one.nodes.values() if not isinstance(each, BoundaryEvent)] for one in (old, new))
    )
    for before, after in [(old.nodes[one], new.nodes[other]) for one, other in found.items()]:
        if isinstance(before, Activity) and isinstance(after, Activity):
            guards = [old.nodes[each] for each in before.boundary_ids], [new.nodes[each] for each in after.boundary_ids]
            found |= _align(old, new, *guards)
    gateways = dict(_gateways(old, new, found))
    taken = set(gateways.values())
    return {one: other for one, other in found.items() if other not in taken} | gateways


def _gateways(old: Process, new: Process, found: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Gateways at which tracks wait all look alike, so each is known by its own waits or by the steps that it joins."""
    owners = {(type(node), each): node for node in new.nodes.values() for each in _branch_ids(new, node)}
    pairs = []
    for node in old.nodes.values():
        near = {owners.get((type(node), found.get(each, ""))) for each in _branch_ids(old, node)}
        alike = [each for each in near if each and _stem(new, each) == _stem(old, node)]
        pairs += [(node.id, each.id) for each in alike if len(alike) == 1]
    claims = Counter(other for _, other in pairs)
    return ((one, other) for one, other in pairs if claims[other] == 1)


def _branch_ids(process: Process, node: Node) -> list[str]:
    if isinstance(node, EventGateway):
        return [each.target_id for each in node.outgoing]
    if isinstance(node, ParallelGateway | InclusiveGateway) and len(node.incoming) > 1:
        return [each.source_id for each in node.incoming if isinstance(process.nodes[each.source_id], Activity | Event)]
    return []


def _align(old: Process, new: Process, before: list[Node], after: list[Node]) -> dict[str, str]:
    stems = {node: _stem(process, node) for process, nodes in ((old, before), (new, after)) for node in nodes}
    contents = {node: (stem, _content(node)) for node, stem in stems.items()}
    pairs = dict(_paired(before, after, stems.__getitem__, only_single=True))

    def add(
        some: Sequence[Node], others: Sequence[Node], key: Callable[[Node], Hashable], *, only_single: bool
    ) -> None:
        taken = set(pairs.values())
        free = [each for each in some if each not in pairs], [each for each in others if each not in taken]
        pairs.update(_paired(*free, key, only_single=only_single))

    diff = SequenceMatcher(
        None, [contents[each] for each in before], [contents[each] for each in after], autojunk=False
    )
    blocks = [(tag, before[a:b], after[c:d]) for tag, a, b, c, d in diff.get_opcodes()]
    for tag, some, others in blocks:
        if tag == "equal":
            add(some, others, contents.__getitem__, only_single=False)
    add(before, after, contents.__getitem__, only_single=True)  # Moved.
    for tag, some, others in blocks:
        if tag == "replace":  # Changed in place.
            add(some, others, stems.__getitem__, only_single=False)
    return {one.id: other.id for one, other in pairs.items()}


def _paired(
    some: Sequence[Node], others: Sequence[Node], key: Callable[[Node], Hashable], *, only_single: bool
) -> Iterator[tuple[Node, Node]]:
    """In order, where both sides have equally many with one key."""
    sides: dict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((some, others)):
        for node in nodes:
            sides[key(node)][side].append(node)
    for left, right in sides.values():
        if len(left) == len(right) and (len(left) == 1 or not only_single):
            yield from zip(left, right, strict=True)


def _stem(process: Process, node: Node) -> str:
    """The id without the builder's number. A boundary event's also loses the id of its step, which it begins with."""
    stem = _NUMBER.sub("", node.id)
    stem = stem if stem in process.nodes or stem == process.id else node.id
    return stem.removeprefix(node.attached_to) if isinstance(node, BoundaryEvent) else stem


def _content(node: Node) -> str:
    parts: list[object] = [type(node).__name__, node.name, node.inputs, node.outputs, node.into]
    parts += [(each.kind, each.expression) if isinstance(each, Timer) else each for each in events_of(node)]
    parts += [each.condition for each in node.outgoing if each.condition]
    parts += [node.loop] if isinstance(node, Activity) else []
    parts += [node.job] if isinstance(node, JobTask) else []
    parts += [node.expression] if isinstance(node, ScriptTask) else []
    parts += [node.process_id] if isinstance(node, CallActivity) else []
    parts += [node.decision_id, node.result_variable] if isinstance(node, DecisionTask) else []
    if isinstance(node, UserTask):
        parts += [node.assignee, node.candidate_users, node.candidate_groups, node.due, node.form_key]
    return repr(parts)
