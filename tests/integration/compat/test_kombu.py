import socket
from types import SimpleNamespace
from uuid import uuid4

import pytest
from kombu import Connection, Producer, Queue

from orchestrator.compat import kombu as compat
from orchestrator.compat.celery_worker import SurviveRedisFailure
from tests.conftest import available
from tests.support.servers import Redis


@pytest.fixture(scope="module")
def redis():
    with available(Redis) as server:
        yield server


def test_kombu_keeps_the_first_hosts_name_for_tls_and_our_connection_does_not():
    def names(kind):
        connection = kind("amqps://first.test;amqps://second.test", ssl={"server_hostname": None})
        first = connection.transport, connection.clone()
        connection.switch("amqps://second.test")
        return first[1].ssl["server_hostname"], connection.ssl["server_hostname"]

    assert names(compat.BrokerConnection) == ("first.test", "second.test")
    assert names(Connection)[1] != "second.test"


def test_a_serializer_is_looked_up_without_raising():
    found = [compat.content_type_of(each) for each in ("json", "application/json", "unregistered")]
    assert found == ["application/json", "application/json", "unregistered"]


def test_an_abandoned_connection_is_dropped_and_leaves_the_default_timeout_alone(redis):
    connection, timeout = Connection(redis.url), socket.getdefaulttimeout()
    connection.connect()
    compat.abandon(connection)
    assert (connection.connected, socket.getdefaulttimeout()) == (False, timeout)


def test_a_collected_transport_knows_its_connection_only_with_our_step(redis):
    plain, kept = Connection(redis.url), Connection(redis.url)
    consumer = SimpleNamespace(connection=kept)
    SurviveRedisFailure(consumer).start(consumer)
    transports = [plain.transport, kept.transport]
    plain.collect()
    kept.collect()
    assert [each.client for each in transports] == [None, kept]


@pytest.mark.parametrize(
    ("put_back", "order"), [(compat.return_to_front, [1, 2]), (lambda message: message.requeue(), [2, 1])]
)
def test_on_redis_a_message_keeps_its_place_only_if_it_is_restored(redis, put_back, order):
    with Connection(redis.url) as connection:
        queue = Queue(uuid4().hex, channel=connection.default_channel)
        for number in (1, 2):
            Producer(connection).publish(number, routing_key=queue.name, declare=[queue])
        put_back(queue.get())
        assert [queue.get(no_ack=True).payload for _ in order] == order
        assert queue.get() is None


def test_the_memory_transport_wakes_its_consumers_and_never_times_out():
    received = []
    with Connection(transport=compat.MemoryTransport) as connection:
        queue = Queue(uuid4().hex)
        with connection.Consumer(queue, callbacks=[lambda body, message: received.append(body)], no_ack=True):
            connection.drain_events(timeout=0)
            assert not compat._message_arrived.is_set()
            Producer(connection).publish("hello", routing_key=queue.name)
            assert compat._message_arrived.is_set()
            connection.drain_events(timeout=0)
    assert received == ["hello"]
