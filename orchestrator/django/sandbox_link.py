"""A sandbox on Django's test database. Like workers, it takes up a request only once its transaction has ended."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

from django.db import InternalError, connections, transaction

from orchestrator.compat import django as compat
from orchestrator.models.store import Store
from orchestrator.service.runtime.transactions import Publish

T = TypeVar("T")


class DjangoSandboxLink:
    def __init__(
        self,
        alias: str,
        make_store: Callable[[Callable[[], bool]], Store],
        publish: Publish,
        open_links: list["DjangoSandboxLink"],
    ) -> None:
        self.store = make_store(lambda: compat.in_transaction(connections[alias]))
        self.publish = publish
        self._alias = alias
        self._is_behind = False
        self._open = ExitStack()
        self._open.enter_context(compat.after_savepoints(connections[alias], self.catch_up))
        open_links.append(self)
        self._open.callback(open_links.remove, self)

    def must_wait(self) -> bool:
        connection = connections[self._alias]
        if not compat.in_transaction(connection):
            return False
        self._is_behind = True
        if connection.in_atomic_block and not compat.in_test_case(connection):
            connection.on_commit(self.catch_up)
        return True

    def catch_up(self) -> None:
        connection = connections[self._alias]
        if self._is_behind and not (compat.in_transaction(connection) or connection.needs_rollback):
            self._is_behind = False
            self.publish([])

    def as_job(self, run: Callable[..., T]) -> Callable[..., T]:
        def in_savepoint(*arguments: object) -> T:
            # After an error in plain SQL, Django first tries to release the savepoint, which PostgreSQL refuses.
            with suppress(InternalError), compat.like_a_test_case(transaction.atomic(self._alias)):
                outcome = run(*arguments)
            return outcome

        return in_savepoint if connections[self._alias].in_atomic_block else run

    def close(self) -> None:
        self._open.close()
