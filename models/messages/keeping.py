"""The messages that are kept for a suspended tree. They are held, and beat has nothing to do for them.

One that is *reserved* has left its line, so no other tree finds it. When the tree is resumed, each goes back to the
state that it had: `held_at` is null if that was pending.
"""

from sqlalchemy import bindparam, case, delete, func, literal_column, select, update

from orchestrator.models.db.sql import among
from orchestrator.models.messages import messages as stored
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.scheduling import outbox
from orchestrator.models.scheduling.wakeups import Deliver
from orchestrator.models.tables import messages, receipts
from orchestrator.models.transaction import Transaction

PAGE = 1000

_m, _r = messages.c, receipts.c
_RESERVED_FOR = select(_m.suspended_for).where(
    _m.suspended_line == bindparam("line"), _m.suspended_line.is_not(None), _m.state + "" == State.HELD.value
)
_KEPT = (
    select(_m.seq)
    .where(_m.suspended_for == bindparam("tree"), _m.suspended_for.is_not(None))
    .order_by(_m.seq)
    .limit(PAGE)
)
_PASSED_OVER = (_r.tree == bindparam("in_tree"), _r.outcome == literal_column("'suspended'"))  # As in the index.
_OWED = select(_r.message).where(*_PASSED_OVER).order_by(_r.message).limit(PAGE)
_FORGET_RECEIPTS = delete(receipts).where(*_PASSED_OVER, among(_r.message, "seqs"))
_THESE = update(messages).where(among(_m.seq, "seqs"))
_RELEASE = (
    _THESE.where((_m.state + "").in_([State.PENDING.value, State.HELD.value]))
    .values(
        state=case((_m.held_at.is_(None), State.PENDING.value), else_=_m.state),
        line=func.coalesce(_m.line, _m.suspended_line),
        wake_at=None,
        enqueued_at=bindparam("now", type_=_m.enqueued_at.type),
    )
    .returning(_m.seq, _m.state)
)
_UNMARK = _THESE.values(suspended_for=None, suspended_line=None)


def keep(tx: Transaction, message: StoredMessage, tree: int, *, reserved: bool) -> bool:
    """Call this under the tree's lock. False if the message has changed since it was read."""
    lines = {"line": None, "suspended_line": message.line} if reserved else {}
    idle = {"wake_at": None, "enqueued_at": None, "turn_at": None, "turn_tick": None}
    counts = {"queued": 0, "losses": 0, "attempts": 0}
    return stored.change(tx, message, state=State.HELD.value, suspended_for=tree, **lines, **idle, **counts)


def reserved_in_line(tx: Transaction, message: StoredMessage) -> set[int]:
    """The trees for which a message with the same name and keys is reserved."""
    return {row.suspended_for for row in tx.all(_RESERVED_FOR, line=message.line)}


def release(tx: Transaction, tree: int) -> bool:
    """Have a page of a tree's messages routed again. True if there may be more."""
    kept = [row.seq for row in tx.all(_KEPT, tree=tree)]
    owed = [row.message for row in tx.all(_OWED, in_tree=tree)]
    if owed:
        tx.change(_FORGET_RECEIPTS, in_tree=tree, seqs=owed)
    if seqs := {*kept, *owed}:
        released = sorted(tx.all(_RELEASE, seqs=seqs, now=tx.now))
        tx.change(_UNMARK, seqs=seqs)
        tx.wakeups += outbox.tasks_for_messages(released, False)
    return PAGE in (len(kept), len(owed))


def make_pending(tx: Transaction, message: StoredMessage) -> None:
    """A held message takes its place in the order of triggers again."""
    pending = {"state": State.PENDING.value, "held_at": None, "suspended_for": None}
    stored.change(tx, message, **pending, **tx.enqueue(Deliver(message.seq, if_pending=True)))
