"""Erasing a tree. One that is active is cancelled first, as its messages are erased. The rest is one transaction."""

from orchestrator.engine.agenda import Lane, Verb
from orchestrator.engine.events.envelope import OnMany
from orchestrator.engine.operations import repairs
from orchestrator.engine.state.entities import ROOT, InstanceState
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.erasure import batches, messages, signals, trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.instances.trees import locate
from orchestrator.models.messages.messages import State
from orchestrator.models.scheduling.wakeups import Broadcast
from orchestrator.service.erasure.belongings import UNSETTLED, Belongings
from orchestrator.service.operations.repair import no_instance
from orchestrator.service.runtime import ordering
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.outcomes import Again, First, Outcome, Waits
from orchestrator.service.runtime.unit_of_work import UnitOfWork


def erase(dispatcher: Dispatcher, instance_id: str) -> None:
    """Erasing it again changes nothing."""
    broadcast: set[int] = set()

    def run(work: UnitOfWork) -> Outcome:
        place = locate(work.tx, instance_id)
        if place is None and not trees.was_erased(work.tx, instance_id):
            raise NotFound(no_instance(instance_id))
        if place is None or (tree := work.lock(place[0])) is None:
            work.changed([])
            return None
        if place[1] != ROOT:
            raise InvalidInput(
                f'Instance "{instance_id}" was called by another, which may hold its data too. '
                f'Erase the outermost caller, "{tree.root.id}".'
            )
        if _is_being_cancelled(tree):
            work.step(tree)
            return Again()
        belongings = Belongings(tree)
        if waiting := _first(work, tree, belongings):
            return waiting
        if tree.root.state is InstanceState.ACTIVE:
            # Otherwise one that waits for the start key would begin a new instance, with the data.
            _erase_messages(work, tree, belongings)
            work.step(tree, repairs.cancel)
            return Again()
        heard = signals.of_time(work.tx, tree.group, tree.root.started_at, tree.root.ended_at or work.tx.now)
        if unfinished := [each.seq for each in heard if each.pending and each.seq not in broadcast]:
            broadcast.add(unfinished[0])  # Its last search may find that it has reached everybody.
            return First(Broadcast(unfinished[0]), optional=True)
        _erase_messages(work, tree, belongings)
        messages.forget_receiver(work.tx, tree.id)
        signals.erase(work.tx, tree.group, [each.seq for each in heard])
        trees.erase(work.tx, work.trees.pop(tree.id).id)
        return None

    dispatcher.in_turn(run, overtaking=True)


def _is_being_cancelled(tree: StoredTree) -> bool:
    if tree.step is None or tree.halted:
        return False
    ending = any(each.verb is Verb.TERMINATE and each.track == ROOT for each in tree.step.lanes[Lane.NOW])
    return ending or tree.root.state is not InstanceState.ACTIVE


def _first(work: UnitOfWork, tree: StoredTree, belongings: Belongings) -> Outcome:
    """What the tree has thrown, and what is for several trees, reaches the others as it would without a backlog."""
    if tree.root.state is InstanceState.ACTIVE and (waiting := ordering.before_cancel(work, tree)):
        return waiting
    if work.permit.waits is Waits.NOTHING:
        return None
    for message in belongings.messages():
        for_others = message.seq in belongings.thrown or message.on_many is OnMany.EACH
        if message.state is State.PENDING and for_others and message.seq not in work.permit.routed:
            work.permit.routed.add(message.seq)
            return First(message.wakeup)
    return None


def _erase_messages(work: UnitOfWork, tree: StoredTree, belongings: Belongings) -> None:
    ids = {}
    for message in belongings.messages():
        if message.state in UNSETTLED:
            messages.withdraw(work.tx, message)
        ids[message.seq] = message.id
    if ids:
        messages.erase(work.tx, ids)
    batches.erase(work.tx, tree.id, set(ids.values()), belongings.values)
