"""What becomes of a message that a suspended tree accepts, or may accept once it has caught up."""

from orchestrator.engine.links import may_subscribe_later
from orchestrator.engine.state.entities import Kind
from orchestrator.models.instances import suspensions
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import keeping, start_queues
from orchestrator.models.messages.candidates import Found, Search
from orchestrator.models.messages.messages import StoredMessage
from orchestrator.models.transaction import Transaction, require
from orchestrator.service.messages import matching


def without_served(tx: Transaction, message: StoredMessage, winners: list[Found]) -> list[Found]:
    """A suspended tree for which one message of a line is reserved leaves the next ones to any other receiver."""
    if not any(each.suspended for each in winners) or not (served := keeping.reserved_in_line(tx, message)):
        return winners
    return matching.Match(tx, message).winners(but=served) or winners


def keep(tx: Transaction, message: StoredMessage, tree: StoredTree, *, reserved: bool | None = None) -> None:
    """By default only the first of a line is reserved. Another tree may still take those behind it."""
    if reserved is None:
        reserved = tree.id not in keeping.reserved_in_line(tx, message)
    require(keeping.keep(tx, message, tree.id, reserved=reserved))
    start_queues.move(tx, message, tx.moment)


def keeper_of(tx: Transaction, message: StoredMessage) -> int | None:
    """For a message whose time is over: a suspended tree that may yet turn out to have subscribed to it in time.

    Ask this before looking for earlier triggers. A tree that is resumed in between then shows in one of the answers.
    """
    group = tx.catalog.group_of_name(Kind.MESSAGE, message.name)
    if message.expires_at > tx.now or not group.awaits(Kind.MESSAGE, message.name):
        return None
    if message.addressed:
        found = suspensions.among_trees(tx, {tree for tree, _ in Search(tx, message).addressees()}, message.expires_at)
    else:
        found = [
            row
            for row in suspensions.one_of_each(tx, group.definitions, message.expires_at)
            if row.has_deferred or may_subscribe_later(tx.catalog.process(row.definition).process, message.name)
        ]
    return max((row.seq for row in found), default=None)
