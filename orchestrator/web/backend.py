"""What every route works with."""

from copy import copy
from datetime import datetime
from threading import Lock
from time import monotonic
from typing import Annotated

from fastapi import Depends, Request

from orchestrator.client import Client
from orchestrator.service import health
from orchestrator.web.credentials import Credentials

# A census that took longer than `QUICK` seconds is reused, so that taking them fills a twentieth of the time at most.
QUICK = 0.1
REUSE = 20


class Backend:
    def __init__(self, client: Client, credentials: Credentials) -> None:
        # The copy shares the connections. Numbers must be exact here, whatever the caller's own client returns.
        self.client = copy(client)
        self.client._decimals = True
        self.credentials = credentials
        self._store = client._store
        self.settings = self._store.settings
        self._turn = Lock()
        self._census: health.Census | None = None
        self._census_ends = 0.0

    def now(self) -> datetime:
        """The store's time. Raises `Unavailable` unless the store can be used."""
        return self._store.read(lambda tx: tx.now)

    def census(self) -> health.Census:
        self.now()  # An outage shows at once, and its callers do not queue for the lock.
        with self._turn:
            if self._census is None or monotonic() >= self._census_ends:
                began = monotonic()
                self._census = health.census(self._store)
                took = monotonic() - began
                self._census_ends = monotonic() + (took * REUSE if took > QUICK else 0)
            return self._census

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


TheBackend = Annotated[Backend, Depends(backend_of)]
TheClient = Annotated[Client, Depends(_client_of)]
