"""What an instance has done and where it stands, as shown on its diagram."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from orchestrator.bpmn.document import Element
from orchestrator.diagrams.elements import Elements, descendants, id_of, kind_of

_CHOOSING = frozenset({"exclusiveGateway", "inclusiveGateway", "complexGateway", "eventBasedGateway"})


@dataclass(frozen=True, slots=True)
class Marks:
    """By element id: the path taken, the number of waiters and the number of incidents.

    With `of_instances`, both numbers count the instances of a process, and no path is drawn between them. `notes` has
    a few words to write at an element, such as its duration.
    """

    visited: Collection[str] = ()
    waiting: Mapping[str, int] = field(default_factory=dict)
    incidents: Mapping[str, int] = field(default_factory=dict)
    of_instances: bool = False
    notes: Mapping[str, str] = field(default_factory=dict)


def as_shown(marks: Marks, elements: Elements, shown: Collection[Element]) -> Marks:
    """Add the flows of the path. Counts inside a collapsed sub-process are shown on the sub-process."""
    standing = {key for counts in (marks.waiting, marks.incidents) for key, count in counts.items() if count > 0}
    reached = {*marks.visited, *standing}
    return Marks(
        marks.visited if marks.of_instances else reached | _flows_taken(elements, reached, standing),
        _counts_as_shown(marks.waiting, elements, shown),
        _counts_as_shown(marks.incidents, elements, shown),
        marks.of_instances,
        marks.notes,
    )


def _counts_as_shown(counts: Mapping[str, int], elements: Elements, shown: Collection[Element]) -> Counter[str]:
    gathered: Counter[str] = Counter()
    for element_id, count in counts.items():
        element = elements.find(element_id)
        if element is None:  # A listener, such as `approve:start:1`, is shown on its element.
            element = elements.find(element_id.rsplit(":", 2)[0])
        while element is not None and element not in shown:
            element = element.getparent()
        if element is not None and count > 0:
            gathered[id_of(element)] += count
    return gathered


def _flows_taken(elements: Elements, reached: set[str], standing: set[str]) -> set[str]:
    """The flows between reached nodes that must have been taken.

    A flow was taken if it is the only possible way into its target. It was also taken if its source was certainly left,
    and it is the only possible way out.
    """
    into: dict[Element, list[Element]] = defaultdict(list)
    out_of: dict[Element, list[Element]] = defaultdict(list)
    for flow in descendants(elements.root, "sequenceFlow"):
        source, target = elements.ends(flow)
        if source is not None and target is not None and {id_of(source), id_of(target)} <= reached:
            into[target].append(flow)
            out_of[source].append(flow)
    boundaries = (each for each in descendants(elements.root, "boundaryEvent") if id_of(each) in reached)
    interrupted = {elements.find(each.get("attachedToRef")) for each in boundaries}

    taken = [flows[0] for flows in into.values() if len(flows) == 1]
    for source, flows in out_of.items():
        if id_of(source) in standing or source in interrupted:
            continue
        chooses = kind_of(source) in _CHOOSING or any(descendants(flow, "conditionExpression") for flow in flows)
        if len(flows) == 1 or not chooses:
            taken += flows
    return set(map(id_of, taken))
