"""One deployed version of a process, and the facts about its graph that the engine works out once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from orchestrator.bpmn.definitions import (
    Activity,
    Cancel,
    Compensation,
    ComplexGateway,
    Condition,
    EventDefinition,
    InclusiveGateway,
    Link,
    Message,
    MessageKeys,
    Node,
    Process,
    SendTask,
    ThrowEvent,
    events_of,
    job_types_of,
)
from orchestrator.engine.outcomes import outcomes_of

NO_KEYS = MessageKeys()


@dataclass(frozen=True, eq=False)
class DeployedProcess:
    key: int
    resource: int
    version: int
    process: Process

    def keys_of(self, message_name: str) -> MessageKeys:
        return self.process.message_keys.get(message_name, NO_KEYS)

    @cached_property
    def start_keys(self) -> frozenset[str]:
        """The correlation keys of all the messages that start it."""
        events = (event for each in self.process.entry_ids for event in events_of(self.process.nodes[each]))
        declared = (self.keys_of(each.name.literal or "") for each in events if isinstance(each, Message))
        return frozenset(rule.key for keys in declared for rule in keys.conversation or keys.iteration)

    def may_catch(self, message_name: str, *, keyed: bool) -> bool:
        """Whether some catch, with or without an own key, can subscribe to that name."""
        return (message_name, keyed) in self.catches or (None, keyed) in self.catches

    @cached_property
    def catches(self) -> frozenset[tuple[str | None, bool]]:
        """The name (None if computed) of each message that a subscription can open for, and whether it has a key."""
        return frozenset(
            (event.name.literal, event.key is not None)
            for node, event in self._events()
            if isinstance(event, Message) and not isinstance(node, ThrowEvent | SendTask)
        )

    @cached_property
    def job_types(self) -> frozenset[str]:
        return job_types_of(self.process)

    @cached_property
    def outcomes(self) -> frozenset[str]:
        return outcomes_of(self.process)

    @cached_property
    def search_names(self) -> frozenset[str]:
        """Its conversation keys and searchable variables."""
        rules = (rule for keys in self.process.message_keys.values() for rule in keys.conversation)
        return frozenset({*self.process.searchable, *(rule.key for rule in (*rules, *self.process.data_keys))})

    @cached_property
    def compensates(self) -> bool:
        return any(isinstance(event, Compensation | Cancel) for _, event in self._events())

    @cached_property
    def compensates_interrupted(self) -> bool:
        return any(isinstance(event, Compensation) and event.include_interrupted for _, event in self._events())

    @cached_property
    def conditions(self) -> dict[str, frozenset[str]]:
        """The variables that each conditional event reads, by element."""
        names: dict[str, frozenset[str]] = {}
        for node, event in self._events():
            if isinstance(event, Condition):
                names[node.id] = names.get(node.id, frozenset()) | frozenset(event.watched or event.expression.names)
        return names

    def loops_around(self, element_id: str) -> int:
        count, node = 0, self.process.nodes[element_id]
        while node.scope_id:
            node = self.process.nodes[node.scope_id]
            count += isinstance(node, Activity) and node.loop is not None
        return count

    @cached_property
    def upstream(self) -> dict[str, dict[str, frozenset[str]]]:
        """For each join that looks ahead, and each of its incoming flows: the elements that lead to that flow."""
        joins = [
            node
            for node in self.process.nodes.values()
            if isinstance(node, InclusiveGateway | ComplexGateway) and len(node.incoming) > 1
        ]
        return {
            join.id: {flow.id: self.leading_to(flow.source_id, join.id) for flow in join.incoming} for join in joins
        }

    @cached_property
    def _predecessors(self) -> dict[str, list[str]]:
        before = defaultdict(list)
        for node in self.process.nodes.values():
            targets = [flow.target_id for flow in node.outgoing]
            targets += node.boundary_ids if isinstance(node, Activity) else ()
            targets += [event.target_id for event in events_of(node) if isinstance(event, Link) and event.target_id]
            for target in targets:
                before[target].append(node.id)
        return dict(before)

    def leading_to(self, element_id: str, avoiding: str) -> frozenset[str]:
        """An element, and those from which a track can come to it without passing `avoiding`."""
        found, frontier = {avoiding}, [element_id]
        while frontier:
            if (current := frontier.pop()) not in found:
                found.add(current)
                frontier += self._predecessors.get(current, ())
        return frozenset(found - {avoiding})

    def _events(self) -> Iterator[tuple[Node, EventDefinition]]:
        return ((node, event) for node in self.process.nodes.values() for event in events_of(node))
