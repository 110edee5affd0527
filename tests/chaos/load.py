"""A steady load through the public API. The seed fixes every request and its time."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from orchestrator import Unavailable
from tests.chaos.ledger import Sent, Started

ORDERS, RACES, LISTENERS, SIGNALS = 0.8, 1, 0.3, 0.3  # Per second.
ITEMS = (17, 25)
LONGEST_OUTAGE = 120


def insist(call):
    """Repeat a call through a database outage, as a user would: with the same ids."""
    deadline = time.monotonic() + LONGEST_OUTAGE
    while True:
        try:
            return call()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@dataclass(frozen=True)
class _Envelope:
    id: str
    name: str
    instance_id: str
    key: str
    stray: bool = False

    def arguments(self):
        payload = {"id": self.id}
        keys = {"key": self.key}
        if self.name == "confirm":  # Its keys are derived from its payload.
            payload, keys = payload | {"order": self.instance_id, "sku": self.key}, {}
        return {"name": self.name, "payload": payload, "message_id": self.id, "ttl": 1 if self.stray else None, **keys}


class Load:
    def __init__(self, client, broker_url, ledger, random, seconds):
        self._client, self._ledger, self._random = client, ledger, random
        impatient = {"socket_timeout": 0.3, "socket_connect_timeout": 0.3, "max_retries": 0}
        self._producer = Celery(broker=broker_url, broker_transport_options=impatient, set_as_current=False)
        self._signals = count()
        self._plan = []
        for rate, plan in ((ORDERS, self._order), (RACES, self._race), (LISTENERS, self._listener)):
            for number in range(round(rate * seconds)):
                plan(number, number / rate)
        for number in range(round(SIGNALS * seconds)):
            self._at(number / SIGNALS, self.signal)
        self._plan.sort(key=lambda step: step[0])

    def run(self, stopped):
        """After an outage it catches up, so the faults never lessen the load."""
        began, cancellations = time.monotonic(), []
        # A cancellation waits for its tree's lock, which a paused worker may have.
        with self._producer, ThreadPoolExecutor(4) as aside:
            for at, action in self._plan:
                if stopped.wait(began + at - time.monotonic()):
                    break
                if action.func == self._cancel:
                    cancellations.append(aside.submit(action))
                else:
                    action()
        for each in cancellations:
            each.result()

    def _at(self, at, action, *arguments):
        self._plan.append((at, partial(action, *arguments)))

    def _order(self, number, at):
        """Some of its messages come before its start, some twice, and one after it needs no more."""
        random, order = self._random, f"order-{number}"
        skus = [f"sku-{n}" for n in range(random.randint(*ITEMS))]
        variables = {"skus": skus, "takes": random.choice([0, 0, 0.05, 0.3]), "stumbles": random.random() < 0.1}
        self._at(at, self.start, "order", order, variables)
        rounds = [[_Envelope(f"{order}/{sku}/{turn}", "confirm", order, sku) for sku in skus] for turn in (1, 2)]
        if random.random() < 0.1:
            rounds[1].pop()  # So it cannot complete first.
            self._at(at + random.uniform(0, 3), self._cancel, order)
        else:
            self._at(at + 3.5, self._send, [_Envelope(f"{order}/{skus[0]}/3", "confirm", order, skus[0], stray=True)])

        in_bulk, earliest = random.random() < 0.75, -1 if random.random() < 0.3 else 0.5
        for turns in [rounds] if in_bulk else [[each[n : n + 1] for each in rounds] for n in range(len(skus))]:
            times = sorted(at + random.uniform(earliest, 3) for _ in turns)
            for sent_at, envelopes in zip(times, turns, strict=True):
                if not envelopes:
                    continue
                if random.random() < 0.05:
                    self._at(sent_at, self._send_bare, envelopes[0])
                self._at(sent_at, self._send, random.sample(envelopes, len(envelopes)))
                if random.random() < 0.1:
                    self._at(sent_at + random.uniform(0, 3), self._send_again, envelopes)

    def _race(self, number, at):
        """An answer that comes about when its timer is due. A busy engine arms timers late, so some come later."""
        race, seconds = f"race-{number}", self._random.randint(1, 3)
        self._at(at, self.start, "race", race, {"seconds": seconds})
        delay = seconds + self._random.gauss(0, 0.3) + self._random.choice([0, 0, 1, 3])
        self._at(at + delay, self._send, [_Envelope(f"{race}/1", "answer", race, race)])

    def _listener(self, number, at):
        self._at(at + self._random.random(), self.start, "listener", f"listener-{number}", {})

    def start(self, process_id, instance_id, variables):
        variables = variables | {"number": instance_id}
        insist(lambda: self._client.start(process_id, variables, instance_id=instance_id))
        self._ledger.instances[instance_id] = Started(instance_id, process_id, variables)

    def signal(self):
        """Each is sent twice, under one id."""
        signal_id, sent_at = f"signal-{next(self._signals)}", time.time()
        insist(lambda: self._client.signal("bell", {"id": signal_id}, signal_id=signal_id))
        self._ledger.signals[signal_id] = Sent(signal_id, "bell", {"id": signal_id}, sent_at, time.time())
        insist(lambda: self._client.signal("bell", {"id": "a duplicate"}, signal_id=signal_id))
        self._ledger.duplicates += 1

    def _send(self, envelopes):
        sent_at, arguments = time.time(), [each.arguments() for each in envelopes]
        insist(lambda: self._client.send_many(arguments) if envelopes[1:] else self._client.send(**arguments[0]))
        for each, given in zip(envelopes, arguments, strict=True):
            self._ledger.messages[each.id] = Sent(
                each.id, each.name, given["payload"], sent_at, time.time(), each.instance_id, each.key, each.stray
            )

    def _send_again(self, envelopes):
        copies = [each.arguments() for each in envelopes]
        for copy in copies:
            copy["payload"]["id"] = "a duplicate"
        insist(lambda: self._client.send_many(copies))
        self._ledger.duplicates += len(copies)

    def _send_bare(self, envelope):
        """It is only as durable as the broker, so the client's send of the same id follows, and the two race."""
        with suppress(OperationalError, RedisError):
            self._producer.send_task("orchestrator.deliver_message", kwargs=envelope.arguments(), retry=False)
            self._ledger.duplicates += 1

    def _cancel(self, instance_id):
        insist(lambda: self._client.cancel(instance_id))
        self._ledger.cancelled.add(instance_id)
