"""Keeping a worker alive when Redis dies while the worker has unacknowledged tasks.

Celery 5.7 first collects a broken connection, which makes its transport forget it, and then closes it. A channel that
could not be closed the first time then needs the forgotten connection, and the AttributeError ends the worker.
"""

from typing import Any

from celery.bootsteps import StartStopStep


class OutliveBroker(StartStopStep):
    """Runs on each of the consumer's connections. With it, closing fails as a connection error, as Celery expects."""

    requires = ("celery.worker.consumer.connection:Connection",)

    def start(self, parent: Any) -> None:
        connection = parent.connection
        transport, collect = connection.transport, connection.collect

        def collect_and_remember(socket_timeout: float | None = None) -> None:
            try:
                collect(socket_timeout)
            finally:
                transport.client = connection

        if transport.driver_type == "redis":
            connection.collect = collect_and_remember
