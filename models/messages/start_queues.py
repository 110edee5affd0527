"""Messages that are held until the active instance with their start key has ended. They queue at a special route."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Row, bindparam, case, delete, select, tuple_, update

from orchestrator.engine.moments import Moment
from orchestrator.models.columns import Instant
from orchestrator.models.messages import messages as stored
from orchestrator.models.messages.addresses import START_TARGET, Address
from orchestrator.models.messages.messages import UNSETTLED, StoredMessage
from orchestrator.models.scheduling.wakeups import Deliver
from orchestrator.models.tables import messages, routes
from orchestrator.models.transaction import Transaction

_m, _r = messages.c, routes.c
_FIRST = (
    select(_m.seq, _m.accepted_at, _m.tick)
    .join_from(routes, messages, _r.message == _m.seq)
    .where(*(_r[name] == bindparam(name) for name in Address._fields), UNSETTLED)
    .where((_m.expires_at >= bindparam("at", type_=Instant)) | (_m.expires_at >= _m.turn_at) | (_m.default_ttl == 1))
    .order_by(_r.message)
    .limit(1)
)
_LEAVE = (
    delete(routes)
    .where(_r.message == bindparam("of_message"), _r.target == START_TARGET)
    .returning(*(_r[name] for name in Address._fields))
)


def first(tx: Transaction, queue: Address, moment: Moment) -> Row[Any] | None:
    """The oldest message there that may not have expired by then."""
    return tx.first(_FIRST, **queue._asdict(), at=moment.at)


def move(tx: Transaction, message: StoredMessage, moment: Moment, queues: Collection[Address] = ()) -> None:
    """Have a message stand in exactly these queues. In any that it leaves, the next gets its turn."""
    before = {Address._make(row) for row in tx.all(_LEAVE, of_message=message.seq)} if message.queued else set()
    stored.add_routes(tx, message, queues)
    for queue in before.difference(queues):
        call_next(tx, queue, moment)


def call_next(tx: Transaction, queue: Address, moment: Moment) -> bool:
    if row := first(tx, queue, moment):
        give_turn(tx, row.seq, max(moment, Moment(row.accepted_at, row.tick)))
    return row is not None


def give_turn(tx: Transaction, seq: int, moment: Moment) -> None:
    """Have a held message routed again, as of that moment, however long workers now take."""
    at, tick = bindparam("at", moment.at, type_=Instant), bindparam("at_tick", moment.tick, type_=BigInteger)
    has_earlier = tuple_(_m.turn_at, _m.turn_tick) < tuple_(at, tick)
    turn = {
        "turn_at": case((has_earlier, _m.turn_at), else_=at),
        "turn_tick": case((has_earlier, _m.turn_tick), else_=tick),
    }
    tx.change(update(messages).where(_m.seq == seq, UNSETTLED).values(**tx.enqueue(Deliver(seq)), **turn))
