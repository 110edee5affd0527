"""Beat's later looks at held messages, many in one transaction. Nearly all just stay held, or expire."""

from orchestrator.engine.events import routing
from orchestrator.engine.state.entities import Kind
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances import suspensions
from orchestrator.models.messages import holding, messages
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.scheduling import earlier
from orchestrator.models.scheduling.wakeups import Deliver, RecheckHeld
from orchestrator.models.transaction import Transaction
from orchestrator.service.messages import start_or_hold
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork


def recheck_held(work: UnitOfWork, wakeup: RecheckHeld) -> Outcome:
    """Any message that needs more than that gets a task of its own."""
    tx = work.tx
    plain = [each for each in holding.lock(tx, wakeup.messages) if _is_plain(tx, each)]
    plain = _without_kept(tx, plain)
    # Asked before the subscriptions are: an earlier trigger that is done by now has opened its own.
    groups = {_group(tx, each) for each in plain if each.expires_at <= tx.now}
    undone = {group: earlier.oldest(tx, group, tx.moment)[:1] for group in groups}
    near, done = holding.near_a_subscription(tx, [each.seq for each in plain]), set()
    for message in plain:
        if message.seq in near:
            continue
        if message.expires_at > tx.now:
            holding.put_off(tx, message, min(message.expires_at, start_or_hold.next_look(tx, message)))
        elif any(each.moment <= routing.expiry(message) for each in undone[_group(tx, message)]):
            continue
        else:
            messages.settle(tx, message, State.EXPIRED)
        done.add(message.seq)
    tx.wakeups += [Deliver(seq) for seq in wakeup.messages if seq not in done]
    return None


def _group(tx: Transaction, message: StoredMessage) -> Group:
    return tx.catalog.group_of_name(Kind.MESSAGE, message.name)


def _without_kept(tx: Transaction, held: list[StoredMessage]) -> list[StoredMessage]:
    """Leaves out those that would expire in a group that has a suspended tree."""
    groups = {_group(tx, each) for each in held if each.expires_at <= tx.now}
    keeping = {
        group for group in groups if group.definitions and suspensions.one_of_each(tx, group.definitions, tx.now)
    }
    return [each for each in held if each.expires_at > tx.now or _group(tx, each) not in keeping]


def _is_plain(tx: Transaction, message: StoredMessage) -> bool:
    """Only a subscription can want it, and no instance can keep it past its expiry."""
    if message.turn or message.queued or message.attempts or message.catalog < tx.catalog.version:
        return False
    if message.expires_at <= tx.now and start_or_hold.may_have_owner(tx, message):
        return False
    return not start_or_hold.may_start(tx, message, start_or_hold.moment_of(tx, message))
