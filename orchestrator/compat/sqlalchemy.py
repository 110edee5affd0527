"""What the product relies on inside SQLAlchemy."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, StaticPool, event

_BEFORE_COMMIT: WeakKeyDictionary[Connection, list[Callable[[Connection], None]]] = WeakKeyDictionary()


def engine_like(template: Engine, connect: Callable[[], Any], compiled_cache: dict[Any, Any]) -> Engine:
    """An engine with one connection of its own, and with the template's dialect.

    Compiled statements are cached per dialect object, and `create_engine` always makes a new one.
    """
    pool = StaticPool(connect, dialect=template.dialect)
    options = {"compiled_cache": compiled_cache}
    return Engine(pool, template.dialect, template.url, hide_parameters=True, execution_options=options)


def before_commit(connection: Connection, callback: Callable[[Connection], None]) -> None:
    """Call back inside the current transaction, just before it commits. If the callback raises, it is rolled back."""
    # A listener cannot be removed while it is being called, so a connection keeps its two listeners.
    if connection not in _BEFORE_COMMIT:
        _BEFORE_COMMIT[connection] = []
        event.listen(connection, "commit", _run_callbacks)
        event.listen(connection, "rollback", lambda rolled_back: _BEFORE_COMMIT[rolled_back].clear())
    _BEFORE_COMMIT[connection].append(callback)


def _run_callbacks(connection: Connection) -> None:
    try:
        while _BEFORE_COMMIT[connection]:
            _BEFORE_COMMIT[connection].pop(0)(connection)
    except BaseException:
        # When a commit raises, SQLAlchemy assumes that the transaction has ended, and never rolls it back.
        _BEFORE_COMMIT[connection].clear()
        if not connection.invalidated:
            connection.connection.rollback()
        raise


def is_autocommit(connection: Connection) -> bool:
    """Whether each statement commits at once. It does not once the connection's owner has executed BEGIN.

    Only the driver knows that. An async driver is behind SQLAlchemy's adapter, which has the autocommit flag.
    """
    adapter: Any = connection.connection.dbapi_connection
    driver: Any = connection.connection.driver_connection
    flag = getattr(adapter, "autocommit", None) is True
    if connection.dialect.name == "sqlite":
        return (flag or adapter.isolation_level is None) and not driver.in_transaction
    return flag and not getattr(getattr(driver, "info", None), "transaction_status", 0)
