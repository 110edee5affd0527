"""Groups: the processes that share message or signal names, in any of their versions or through what they call.

Trees of different groups cannot affect each other, so a trigger never waits for another group's work.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from orchestrator.bpmn.definitions import Process
from orchestrator.engine.links import Link, Use, links_of
from orchestrator.engine.state.entities import Kind
from orchestrator.models.columns import short_hash
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.tables import definitions, links

_ANY_NAME = 0


class _Name(NamedTuple):
    kind: str
    hash: int


@dataclass(slots=True, eq=False)
class Group:
    definitions: list[int] = field(default_factory=list)
    processes: dict[int, int] = field(default_factory=dict)  # For each definition, the first of its process.
    names: set[int] = field(default_factory=set)  # As `name_hash` gives them.
    awaited: set[int] = field(default_factory=set)
    any_name: set[str] = field(default_factory=set)  # The kinds of which some name is computed.
    throws_to_itself: bool = False  # One of its trees can throw what another waits for.
    waits_once: bool = False  # No message can lead to a wait for a message, so none affects who gets another.

    @property
    def isolated(self) -> bool:
        """Its trees have only their own timers and jobs."""
        return not self.names

    def awaits(self, kind: Kind, name: str) -> bool:
        return _ANY_NAME in self.awaited or name_hash(kind, name) in self.awaited


_NO_PROCESSES = Group()


class Groups:
    def __init__(self, connection: Connection) -> None:
        self._by_definition: dict[int, Group] = {}
        self._by_name: dict[_Name, Group] = {}
        versions, uses = _read(connection)
        uses = {process: _with_called(process, uses) for process in versions}
        once = set(connection.scalars(select(links.c.definition).where(links.c.use == Use.WAITS_ONCE.value)))
        for processes in _connected(uses):
            group, used = Group(), set().union(*(uses[each] for each in processes))
            group.definitions = [key for each in processes for key in versions[each]]
            group.processes = {key: versions[each][0] for each in processes for key in versions[each]}
            group.names = {name.hash for _, name in used}
            group.awaited = {name.hash for use, name in used if use is Use.AWAITS}
            group.any_name = {name.kind for _, name in used if name.hash == _ANY_NAME}
            group.throws_to_itself = _throws_to_itself(used)
            group.waits_once = once.issuperset(group.definitions)
            self._by_definition |= dict.fromkeys(group.definitions, group)
            self._by_name |= {name: group for _, name in used}

    def of_definition(self, key: int) -> Group | None:
        return self._by_definition.get(key)

    def of_name(self, kind: Kind, name: str) -> Group:
        known = self._by_name.get(_Name(kind, name_hash(kind, name))) or self._by_name.get(_Name(kind, _ANY_NAME))
        return known or _NO_PROCESSES


_Uses = dict[int, set[tuple[Use, _Name]]]


def _process_hash(process_id: str) -> int:
    return short_hash("process", process_id)


def add(connection: Connection, definition: int, process: Process) -> None:
    if rows := [_row(link) | {"definition": definition} for link in links_of(process)]:
        connection.execute(insert(links), rows)


def has_call(connection: Connection, definition: int, process_id: str) -> bool:
    row = _row(Link(Use.CALLS, None, process_id)) | {"definition": definition}
    return connection.scalar(select(links.c.definition).filter_by(**row).limit(1)) is not None


def add_call(connection: Connection, definition: int, process_id: str) -> None:
    connection.execute(delete(links).filter_by(definition=definition, use=Use.WAITS_ONCE.value))
    connection.execute(insert(links), _row(Link(Use.CALLS, None, process_id)) | {"definition": definition})


def _row(link: Link) -> dict[str, object]:
    name = _ANY_NAME
    if link.name is not None:
        name = name_hash(link.kind, link.name) if link.kind else _process_hash(link.name)
    return {"use": link.use.value, "kind": link.kind.value if link.kind else "process", "name_hash": name}


def _read(connection: Connection) -> tuple[dict[int, list[int]], _Uses]:
    """The definitions of each process, and the names that any of them uses."""
    versions: dict[int, list[int]] = defaultdict(list)
    uses: _Uses = defaultdict(set)
    _d = definitions.c
    for key, process_id in connection.execute(select(_d.seq, _d.id).where(_d.kind == "process").order_by(_d.seq)):
        versions[_process_hash(process_id)].append(key)
    used = select(_d.id, links.c.use, links.c.kind, links.c.name_hash).join(links, links.c.definition == _d.seq)
    for row in connection.execute(used.where(links.c.use != Use.WAITS_ONCE.value).distinct()):
        uses[_process_hash(row.id)].add((Use(row.use), _Name(row.kind, row.name_hash)))
    return versions, uses


def _with_called(process: int, uses: _Uses) -> set[tuple[Use, _Name]]:
    reached, frontier = set(), [process]
    while frontier:
        if (current := frontier.pop()) in uses and current not in reached:
            reached.add(current)
            called = [name.hash for use, name in uses[current] if use is Use.CALLS]
            frontier += uses if _ANY_NAME in called else called
    return {(use, name) for each in reached for use, name in uses[each] if use is not Use.CALLS}


def _connected(uses: _Uses) -> Iterable[set[int]]:
    computed = {name.kind for used in uses.values() for _, name in used if name.hash == _ANY_NAME}
    users: dict[_Name, set[int]] = defaultdict(set)
    for process, used in uses.items():
        for _, name in used:
            users[_Name(name.kind, _ANY_NAME) if name.kind in computed else name].add(process)
    together = {process: {process} for process in uses}
    for sharing in users.values():
        merged = set().union(*{id(together[each]): together[each] for each in sharing}.values())
        together |= dict.fromkeys(merged, merged)
    return {id(each): each for each in together.values()}.values()


def _throws_to_itself(used: set[tuple[Use, _Name]]) -> bool:
    thrown, awaited = ([name for use, name in used if use is wanted] for wanted in (Use.THROWS, Use.AWAITS))
    return any(
        one.kind == other.kind and (one.hash == other.hash or _ANY_NAME in (one.hash, other.hash))
        for one in thrown
        for other in awaited
    )
