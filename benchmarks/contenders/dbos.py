"""DBOS: a workflow that waits in `recv` and returns its variables with the payload.

Run as a module, this is a worker, which starts a workflow for each key that arrives on its standard input, or else
takes workflows of three steps from a queue.

Each worker holds an equal share of the waiting workflows in memory and is woken by LISTEN/NOTIFY. A send names its
workflow, so there is nothing to correlate, and has no idempotency key, so there is nothing to deduplicate.
"""

import asyncio
import os
import sys
from collections.abc import Sequence
from typing import Any

from dbos import DBOS, DBOSClient, SendMessage, SetWorkflowID

from benchmarks.contenders.contender import COMMITTED, VARIABLES, Contender, payload_for

_SUCCEEDED = (
    f"SELECT workflow_uuid, {COMMITTED} FROM dbos.workflow_status WHERE workflow_uuid = ANY(%s) AND status = %s"
)
# Recording its timeout is the last thing that `recv` does before it waits.
_WAITING = f"SELECT workflow_uuid, {COMMITTED} FROM dbos.operation_outputs WHERE workflow_uuid = ANY(%s)"


class Dbos(Contender):
    name = "DBOS with threads"
    style = "threads"

    def launch(self) -> None:
        for number in range(self.workers):
            self.spawn("workers", __name__, *self.style.split(), BENCHMARK_DATABASE_URL=self.database_url)
            self.until(lambda: self.log().count("Launched.") > number, "a worker to start")  # noqa: B023
        self._client = DBOSClient(system_database_url=self.database_url)
        self.cleanup.callback(self._client.destroy)

    def open_orders(self, keys: Sequence[str]) -> None:
        for number, worker in enumerate(self.processes["workers"]):
            print(*keys[number :: self.workers], file=worker.stdin, flush=True)
        self.all_committed(lambda ids: dict(self.rows(_WAITING, ids)), keys)

    def send(self, key: str) -> None:
        self._client.send(key, payload_for(key), "paid")

    def send_many(self, keys: Sequence[str]) -> None:
        self._client.send_bulk([SendMessage(key, payload_for(key), "paid") for key in keys])

    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        return dict(self.rows(_SUCCEEDED, keys, "SUCCESS"))

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        found = {each.workflow_id: each.output for each in self._client.list_workflows(workflow_ids=list(keys))}
        return [found[key] for key in keys]


class AsyncDbos(Dbos):
    name = "DBOS with asyncio"
    style = "asyncio"


class QueuedDbos(Dbos):
    """An order is a workflow of three steps, which a client enqueues."""

    name = "DBOS polling every 10 ms"
    style = "queue 0.01"

    def open_orders(self, keys: Sequence[str]) -> None:
        """Nothing exists before the start."""

    def send(self, key: str) -> None:
        options = {"queue_name": "orders", "workflow_name": "three_steps", "workflow_id": key}
        self._client.enqueue(options, VARIABLES | {"id": key})


class RarelyPollingDbos(QueuedDbos):
    name = "DBOS polling every 100 ms"
    style = "queue 0.1"


class OftenPollingDbos(QueuedDbos):
    name = "DBOS polling every 1 ms"
    style = "queue 0.001"


def _work_from_queue(polling_interval: str) -> None:
    @DBOS.step()
    def reserve(id: str) -> dict[str, str]:
        return {"reserved": id}

    @DBOS.step()
    def charge(reserved: str) -> dict[str, str]:
        return {"charged": reserved}

    @DBOS.step()
    def ship(charged: str) -> dict[str, str]:
        return payload_for(charged)

    @DBOS.workflow(name="three_steps")
    def three_steps(variables: dict[str, Any]) -> dict[str, Any]:
        variables = variables | reserve(variables["id"])
        variables = variables | charge(variables["reserved"])
        return variables | ship(variables["charged"])

    _launch()
    DBOS.register_queue("orders", polling_interval_sec=float(polling_interval))
    sys.stdin.read()


def _work_with_threads() -> None:
    @DBOS.workflow()
    def order(variables: dict[str, Any]) -> dict[str, Any]:
        return variables | DBOS.recv("paid", timeout_seconds=3600)

    _launch()
    for line in sys.stdin:
        for key in line.split():
            with SetWorkflowID(key):
                DBOS.start_workflow(order, VARIABLES | {"id": key})


def _work_with_asyncio() -> None:
    @DBOS.workflow()
    async def order(variables: dict[str, Any]) -> dict[str, Any]:
        return variables | await DBOS.recv_async("paid", timeout_seconds=3600)

    async def start_orders() -> None:
        while line := await asyncio.to_thread(sys.stdin.readline):
            for key in line.split():
                with SetWorkflowID(key):
                    await DBOS.start_workflow_async(order, VARIABLES | {"id": key})

    _launch()
    asyncio.run(start_orders())


def _launch() -> None:
    url, executor_id = os.environ["BENCHMARK_DATABASE_URL"], f"worker{os.getpid()}"
    DBOS(config={"name": "benchmark", "system_database_url": url, "executor_id": executor_id, "log_level": "WARNING"})
    DBOS.launch()
    print("Launched.", flush=True)


if __name__ == "__main__":
    {"threads": _work_with_threads, "asyncio": _work_with_asyncio, "queue": _work_from_queue}[sys.argv[1]](
        *sys.argv[2:]
    )
