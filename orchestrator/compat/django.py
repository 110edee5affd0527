"""What the product relies on inside Django: its connections' transactions and its test runners.

Programs without Django use this module too, so it imports none of Django.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


def _is_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def connection_in(value: Any) -> Any:
    """The Django connection that a value is, or that `django.db.connection` stands for in this thread. Else None."""
    if _is_instance(value, "django.utils.connection", "ConnectionProxy"):
        value = value._connections[value._alias]
    return value if _is_instance(value, "django.db.backends.base.base", "BaseDatabaseWrapper") else None


# Tests


def is_pytest_running() -> bool:
    """pytest-django then refuses every statement of a test that has not asked for the test database."""
    return "pytest_django.plugin" in sys.modules


def is_under_test() -> bool:
    """pytest-django sets up the test environment only after collecting, but blocks the connections before."""
    runner, base = sys.modules.get("django.test.utils"), sys.modules["django.db.backends.base.base"]
    is_blocked = base.BaseDatabaseWrapper.ensure_connection.__module__ == "pytest_django.plugin"
    return bool(is_blocked or hasattr(getattr(runner, "_TestState", None), "saved_data"))


def in_test_case(connection: Any) -> bool:
    return any(block._from_testcase for block in connection.atomic_blocks)


def in_transaction(connection: Any) -> bool:
    """Whether the program has begun one. The blocks in which a TestCase wraps its tests do not count."""
    if connection.in_atomic_block:
        return not connection.commit_on_exit or not all(block._from_testcase for block in connection.atomic_blocks)
    return connection.connection is not None and not connection.autocommit


def like_a_test_case(block: Any) -> Any:
    """Make an atomic block one that does not count, also for `atomic(durable=True)`."""
    block._from_testcase = True
    return block


@contextmanager
def after_savepoints(connection: Any, callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever an inner atomic block has ended. In a TestCase that stands for the commit."""
    release = connection.savepoint_commit

    def release_and_call_back(savepoint: str) -> None:
        release(savepoint)
        callback()

    connection.savepoint_commit = release_and_call_back
    try:
        yield
    finally:
        connection.savepoint_commit = release


# Work just before a commit. Django has only `on_commit`, which runs afterwards. But it drops those callbacks whose
# savepoint or transaction is rolled back, so ours are kept among them, and the connection's `commit` looks there.


@dataclass
class _Joined:
    before_commit: list[Callable[[], None]]
    operation: str | None

    def __call__(self) -> None:
        """Nothing is left to do after the commit."""


def _marks(connection: Any) -> Iterator[_Joined]:
    return (callback for _, callback, _ in connection.run_on_commit if isinstance(callback, _Joined))


def has_joined(connection: Any, operation: str | None = None) -> bool:
    """Whether the open transaction has changes of ours, or of one operation."""
    return any(operation in (None, mark.operation) for mark in _marks(connection))


def note_joined(connection: Any, before_commit: Callable[[], None] | None = None, operation: str | None = None) -> None:
    """Note a change in the open transaction. If `before_commit` raises, the transaction is rolled back."""
    if in_test_case(connection):  # It never commits.
        return
    if "commit" not in vars(connection):
        connection.commit = lambda: _commit(connection)
    mark = _Joined([before_commit] if before_commit else [], operation)
    connection.run_on_commit.append((set(connection.savepoint_ids), mark, False))


def _commit(connection: Any) -> None:
    if not connection.in_atomic_block:  # Inside one, Django refuses to commit.
        try:
            for mark in _marks(connection):
                while mark.before_commit:
                    mark.before_commit.pop()()
        except BaseException:
            connection.rollback()
            raise
    type(connection).commit(connection)
