"""Messages that are held until the active instance with their start key has ended. They queue at a special route."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Row, bindparam, delete, func, select, update

from orchestrator.models import messages as stored
from orchestrator.models.addresses import START_TARGET, Address
from orchestrator.models.messages import UNSETTLED, StoredMessage
from orchestrator.models.tables import messages, routes
from orchestrator.models.transaction import Transaction
from orchestrator.models.wakeups import Deliver

_m, _r = messages.c, routes.c
_FIRST = (
    select(_m.seq, _m.accepted_at)
    .join_from(routes, messages, _r.message == _m.seq)
    .where(*(_r[name] == bindparam(name) for name in Address._fields), UNSETTLED)
    .where(_m.expires_at >= func.coalesce(_m.turn_at, bindparam("now", type_=_m.turn_at.type)))
    .order_by(_r.message)
    .limit(1)
)
_LEAVE = (
    delete(routes)
    .where(_r.message == bindparam("of_message"), _r.target == START_TARGET)
    .returning(*(_r[name] for name in Address._fields))
)


def first(tx: Transaction, queue: Address) -> Row[Any] | None:
    """The `seq` and `accepted_at` of the oldest message there that has not expired."""
    return tx.first(_FIRST, **queue._asdict(), now=tx.now)


def move(tx: Transaction, message: StoredMessage, queues: Collection[Address] = ()) -> None:
    """Have a message stand in exactly these queues. In any that it leaves, the next gets its turn."""
    before = {Address._make(row) for row in tx.all(_LEAVE, of_message=message.seq)} if message.queued else set()
    stored.add_routes(tx, message, queues)
    for queue in before.difference(queues):
        call_next(tx, queue)


def call_next(tx: Transaction, queue: Address) -> bool:
    if row := first(tx, queue):
        give_turn(tx, row.seq)
    return row is not None


def give_turn(tx: Transaction, seq: int) -> None:
    """Have a held message routed again. It has come in time, however long workers now take."""
    turn_at = func.coalesce(_m.turn_at, bindparam("now", tx.now, type_=_m.turn_at.type))
    tx.change(update(messages).where(_m.seq == seq, UNSETTLED).values(**tx.ring(Deliver(seq)), turn_at=turn_at))
