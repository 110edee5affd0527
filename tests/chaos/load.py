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

from tests.chaos.changes import Changes
from tests.chaos.ledger import Sent, Started
from tests.chaos.processes import RIVALS
from tests.chaos.retrying import insist

SMALL_ORDERS, LARGE_ORDERS, RACES, OFFERS, LISTENERS, SIGNALS = 0.5, 0.4, 0.8, 0.5, 0.3, 0.3  # Per second.
SMALL, LARGE = (2, 7), (60, 85)  # Items in an order.
MIGRATED, SUSPENDED = 0.25, 0.2  # Shares of the orders, races, offers and listeners.
BATCHES = 0.15  # Per second.


def _skus(items):
    """The same in every order, so that only the conversation key tells orders apart."""
    return [f"sku-{number}" for number in range(items)]


@dataclass(frozen=True)
class _Envelope:
    id: str
    name: str
    instance_id: str
    key: str
    stray: bool = False
    padding: int = 0

    def arguments(self):
        payload = {"id": self.id} | ({"padding": " " * self.padding} if self.padding else {})
        keys = {"key": self.key}
        if self.name == "confirm":  # Its keys are derived from its payload.
            payload, keys = payload | {"order": self.instance_id, "sku": self.key}, {}
        return {"name": self.name, "payload": payload, "message_id": self.id, "ttl": 1 if self.stray else None, **keys}


class Load:
    def __init__(self, client, broker_url, ledger, random, seconds):
        self._client, self._ledger, self._random = client, ledger, random
        impatient = {"socket_timeout": 0.3, "socket_connect_timeout": 0.3, "max_retries": 0}
        self._producer = Celery(broker=broker_url, broker_transport_options=impatient, set_as_current=False)
        self._changes = Changes(client, ledger)
        self._signals = count()
        self._plan = []
        for rate, plan in (
            (SMALL_ORDERS, self._small_order),
            (LARGE_ORDERS, self._large_order),
            (RACES, self._race),
            (OFFERS, self._offers),
            (LISTENERS, self._listener),
            (BATCHES, self._batch),
        ):
            for number in range(round(rate * seconds)):
                plan(number, number / rate)
        for number in range(round(SIGNALS * seconds)):
            self._at(number / SIGNALS, self.signal)
        self._plan.sort(key=lambda step: step[0])

    def run(self, stopped):
        """After an outage it catches up, so the faults never lessen the load."""
        began, changes = time.monotonic(), []
        with self._producer, ThreadPoolExecutor(16) as aside:
            for at, action in self._plan:
                if stopped.wait(began + at - time.monotonic()):
                    break
                if action.func.__self__ is self._changes:
                    changes.append(aside.submit(action))
                else:
                    action()
        for each in changes:
            each.result()

    def _at(self, at, action, *arguments):
        self._plan.append((at, partial(action, *arguments)))

    def _plan_changes(self, instance_id, at, within, *, migrate=True):
        """Listeners and offers are migrated by batches instead."""
        random = self._random
        if random.random() < SUSPENDED:
            self._at(at + random.uniform(0, within), self._changes.suspend_for, instance_id, random.uniform(0.5, 3))
        elif random.random() < MIGRATED and migrate:
            versions = random.choice([[1], [1, 2]])
            self._at(at + random.uniform(0, within), self._changes.migrate, instance_id, versions)

    def _batch(self, number, at):
        process_id, version = ("listener", "offer")[number // 2 % 2], 1 + number % 2
        self._at(at + 0.5, self._changes.migrate_all, process_id, version, f"batch-{number}")

    def _small_order(self, number, at):
        """Two messages per item, sent one by one."""
        order, skus = f"order-{number}", _skus(self._random.randint(*SMALL))
        for line in self._order(order, at, skus, turns=2):
            times = sorted(at + self._random.uniform(-1, 3) for _ in line)
            for sent_at, envelope in zip(times, line, strict=True):
                self._plan_sending(sent_at, [envelope])

    def _large_order(self, number, at):
        """One message per item, sent in three shuffled batches."""
        order, skus = f"large-order-{number}", _skus(self._random.randint(*LARGE))
        envelopes = [envelope for line in self._order(order, at, skus, turns=1) for envelope in line]
        self._random.shuffle(envelopes)
        for batch in range(3):
            early = self._random.random() < 0.05
            self._plan_sending(at - 1 if early else at + self._random.uniform(2, 3), envelopes[batch::3])

    def _order(self, order, at, skus, turns):
        """Plan its start, and then its cancellation or a message too many. Returns each item's messages."""
        random = self._random
        job = {"takes": random.choice([0, 0, 0.05, 0.3]), "stumbles": turns == 2 and random.random() < 0.2}
        self._at(at, self.start, "order", order, {"skus": skus, "twice": turns == 2} | job)
        lines = [[_Envelope(f"{order}/{sku}/{n}", "confirm", order, sku) for n in range(turns)] for sku in skus]
        if random.random() < 0.1:
            lines[-1].pop()  # So it cannot complete first.
            self._at(at + random.uniform(0, 4), self._changes.cancel, order)
        else:
            self._at(at + 3.5, self._send, [_Envelope(f"{order}/late", "confirm", order, skus[0], stray=True)])
            self._plan_changes(order, at, within=3)
        return lines

    def _plan_sending(self, at, envelopes):
        if self._random.random() < 0.05:
            self._at(at, self._send_bare, envelopes[0])
        self._at(at, self._send, envelopes)
        if self._random.random() < 0.1:
            self._at(at + self._random.uniform(0, 3), self._send_again, envelopes)

    def _race(self, number, at):
        """An answer that comes about when its timer is due."""
        race, seconds = f"race-{number}", self._random.randint(1, 3)
        self._at(at, self.start, "race", race, {"seconds": seconds})
        delay = seconds + self._random.gauss(0, 0.3) + self._random.choice([0, 0, 0, 1])
        self._at(at + delay, self._send, [_Envelope(f"{race}/1", "answer", race, race)])
        self._plan_changes(race, at, within=seconds)

    def _offers(self, number, at):
        """Each gets two messages of different names, one right after the other: singly, or in a batch for each name."""
        offers = [f"offer-{number}-{each}" for each in range(self._random.choice([1, 1, 6]))]
        for offer in offers:
            self._at(at, self.start, "offer", offer, {})
            self._plan_changes(offer, at, within=1, migrate=False)
        sent_at, large = at + self._random.choice([0, 1]), self._random.random() < 0.2
        for place, name in enumerate(self._random.sample(RIVALS, 2)):
            padding = 70_000 * (large and place == 0)  # Too large for a batch.
            self._at(
                sent_at, self._send, [_Envelope(f"{each}/{name}", name, each, each, padding=padding) for each in offers]
            )

    def _listener(self, number, at):
        listener, at = f"listener-{number}", at + self._random.random()
        self._at(at, self.start, "listener", listener, {})
        self._plan_changes(listener, at, within=5, migrate=False)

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
