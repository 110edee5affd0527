"""Running a function as one transaction, and publishing the tasks that committed transactions have asked for."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

from orchestrator.errors import OrchestratorError, Unavailable
from orchestrator.identity import Identity
from orchestrator.logs import described
from orchestrator.models import hooks
from orchestrator.models.borrowed_store import BorrowedStore
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.messages.messages import State
from orchestrator.models.scheduling.wakeups import Wakeup
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.runtime.outcomes import Overtook, Permit
from orchestrator.service.runtime.unit_of_work import UnitOfWork

T = TypeVar("T")
Publish = Callable[[list[Wakeup]], None]

log = logging.getLogger("orchestrator")


def publish_nothing(wakeups: list[Wakeup]) -> None:
    """For a store whose rows are left to beat."""


class Transactions:
    """A context manager: at the end it publishes the wakeups of its committed transactions, even after an error."""

    identity: Identity | None = None  # Who has asked. None for workers, and for a client without an actor.

    def __init__(self, store: Store, publish: Publish) -> None:
        self.store = store
        self.wakeups: list[Wakeup] = []
        self._publish = publish
        self.before_flush: Callable[[UnitOfWork], None] | None = None  # The last part of each transaction.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.publish()

    def another(self) -> Self:
        """One for another thread."""
        return type(self)(self.store, self._publish)

    def inside(self, connection: object) -> Self:
        """One that works in the transaction of a caller's connection, if there is one. Beat publishes its tasks."""
        store = self.store if connection is None else BorrowedStore.inside(self.store, connection)
        return self if store is self.store else type(self)(store, publish_nothing)

    def publish(self) -> None:
        wakeups, self.wakeups = self.wakeups, []
        self._publish(list(dict.fromkeys(wakeups)))

    def join(self, connection: object, function: Callable[[UnitOfWork], None]) -> None:
        """Store a request in the transaction that is open on a caller's connection."""

        def joined(tx: Transaction) -> None:
            function(work := UnitOfWork(tx))
            work.finish()

        self.store.join(connection, joined)

    def transact(
        self,
        function: Callable[[UnitOfWork], T],
        *,
        one_statement: bool = False,
        outwait_locks: bool = True,
        permit: Permit | None = None,
    ) -> T:
        """With `one_statement` the function writes once, and needs no transaction around that; see `Store.assume`."""
        begun: list[UnitOfWork] = []

        def run(tx: Transaction, cautious: bool) -> T:
            begun.append(work := UnitOfWork(tx, cautious=cautious, permit=permit))
            result = function(work)
            if self.before_flush:
                self.before_flush(work)
            work.finish()
            return result

        write = partial(self.store.write, outwait_locks=outwait_locks)
        try:
            result = (self.store.assume if one_statement else write)(partial(run, cautious=False))
        except (OrchestratorError, Overtook):
            raise
        except Exception as error:
            if not (begun and any(tree.offered and tree.takes_held_messages for tree in begun[-1].trees.values())):
                raise
            log.error("A step crashed while taking held messages, and runs again without them. %s", described(error))
            result = write(partial(run, cautious=True))
        work = begun[-1]
        self.wakeups += work.tx.wakeups
        for callback in work.tx.after_commit:
            callback()
        _log(work)
        if work.rechecks:
            hooks.reach(hooks.Before.RECHECK)
            try:
                self.wakeups += self.store.read(
                    lambda tx: [wakeup for recheck in work.rechecks for wakeup in recheck(tx)]
                )
            except Unavailable as error:  # The work is committed, and beat will recheck.
                log.warning("%s", error)
        return result


def _log(work: UnitOfWork) -> None:
    for message in work.tx.settled:
        level = logging.DEBUG if message.state is State.DELIVERED else logging.INFO
        log.log(level, "Message %r is %s.", message.id, message.state, extra={"message_id": message.id})
    for tree in work.trees.values():
        for incident in tree.new_incidents:  # Its own words may quote a variable, so they stay out of the log.
            incident_id, instance_id = public_id(tree.id, incident.id), tree.instance(incident.instance).id
            details = (incident_id, incident.code.value, incident.element_id, instance_id)
            ids = dict(zip(("incident_id", "code", "element_id", "instance_id"), details, strict=True))
            log.error("Incident %s: %s at %r in instance %r.", *details, extra=ids)
