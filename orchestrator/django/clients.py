"""The project's clients, which take part in Django's transactions."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from orchestrator.async_client import AsyncClient
from orchestrator.client import BaseClient, Client
from orchestrator.commands.declaration import Operation
from orchestrator.compat import django as compat
from orchestrator.models.borrowed_store import BorrowedStore
from orchestrator.models.db.django_caller import DjangoCaller
from orchestrator.models.store import Store
from orchestrator.service.runtime.transactions import Publish, publish_nothing

T = TypeVar("T")


def _project() -> Any:
    from orchestrator.django.project import current  # A module that Django imports as it starts may import this one.

    return current()


class DjangoClient(Client):
    """Inside `transaction.atomic()`, each change commits or rolls back with the block, and queries then see it."""

    def _submit(self, operation: Operation, given: Mapping[str, object], connection: object) -> Any:
        theirs = _project().connection
        if connection is None and compat.in_transaction(theirs):
            if operation.takes_connection:
                connection = theirs
            else:
                self._store.admit(theirs)
                compat.note_joined(theirs, operation=operation.name)
        # `run` deploys a new shape outside the transaction, which it cannot while that holds the lock for deploying.
        if connection is None or (operation.name == "run" and compat.has_joined(theirs, "deploy")):
            return super()._submit(operation, given, connection)
        plain = BaseClient(*super()._backend(), self._decimals)
        plain._identity, plain._reason = self._identity, self._reason
        return plain._submit(operation, given, connection)

    def _backend(self) -> tuple[Store, Publish]:
        theirs = _project().connection
        store, publish = super()._backend()
        if store.borrowed or not compat.has_joined(theirs):
            return store, publish
        return BorrowedStore(store, lambda: DjangoCaller(theirs)), publish_nothing


class DjangoAsyncClient(AsyncClient):
    """Like the ORM's `aget` and `asave`, it works in the thread that has the request's connection."""

    def _in_thread(self, function: Callable[[], T], joining: object = None) -> Awaitable[T]:
        awaitable: Awaitable[T] = _project().in_thread(function)
        return awaitable


client: Client = DjangoClient()
async_client: AsyncClient = DjangoAsyncClient.of(client)
