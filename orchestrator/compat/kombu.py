"""What the product relies on inside kombu."""

from threading import Event
from typing import Any

from kombu import Connection
from kombu.serialization import registry  # type: ignore[attr-defined]
from kombu.transport import memory

_message_arrived = Event()


class BrokerConnection(Connection):
    """A connection that works with a RabbitMQ cluster: with quorum queues, and with TLS to each of several hosts."""

    # Celery then limits prefetching per consumer. Quorum queues refuse its usual limit per channel.
    qos_semantics_matches_spec = True

    def __init__(self: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Kombu replaces a `server_hostname` of None with the URL's first host, and keeps that name after a failover.
        name = self.ssl.get("server_hostname", "") if isinstance(self.ssl, dict) else ""
        self._checks_each_host = name is None or name == self.hostname
        self._expect_host()

    def switch(self, conn_str: str) -> None:
        super().switch(conn_str)
        self._expect_host()

    def _expect_host(self: Any) -> None:
        if self._checks_each_host:
            self.ssl = {**self.ssl, "server_hostname": self.hostname}


def content_type_of(serializer: str) -> str:
    """A content type is returned as it is, and so is a name that is not registered yet, where kombu would raise."""
    return str(registry.name_to_type.get(serializer, serializer))


def abandon(connection: Any) -> None:
    """Drop a connection. Closing it properly would wait for the broker, which may have frozen."""
    connection.collect(socket_timeout=0.1)


def keep_client_after_collect(connection: Any) -> None:
    """`collect` makes the transport forget its connection, which a channel that is still open needs for closing."""
    transport, collect = connection.transport, connection.collect

    def collect_and_keep_client(socket_timeout: float | None = None) -> None:
        try:
            collect(socket_timeout)
        finally:
            transport.client = connection

    connection.collect = collect_and_keep_client


def return_to_front(message: Any) -> None:
    """Put a received message back so that it is the next one in its queue."""
    if message.channel.connection.client.transport.driver_type == "redis":  # There, `requeue` puts it at the back.
        message.channel.qos.restore_by_tag(message.delivery_tag)
        message.ack()
    else:
        message.requeue()


def wake_memory_consumers() -> None:
    _message_arrived.set()


class _MemoryChannel(memory.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)
        wake_memory_consumers()


class MemoryTransport(memory.Transport):
    """Kombu's memory transport polls once a second. This one wakes as soon as a message arrives.

    It also returns to its caller ten times a second, so that a worker notices a request to stop.
    """

    Channel = _MemoryChannel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        _message_arrived.clear()
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            _message_arrived.wait(0.1)
