"""The Python API. Its changes are declared in `commands`, and its queries are in `queries.py`."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Self, TypeVar

from orchestrator import apps, arguments, projects
from orchestrator.client_broker import ClientBroker
from orchestrator.commands.batches import BatchOperations
from orchestrator.commands.declaration import Command, Operation
from orchestrator.commands.hooks import HookOperations
from orchestrator.commands.tokens import TokenOperations
from orchestrator.commands.user_tasks import UserTaskOperations
from orchestrator.errors import InvalidInput
from orchestrator.identity import Identity
from orchestrator.models.store import Store
from orchestrator.queries import Queries
from orchestrator.service.access.auditing import AuditedDispatcher
from orchestrator.service.batches import following
from orchestrator.service.operations import execution
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.transactions import Publish

if TYPE_CHECKING:
    from celery import Celery

C = TypeVar("C", bound="BaseClient")


class BaseClient(BatchOperations, UserTaskOperations, HookOperations, TokenOperations, Queries):
    """A client on a given store and publisher. `Client` makes both from URLs, and the sandbox brings its own."""

    _reason: str | None = None

    def __init__(self, store: Store, publish: Publish, decimals: bool) -> None:
        self._own_store = store
        self._publish = publish
        self._decimals = decimals

    @property
    def _store(self) -> Store:
        return self._backend()[0]

    def _backend(self) -> tuple[Store, Publish]:
        """Where the next call goes."""
        return self._own_store, self._publish

    def acting_as(self, actor: str | None = None, *, reason: str | None = None) -> Self:
        """A client on the same connections, whose changes the audit trail records under `actor`, with `reason`.

        Without `actor`, it has that of this client.
        """
        identity = self._identity if actor is None else Identity.admin(self._text(actor, "actor"))
        if identity is None:
            raise InvalidInput("This client has no actor, so nothing would be recorded. Give one.")
        acting = with_identity(self, identity)
        acting._reason = None if reason in (None, "") else self._text(reason, "reason")
        return acting

    def close(self) -> None:
        """Give up the connections. A later call makes new ones."""
        self._own_store.close()
        getattr(self._publish, "close", lambda: None)()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _submit(self, operation: Operation, given: Mapping[str, object], connection: object) -> Any:
        return execute(self, operation.command(given, self._store.settings), connection)

    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(*self._backend())


class Client(BaseClient):
    """Deploys, starts, sends and inspects. One client may be shared by threads and survives a fork.

    `app` is the Celery app whose database, broker, signing and routes are used: by default the one that this program
    has given to `install`. URLs that neither the arguments nor the app give come from the environment. Without a broker
    everything still works: beat finds the new rows on its next tick. With `decimals`, fractions come back as `Decimal`
    instead of `float`. With `actor`, the audit trail records each change under that name.

    `start`, `send` and `signal` only record the request, and workers do the rest. The other calls have taken effect
    when they return. With `connection`, Django's or a SQLAlchemy `Connection` or `Session` on the same database, a
    call commits or rolls back with the caller's own work.
    """

    def __init__(
        self,
        database_url: str | None = None,
        broker_url: str | None = None,
        decimals: bool = False,
        *,
        app: "Celery | None" = None,
        actor: str | None = None,
    ) -> None:
        self._given = (app, database_url, broker_url)
        super().__init__(*self._open(), decimals)
        self._project = projects.current
        if actor is not None:
            self._identity = Identity.admin(arguments.text(actor, "actor", self._own_store.settings.limits))

    def _open(self) -> tuple[Store, Publish]:
        app, database_url, broker_url = self._given
        settings, app = apps.settings_for_client(app, database_url, broker_url)
        broker = ClientBroker(settings, app, broker_url)
        return Store(settings, silent=broker.is_absent), broker

    def _backend(self) -> tuple[Store, Publish]:
        if (project := projects.current) is None:
            return super()._backend()
        if project is not self._project:  # The client was made before Django had started.
            self._own_store, self._publish = self._open()
            self._project = project
        return project.substitute(self._own_store) or super()._backend()


# What the other layers need of a client. These are functions, so that they stay out of the public API.


def execute(client: BaseClient, command: Command, connection: object = None) -> Any:
    """Execute a command on a client's store, and publish the tasks that follow from it."""
    dispatcher = client._dispatcher()
    if client._identity:
        dispatcher = AuditedDispatcher(dispatcher, command, client._identity, client._reason)
    if connection is not None and not dispatcher.store.borrowed:  # The caller commits later, so beat publishes.
        return execution.execute(dispatcher, command, connection)
    with dispatcher:
        return execution.execute(dispatcher, command, connection)


def follow(client: BaseClient, batch_id: str, *, helping: bool) -> Iterator[int]:
    """Yields how many of a batch's items are counted, until it has ended. With `helping` it needs no worker."""
    with client._dispatcher() as dispatcher:
        yield from following.follow(dispatcher, batch_id, helping=helping)


def store_of(client: BaseClient) -> Store:
    return client._store


def with_identity(client: C, identity: Identity) -> C:
    """A client that shares this one's connections, and may do only what the identity's roles and groups allow."""
    acting = copy(client)
    acting._identity = identity
    return acting


def with_decimals(client: Client) -> Client:
    """A client that shares this one's connections, and returns exact numbers."""
    exact = copy(client)
    exact._decimals = True
    return exact
