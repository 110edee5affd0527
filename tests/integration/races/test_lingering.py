"""A worker waits a moment for more messages only where that gathers a batch."""

from itertools import count

import pytest

from orchestrator.models.scheduling.wakeups import Deliver
from orchestrator.service.messages import batching
from orchestrator.service.runtime.dispatcher import Dispatcher
from tests.support import drawing as d
from tests.support.manual_sandbox import ManualSandbox


class Stream:
    """Orders that each wait for one message, and a worker whose clock moves only when the test says so."""

    def __init__(self, box, orders):
        self.box, self.now, self.lingered, self.meanwhile = box, 0, 0, 0
        self._keys = count()
        box.deploy(d.bpmn(d.process("p", d.row(d.receive("wait", "paid"))), d.message("paid", "=id")))
        for key in range(orders):
            box.start("p", {"id": key})
        box.work()

    def linger(self, seconds):
        self.lingered += 1
        for _ in range(self.meanwhile):
            self.box.send("paid", key=next(self._keys))

    def send_and_deliver(self, after):
        self.now += after
        self.box.send("paid", key=next(self._keys))
        with Dispatcher(self.box._store, self.box.queue.extend) as dispatcher:
            dispatcher.perform(self.box.take(Deliver), may_linger=True)

    def completed(self):
        return len(list(self.box.instances(state="completed")))


@pytest.fixture
def stream(postgres_url, monkeypatch):
    with ManualSandbox(postgres_url) as box:
        stream = Stream(box, 40)
        monkeypatch.setattr(batching, "monotonic", lambda: stream.now)
        monkeypatch.setattr(batching, "sleep", stream.linger)
        yield stream


def test_one_task_delivers_the_messages_that_come_while_it_lingers(stream):
    stream.meanwhile = 10
    stream.send_and_deliver(after=1)
    stream.send_and_deliver(after=0.001)
    assert (stream.lingered, stream.completed()) == (1, 12)


def test_messages_that_come_apart_are_not_delayed(stream):
    for _ in range(5):
        stream.send_and_deliver(after=0.01)
    assert (stream.lingered, stream.completed()) == (0, 5)


def test_a_sender_that_waits_for_each_delivery_is_delayed_ever_more_rarely(stream):
    for _ in range(40):
        stream.send_and_deliver(after=0.001)
    assert (stream.lingered, stream.completed()) == (6, 40)
