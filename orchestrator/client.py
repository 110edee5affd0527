"""The Python API. Its changes are declared in `commands`, and its queries are in `queries.py`."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Self

from orchestrator import apps
from orchestrator.client_broker import ClientBroker
from orchestrator.commands.batches import BatchOperations
from orchestrator.commands.declaration import Command, Operation
from orchestrator.models.store import Store
from orchestrator.queries import Queries
from orchestrator.service.batches import following
from orchestrator.service.operations import execution
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.transactions import Publish

if TYPE_CHECKING:
    from celery import Celery


class BaseClient(BatchOperations, Queries):
    """A client on a given store and publisher. `Client` makes both from URLs, and the sandbox brings its own."""

    def __init__(self, store: Store, publish: Publish, decimals: bool) -> None:
        self._store = store
        self._publish = publish
        self._decimals = decimals

    def close(self) -> None:
        """Give up the connections. A later call makes new ones."""
        self._store.close()
        getattr(self._publish, "close", lambda: None)()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _submit(self, operation: Operation, given: Mapping[str, object], connection: object) -> Any:
        return execute(self, operation.command(given, self._store.settings), connection)

    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._store, self._publish)


class Client(BaseClient):
    """Deploys, starts, sends and inspects. One client may be shared by threads and survives a fork.

    `app` is the Celery app whose database, broker, signing and routes are used: by default the one that this program
    has given to `install`. URLs that neither the arguments nor the app give come from the environment. Without a broker
    everything still works: beat finds the new rows on its next tick. With `decimals`, fractions come back as `Decimal`
    instead of `float`.

    `start`, `send` and `signal` only record the request, and workers do the rest. With `connection`, a SQLAlchemy
    `Connection` or `Session` on the same database, they commit or roll back with the caller's own work. The other calls
    have taken effect when they return.
    """

    def __init__(
        self,
        database_url: str | None = None,
        broker_url: str | None = None,
        decimals: bool = False,
        *,
        app: "Celery | None" = None,
    ) -> None:
        settings, app = apps.settings_for_client(app, database_url, broker_url)
        broker = ClientBroker(settings, app, broker_url)
        super().__init__(Store(settings, silent=broker.is_absent), broker, decimals)


# What the other layers need of a client. These are functions, so that they stay out of the public API.


def execute(client: BaseClient, command: Command, connection: object = None) -> Any:
    """Execute a command on a client's store, and publish the tasks that follow from it."""
    if connection is not None:  # The caller commits later, so beat publishes the tasks.
        return execution.execute(client._dispatcher(), command, connection)
    with client._dispatcher() as dispatcher:
        return execution.execute(dispatcher, command)


def follow(client: BaseClient, batch_id: str, *, helping: bool) -> Iterator[int]:
    """Yields how many of a batch's items are counted, until it has ended. With `helping` it needs no worker."""
    with client._dispatcher() as dispatcher:
        yield from following.follow(dispatcher, batch_id, helping=helping)


def store_of(client: BaseClient) -> Store:
    return client._store


def with_decimals(client: Client) -> Client:
    """A client that shares this one's connections, and returns exact numbers."""
    exact = copy(client)
    exact._decimals = True
    return exact
