"""Every id from its model that a running instance has stored: of its process, its elements and its sequence flows.

Moving an instance to another version of its process needs both functions here. They load the whole instance, and leave
out the instances that it has called, each of which has a model of its own. The history and the closed subscriptions
tell of the past, and keep their ids.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.flow.compensation import undo_of
from orchestrator.engine.operations.repairs import OPERATOR
from orchestrator.engine.state.element_state import Rename
from orchestrator.engine.state.entities import Kind, Shelf, Track, Waiter
from orchestrator.engine.state.tree import PAGE, Tree

# For each verb that has an id among its arguments: the position of that argument.
ID_ARGUMENT = {Verb.ENTER: 0, Verb.ARM: 0, Verb.CLEAR: 0, Verb.TERMINATE: 0, Verb.HAND_OVER: 2, Verb.RETEST: 0}


def element_ids(tree: Tree, instance: int) -> set[str]:
    """The ids that the instance with this number refers to. It changes nothing."""
    found: set[str] = set()

    def keep(element_id: str) -> str:
        found.add(element_id)
        return element_id

    rename_elements(tree, instance, keep)
    return found


def rename_elements(tree: Tree, instance: int, new_id: Rename) -> None:
    """Replace each of those ids. `new_id` must not give two ids the same new one."""
    tracks = {track.id: track for track in _tracks_of(tree, instance)}
    for track in tracks.values():
        track.element_id = new_id(track.element_id)
        track.state.rename(new_id)
        for incident_id in track.incidents:
            _rename_incident(tree, incident_id, new_id)
    for waiter in tree.waiters_in(instance):
        _rename_waiter(tree, waiter, new_id)
    operations = [each for lane in tree.step.lanes.values() for each in lane] if tree.step else []
    _rename_records(tree, _record_owners(tracks, operations), new_id)
    if tree.step:
        terminations = {(each.track, each.arguments[0]) for each in operations if each.verb is Verb.TERMINATE}
        for lane, listed in tree.step.lanes.items():
            tree.step.lanes[lane] = deque(
                _renamed(each, new_id) if _instance_named_by(tree, each, terminations) == instance else each
                for each in listed
            )


def _tracks_of(tree: Tree, instance: int) -> Iterator[Track]:
    process = tree.track(instance)
    pending = [process] if process else []
    while pending:
        yield (track := pending.pop())
        pending += (child for child in tree.children(track, track.children) if child.instance == instance)


def _rename_incident(tree: Tree, incident_id: int, new_id: Rename) -> None:
    old = tree.incident(incident_id)
    assert old is not None
    new = replace(old, element_id=new_id(old.element_id), operation=_renamed(old.operation, new_id))
    if new != old:
        tree.replace_incident(new)


def _rename_waiter(tree: Tree, waiter: Waiter, new_id: Rename) -> None:
    # A join is named after its flow, a condition after its element, and so is a user task that has no name.
    unnamed_task = waiter.kind is Kind.USER_TASK and waiter.name == waiter.element_id
    name_is_id = unnamed_task or waiter.kind in (Kind.JOIN, Kind.CONDITION)
    element_id, name = new_id(waiter.element_id), new_id(waiter.name) if name_is_id and waiter.name else waiter.name
    if (element_id, name) != (waiter.element_id, waiter.name):
        tree.rename_waiter(waiter, element_id, name)


def _record_owners(tracks: dict[int, Track], operations: list[Operation]) -> set[int]:
    """The records that a compensation event sub-process may undo have an owner that is no track."""
    owners = {track.id for track in tracks.values() if track.state.compensation.has_records}
    owners.update(track.state.compensation.inner or 0 for track in tracks.values())
    for operation in operations:
        if operation.verb is Verb.HAND_OVER and operation.track in tracks:
            owners.update(filter(None, operation.arguments[:2]))
    return owners - {0}


def _rename_records(tree: Tree, owners: set[int], new_id: Rename) -> None:
    pending = list(owners)
    while pending:
        owner, before = pending.pop(), None
        while page := tree.newest_records(owner, Shelf.UNDO, PAGE, before):
            before = page[-1].position
            for record in page:
                undo = undo_of(record)
                if undo.inner and undo.inner not in owners:
                    owners.add(undo.inner)
                    pending.append(undo.inner)
                if (renamed := undo.renamed(new_id)) != undo:
                    tree.remove_record(record)
                    tree.add_record(replace(record, undo=renamed))


def _instance_named_by(tree: Tree, operation: Operation, terminations: set[tuple[int, str]]) -> int | None:
    """The instance whose model has the operation's id. A termination passes its cause down into called instances."""
    track = tree.track(operation.track)
    instance = track.instance if track else None
    while track and operation.verb in (Verb.TERMINATE, Verb.CLEAR):
        if (track.id, operation.arguments[0]) in terminations:
            instance = track.instance
        track = tree.track(track.parent) if track.parent else None
    return instance


def _renamed(operation: Operation, new_id: Rename) -> Operation:
    place = ID_ARGUMENT.get(operation.verb)
    arguments = [
        new_id(each) if index == place and each not in (None, OPERATOR) else each
        for index, each in enumerate(operation.arguments)
    ]
    return operation._replace(arguments=tuple(arguments))
