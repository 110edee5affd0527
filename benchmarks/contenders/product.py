"""The product, with its default settings. Work goes in and is checked through `Client`; SQL only reads the clock."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from celery import Celery

from benchmarks.contenders.contender import COMMITTED, VARIABLES, Contender, payload_for
from benchmarks.stage import require
from orchestrator import Client
from orchestrator.models.columns import digest
from orchestrator.models.tables import BY_ID
from tests.support import drawing as draw

_EACH_ITEM = draw.for_each("item", "=items")
_UNTIL_DUE = draw.timer("=due", "Date")
MODELS = [
    draw.bpmn(draw.process("order", draw.row(draw.receive("wait", "paid"))), draw.message("paid", "=id")),
    draw.bpmn(
        draw.process("items", draw.row(draw.receive("wait", "packed", _EACH_ITEM))), draw.message("packed", "=item")
    ),
    draw.bpmn(
        draw.process("popular", draw.learns("order", "=order"), draw.row(draw.receive("wait", "stocked"))),
        draw.message("stocked", "=item"),
        draw.correlation_key("order", {"stocked": "=order"}),
    ),
    draw.bpmn(draw.process("alarm", draw.row(draw.catch("wait", _UNTIL_DUE)))),
    draw.bpmn(
        draw.process("alarms", draw.row(draw.scope("each", _EACH_ITEM, draw.row(draw.catch("wait", _UNTIL_DUE)))))
    ),
    draw.bpmn(
        draw.process(
            "listeners", draw.row(draw.scope("each", _EACH_ITEM, draw.row(draw.catch("wait", draw.on("signal", "go")))))
        )
    ),
]

_AT_REST = f"SELECT id, {COMMITTED} FROM orchestrator_instances i WHERE id_digest = ANY(%s) AND step IS NULL"
_A_WAITER = f"SELECT true FROM orchestrator_waiters WHERE {BY_ID} AND tree = i.tree ORDER BY id LIMIT 1"
_OPENED = f"{_AT_REST} AND (state <> 'active' OR ({_A_WAITER}))"
_DELIVERED = f"SELECT id, {COMMITTED} FROM orchestrator_messages WHERE id_digest = ANY(%s) AND state = 'delivered'"


class Product(Contender):
    name = "orchestrator"
    app = "orchestrator.tasks"
    models: Sequence[bytes] = MODELS

    def new_database(self) -> str:
        return self.stage.postgres.new_database()

    def new_client(self, broker_url: str) -> AbstractContextManager[Client]:
        return Client(self.database_url, broker_url)

    def launch(self) -> None:
        broker_url = self.stage.new_broker()
        self.client = self.cleanup.enter_context(self.new_client(broker_url))
        for model in self.models:
            self.client.deploy(model)
        environment = {"ORCHESTRATOR_DATABASE_URL": self.database_url, "ORCHESTRATOR_BROKER_URL": broker_url}
        self.spawn("beat", "celery", "-A", self.app, "beat", "--scheduler=celery.beat:Scheduler", **environment)
        with Celery(broker=broker_url, set_as_current=False) as app:
            self.spawn_celery_workers(self.app, app.control.ping, **environment)

    def open(self, process_id: str, instances: Mapping[str, dict[str, Any]]) -> dict[str, float]:
        """Start instances, given as variables by id, and return when each had opened all its waiters."""
        for instance_id, variables in instances.items():
            self.client.start(process_id, variables, instance_id=instance_id)
        return self.all_committed(self.openings, list(instances))

    def open_before(self, due: datetime, process_id: str, instances: Mapping[str, dict[str, Any]]) -> bool:
        """Whether all their timers were armed before `due`. If not, the instances have ended when this returns."""
        if max(self.open(process_id, instances).values()) < due.timestamp():
            return True
        self.stage.say("arming went on past the due time, so this attempt does not count")
        self.completed(list(instances))
        return False

    def open_orders(self, keys: Sequence[str]) -> None:
        self.open("order", {key: VARIABLES | {"id": key} for key in keys})

    def send(self, key: str) -> None:
        self.client.send("paid", payload_for(key), key=key)

    def send_many(self, keys: Sequence[str]) -> None:
        self.client.send_many([{"name": "paid", "payload": payload_for(key), "key": key} for key in keys])

    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        return self._times(f"{_AT_REST} AND state = 'completed'", keys)

    def openings(self, ids: Sequence[str]) -> dict[str, float]:
        return self._times(_OPENED, ids)

    def cancellations(self, ids: Sequence[str]) -> dict[str, float]:
        return self._times(f"{_AT_REST} AND state = 'cancelled'", ids)

    def deliveries(self, message_ids: Sequence[str]) -> dict[str, float]:
        return self._times(_DELIVERED, message_ids)

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        return [self.client.instance(key).variables for key in keys]

    def _times(self, query: str, ids: Sequence[str]) -> dict[str, float]:
        return dict(self.rows(query, [digest(each) for each in ids]))

    def check_waiters(self, expected: int) -> None:
        [(found,)] = self.rows("SELECT count(*) FROM orchestrator_waiters")
        require(found == expected, f"There are {found:,} waiters where there should be {expected:,}.")
        require(not any(self.client.incidents()), "There is an incident.")

    def settle(self) -> None:
        """Do now what PostgreSQL would do about a population that has just been built, in the middle of a round."""
        self.database.execute("VACUUM ANALYZE")
        self.database.execute("CHECKPOINT")

    # Fan-outs whose iterations each wait for a message of their own

    def open_items(self, instances: int, iterations: int) -> list[str]:
        ids = self.new_keys(instances)
        self.open("items", {each: {"items": [f"{each}/{item}" for item in range(iterations)]} for each in ids})
        return ids

    def send_item(self, instance_id: str, item: int) -> str:
        key = f"{instance_id}/{item}"
        return self.client.send("packed", payload_for(key), key=key)

    def check_items(self, sent: Mapping[str, tuple[str, int]]) -> None:
        for message_id, (instance_id, item) in sent.items():
            served = self.client.message(message_id).receivers == (instance_id,)
            closed = not any(self.client.waiters(key=f"{instance_id}/{item}"))
            require(served and closed, f"Item {item} of {instance_id} did not get its message.")
