"""What the routes share: the client, the credentials and the settings."""

from collections.abc import Callable
from copy import copy
from datetime import datetime
from threading import Lock
from time import monotonic
from typing import Annotated, Self, TypeVar

from fastapi import Depends, Request

from orchestrator.client import Client, store_of, with_decimals, with_identity
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.diagnostics import health
from orchestrator.web.access.credentials import Credentials
from orchestrator.web.access.roles import identity_of

T = TypeVar("T")

# Counting a large store is slow. A count that took 1 s is reused for 20 s, and a quick one is not reused.
SLOW_COUNT_SECONDS = 0.1
CACHE_FACTOR = 20


class _CachedCensus:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = Lock()
        self._census: health.Census | None = None
        self._expires = 0.0

    def get(self) -> health.Census:
        with self._lock:
            if self._census is None or monotonic() >= self._expires:
                began = monotonic()
                self._census = health.census(self._store)
                took = monotonic() - began
                self._expires = monotonic() + (took * CACHE_FACTOR if took > SLOW_COUNT_SECONDS else 0)
            return self._census


class Backend:
    def __init__(self, client: Client, credentials: Credentials) -> None:
        self.client = with_decimals(client)
        self.credentials = credentials
        self._store = store_of(client)
        self.settings = self._store.settings
        self._census = _CachedCensus(self._store)

    def through(self, client: Client) -> Self:
        """The same, with the client of one request."""
        other = copy(self)
        other.client = client
        return other

    def read(self, query: Callable[[Transaction], T]) -> T:
        return self._store.read(query)

    def now(self) -> datetime:
        """The store's time. Raises `Unavailable` unless the store can be used."""
        return self._store.read(lambda tx: tx.now)

    def census(self) -> health.Census:
        self.now()  # An outage shows at once, and its callers do not queue for the lock.
        return self._census.get()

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
    """Its client acts as the caller: it has only their roles, and the audit trail names them."""
    backend: Backend = request.app.state.backend
    identity = identity_of(request)
    return backend.through(with_identity(backend.client, identity)) if identity else backend


async def _client_of(request: Request) -> Client:
    return (await backend_of(request)).client


BackendDep = Annotated[Backend, Depends(backend_of)]
ClientDep = Annotated[Client, Depends(_client_of)]
