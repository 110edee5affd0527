"""What the routes share: the client, the credentials and the settings."""

from collections.abc import Callable
from datetime import datetime
from threading import Lock
from time import monotonic
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from orchestrator.client import Client, store_of, with_decimals
from orchestrator.models.transaction import Transaction
from orchestrator.service.diagnostics import health
from orchestrator.web.credentials import Credentials

T = TypeVar("T")

# Counting a large store is slow. A count that took 1 s is reused for 20 s, and a quick one is not reused.
SLOW_COUNT_SECONDS = 0.1
CACHE_FACTOR = 20


class Backend:
    def __init__(self, client: Client, credentials: Credentials) -> None:
        self.client = with_decimals(client)
        self.credentials = credentials
        self._store = store_of(client)
        self.settings = self._store.settings
        self._census_lock = Lock()
        self._census: health.Census | None = None
        self._census_expires = 0.0

    def read(self, query: Callable[[Transaction], T]) -> T:
        return self._store.read(query)

    def now(self) -> datetime:
        """The store's time. Raises `Unavailable` unless the store can be used."""
        return self._store.read(lambda tx: tx.now)

    def census(self) -> health.Census:
        self.now()  # An outage shows at once, and its callers do not queue for the lock.
        with self._census_lock:
            if self._census is None or monotonic() >= self._census_expires:
                began = monotonic()
                self._census = health.census(self._store)
                took = monotonic() - began
                self._census_expires = monotonic() + (took * CACHE_FACTOR if took > SLOW_COUNT_SECONDS else 0)
            return self._census

    def element_labels(self, process_id: str, version: int) -> dict[str, str]:
        """The type and name of every node, by id."""
        deployed = self._store.read(lambda tx: tx.catalog.find_process(process_id, version))
        return {id: node.label for id, node in deployed.process.nodes.items()} if deployed else {}

    def element_names(self, process_id: str, version: int | None = None) -> dict[str, str]:
        """The names of a process and of its nodes, by id."""
        deployed = self._store.read(lambda tx: tx.catalog.find_process(process_id, version))
        if deployed is None:
            return {}
        names = {id: node.name for id, node in deployed.process.nodes.items()} | {process_id: deployed.process.name}
        return {id: name for id, name in names.items() if name}


async def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _client_of(request: Request) -> Client:
    return (await backend_of(request)).client


BackendDep = Annotated[Backend, Depends(backend_of)]
ClientDep = Annotated[Client, Depends(_client_of)]
