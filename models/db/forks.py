"""Keeping SQLite's connections out of a fork.

A child inherits SQLite's record of the file's locks, but not the locks. The parent may then delete the write-ahead log
while the child is using it, which loses the child's commits. So a fork first waits until no connection is in use, and
closes them all.
"""

import os
from threading import RLock
from time import monotonic, sleep
from weakref import WeakSet

from sqlalchemy import Engine, QueuePool

DRAIN_TIMEOUT = 10.0  # Seconds; longer than a transaction.

connecting = RLock()  # Held while one of these engines hands out a connection, and throughout a fork.
_engines: WeakSet[Engine] = WeakSet()


def close_before_forks(engine: Engine) -> None:
    with connecting:
        _engines.add(engine)


def _close_all() -> None:
    connecting.acquire()
    deadline = monotonic() + DRAIN_TIMEOUT
    for engine in list(_engines):
        while isinstance(engine.pool, QueuePool) and engine.pool.checkedout() and monotonic() < deadline:
            sleep(0.005)
        engine.dispose()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all, after_in_parent=connecting.release, after_in_child=connecting.release)
