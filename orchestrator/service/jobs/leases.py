"""Renewing the leases of the attempts that a worker has claimed."""

from contextlib import suppress
from threading import Event, Thread
from typing import Self

from orchestrator.engine.operations import jobs
from orchestrator.errors import Unavailable
from orchestrator.models.scheduling import outbox
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.jobs.attempts import AttemptId


class Lease:
    """A context manager with one thread, for attempts that run one after another. `attempts` are the current ones."""

    def __init__(self, store: Store) -> None:
        self.attempts: list[AttemptId] = []
        self._store = store
        self._done = Event()

    def __enter__(self) -> Self:
        if not self._store.borrowed:  # Another thread cannot use a test's connection.
            Thread(target=self._keep, name="orchestrator-lease", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()

    def _keep(self) -> None:
        while not self._done.wait(self._store.settings.job_lease / 6):
            with suppress(Unavailable):
                self._store.write(self._renew)

    def _renew(self, tx: Transaction) -> None:
        until = jobs.leased_until(tx.now, tx.settings.job_lease)
        for attempt in self.attempts:
            outbox.renew_lease(tx, attempt.tree, attempt.waiter, attempt.fence, until)
