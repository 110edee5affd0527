"""The active instances that a message may belong to, and the messages that are kept for them."""

from collections.abc import Iterator, Mapping

from sqlalchemy import bindparam, select, update

from orchestrator.engine.state.entities import ROOT, Instance, InstanceState
from orchestrator.models.db.sql import among
from orchestrator.models.instances import rows
from orchestrator.models.instances.tree import INSTANCES
from orchestrator.models.messages import addresses
from orchestrator.models.messages.candidates import Search
from orchestrator.models.messages.messages import StoredMessage
from orchestrator.models.tables import conversations, messages
from orchestrator.models.transaction import Transaction

_PAGE = 100

_c, _m = conversations.c, messages.c
_KNOWING = select(_c.tree, _c.instance).where(among(_c.value_hash, "values"))
_RELEASE = update(messages).where(_m.kept_for == bindparam("tree"), _m.kept_for.is_not(None), _m.line.is_not(None))


def candidates(
    tx: Transaction, message: StoredMessage, conversation: Mapping[str, str]
) -> Iterator[tuple[int, Instance, Instance]]:
    """The tree, instance and root of each that the message is addressed to, or else that knows one of its values."""
    if message.addressed:
        places = Search(tx, message).addressees()
    else:
        values = [addresses.conversation_hash(*pair) for pair in conversation.items()]
        places = [(row.tree, row.instance) for row in tx.all(_KNOWING, values=values)] if values else []
    for first in range(0, len(places), _PAGE):
        page = places[first : first + _PAGE]
        stored = INSTANCES(tx.connection, {*page, *((tree, ROOT) for tree, _ in page)})
        found = {(row.tree, row.number): rows.instance_from(row, tx.catalog) for row in stored}
        for tree, number in page:
            if (instance := found.get((tree, number))) and instance.state is InstanceState.ACTIVE:
                yield tree, instance, found[tree, ROOT]


def release(tx: Transaction, tree: int) -> None:
    """An instance of the tree has ended. Each message that was kept for it expires, or is kept for another."""
    tx.change(_RELEASE, tree=tree, kept_for=None, wake_at=tx.now, enqueued_at=None)
